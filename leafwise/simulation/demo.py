"""Files to try `leafwise check` on: a synthetic plan, and its delivery with two leaves off."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from leafwise.formats.rt_image_writer import write_image
from leafwise.formats.rt_plan_writer import write_plan
from leafwise.offsets import with_offsets
from leafwise.simulation.cohorts import synthetic_cohort
from leafwise.simulation.panel import Panel
from leafwise.types import Mlc

FAULTS_MM = {27: (2.0, 0.0), 34: (0.0, -3.0)}  # by leaf number: bank A, bank B


def write_demo(folder: Path, machine: str, mlc: Mlc) -> list[Path]:
    """The plan, the delivered plan, and a portal image of each arc."""
    plan = replace(synthetic_cohort("prostate", 1, mlc, 0, "demo")[0], machine=machine)
    offsets_mm = np.array([FAULTS_MM.get(leaf, (0.0, 0.0)) for leaf in mlc.leaf_numbers])
    folder.mkdir(exist_ok=True)
    delivered, rng = with_offsets(plan, offsets_mm), np.random.default_rng(0)
    paths = [folder / f"{name}.dcm" for name in ("plan", "delivered", "arc-1", "arc-2")]
    write_plan(plan, paths[0])
    write_plan(delivered, paths[1])
    for beam, path in zip(delivered.beams, paths[2:], strict=True):
        write_image(Panel().image_of(beam, rng), path)
    return paths

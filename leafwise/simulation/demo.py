"""Files to try `leafwise check` on: a synthetic plan, and its delivery with two leaves off."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from leafwise.formats.rt_plan_writer import write_plan
from leafwise.offsets import with_offsets
from leafwise.simulation.cohorts import synthetic_cohort
from leafwise.types import Mlc

FAULTS_MM = {27: (2.0, 0.0), 34: (0.0, -3.0)}  # by leaf number: bank A, bank B


def write_demo(folder: Path, machine: str, mlc: Mlc) -> tuple[Path, Path]:
    plan = replace(synthetic_cohort("prostate", 1, mlc, 0, "demo")[0], machine=machine)
    offsets_mm = np.array([FAULTS_MM.get(leaf, (0.0, 0.0)) for leaf in mlc.leaf_numbers])
    folder.mkdir(exist_ok=True)
    write_plan(plan, folder / "plan.dcm")
    write_plan(with_offsets(plan, offsets_mm), folder / "delivered.dcm")
    return folder / "plan.dcm", folder / "delivered.dcm"

"""Simulated machines and real plans for the image benchmarks."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from leafwise.formats.plan_folder import read_plan_folder
from leafwise.simulation.panel import Panel
from leafwise.types import Image, Plan

DATA = Path(__file__).parents[2] / "shared" / "data"
NOMINAL_GAP_AND_TRANSMISSION = {"hd120": (0.9, 0.012), "millennium": (1.5, 0.015), "agility": (0.3, 0.005)}


def real_plans(mlc: str) -> Iterator[Plan]:
    """With a collimator that is square to the panel turned by 30°, and 200 MU where none are given."""
    for plan in read_plan_folder(DATA / "plans" / mlc):
        yield plan.with_beams(
            replace(
                beam, mu=beam.mu or 200.0, collimator_deg=beam.collimator_deg + 30 * (beam.collimator_deg[0] % 90 == 0)
            )
            for beam in plan.beams
        )


def random_panel(
    mlc: str, rng: np.random.Generator, gap_change_mm: float = 0.0, shift_mm: tuple[float, float] = (0, 0)
) -> Panel:
    """A detector that the fit is not told of, with 0.5% noise and its output up to 2% off."""
    gap_mm, transmission = NOMINAL_GAP_AND_TRANSMISSION[mlc]
    return Panel(
        output=rng.uniform(0.98, 1.02),
        blur_mm=rng.uniform(0.9, 1.5),
        blur_shape=rng.uniform(1, 2),
        scatter_share=rng.uniform(0.08, 0.25),
        scatter_mm=rng.uniform(4, 10),
        transmission=transmission * rng.uniform(0.6, 1.1),
        interleaf_mm=transmission * rng.uniform(0.3, 1),
        horns=rng.uniform(-0.03, 0.04),
        leaf_gap_mm=gap_mm + gap_change_mm,
        shift_mm=shift_mm,
    )


def images_of(plan: Plan, panel: Panel, rng: np.random.Generator) -> list[Image]:
    return [panel.image_of(beam, rng) for beam in plan.beams]

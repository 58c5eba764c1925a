"""Small plans, and the real files, for the tests."""

from pathlib import Path

import numpy as np
import pytest

from leafwise.mlcs import KNOWN_MLCS
from leafwise.simulation.motion import simulated_beam
from leafwise.types import NO_JAW_MM, Layer, Mlc, Plan

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
HD120 = KNOWN_MLCS["hd120"]
FOUR_PAIRS = Mlc((Layer("MLCX", (-10.0, -5.0, 0.0, 5.0, 10.0)),))
NO_JAWS = (-NO_JAW_MM, NO_JAW_MM)

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real files are not in ../shared/data")


def real_files(pattern):
    return pytest.mark.parametrize(
        "path", sorted(DATA.glob(pattern)), ids=lambda path: f"{path.parent.name}/{path.name}"
    )


def beam(b_mm, a_mm, along_mm=NO_JAWS, across_mm=NO_JAWS, mlc=FOUR_PAIRS, mu=100.0, number=1, fraction=None):
    """Tips are given per control point, for all pairs alike or for each."""
    points = len(a_mm)
    tips_mm = tuple(np.reshape(each, (points, -1)) + np.zeros(mlc.pair_count) for each in (a_mm, b_mm))
    fraction = np.linspace(0, 1, points) if fraction is None else np.array(fraction, dtype=float)
    jaws_mm = np.array(along_mm, dtype=float), np.array(across_mm, dtype=float)
    return simulated_beam(number, mlc, mu, fraction, tips_mm, jaws_mm, np.zeros(points), 0.0)


def window_plan(width_mm=20.0, mlc=FOUR_PAIRS):
    """Two beams of a window that slides one way and then the other."""
    there = beam([-30, 10], [-30 + width_mm, 10 + width_mm], (-50, 50), (-10, 10), mlc)
    back = beam([5, -20], [5 + width_mm, -20 + width_mm], (-50, 50), (-10, 10), mlc, number=2)
    return Plan((there, back), machine="linac")


def offsets(mlc, **by_leaf):
    """offsets(mlc, a2=1.5, b3=-2)"""
    offsets_mm = np.zeros((mlc.pair_count, 2))
    for name, offset_mm in by_leaf.items():
        offsets_mm[int(name[1:]) - 1, "ab".index(name[0])] = offset_mm
    return offsets_mm

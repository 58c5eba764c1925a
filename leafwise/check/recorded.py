"""Evidence from recorded positions. Two beams are compared at equal shares of their meterset."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leafwise.check.evidence import Evidence, Picture
from leafwise.check.positions import common_moments, position_errors
from leafwise.errors import Refusal
from leafwise.exposure import Exposure, exposure, track_at
from leafwise.fluence import ALONG_EDGES_MM, across_edges_mm, fluence
from leafwise.frames import angle_between_deg
from leafwise.tolerances import ANGLE_TOLERANCE_DEG, JAW_TOLERANCE_MM, mu_disagreement
from leafwise.types import Array, Beam

_RECORDED_SIGMA_MM = 0.005  # positions are written to a hundredth of a millimetre


def recorded_evidence(
    pairs: list[tuple[Beam, Beam]], basis: str, disagreements: list[str], gaps: list[str]
) -> Evidence:
    """From pairs of a planned and a delivered beam, and what is already known to be amiss."""
    delivered = [other for _, other in pairs]
    found = [f"beam {beam.number}: {each}" for beam, other in pairs for each in _disagreements(beam, other)]
    if not (pairs := [(beam, other) for beam, other in pairs if beam.weight_mu > 0]):
        raise Refusal("the beams to check have no MU")
    planned = [beam for beam, _ in pairs]
    # At the planned MU, so that wrong MU are reported as such and not as wrong leaves.
    as_planned = [replace(other, mu=beam.mu) for beam, other in pairs]
    meant, seen, positions = exposure(planned), exposure(as_planned), position_errors(pairs)
    centres_mm = ALONG_EDGES_MM[1:] - 0.5, across_edges_mm(planned[0].mlc)[1:] - 0.5
    return Evidence(
        basis=basis,
        beams=planned,
        delivered=delivered,
        exposure=Exposure(np.maximum(meant.share, seen.share), meant.opens),
        offset_mm=positions.offset_mm,
        covariance_mm2=(np.eye(positions.offset_mm.size) + 1) * _RECORDED_SIGMA_MM**2,
        unexplained=np.zeros(positions.offset_mm.shape, dtype=bool),
        in_field_mm=positions.peak_in_field_mm,
        by_beam={},
        positions=positions,
        disagreements=found + disagreements,
        gaps=gaps,
        not_checked=("output",),
        fluences=lambda: (planned, fluence(as_planned)),
        pictures=lambda: [Picture("All beams", *centres_mm, fluence(planned), fluence(as_planned))],
    )


def _disagreements(planned: Beam, delivered: Beam) -> Iterator[str]:
    yield from mu_disagreement(planned.mu, delivered.mu)
    if delivered.energy != planned.energy:
        yield f"the energy was {delivered.energy}, not {planned.energy}"
    fractions, _ = common_moments(planned, delivered)
    for axis in ("gantry", "collimator", "couch"):
        wanted_deg, angles_deg = (
            track_at(beam, _path_deg(beam, axis)[:, None], fractions) for beam in (planned, delivered)
        )
        if (error_deg := angle_between_deg(angles_deg, wanted_deg).max()) > ANGLE_TOLERANCE_DEG:
            yield f"the {axis} was up to {error_deg:.1f}° off"
    wanted_mm, jaws_mm = (
        track_at(beam, np.hstack([beam.jaws_along_mm, beam.jaws_across_mm]), fractions).clip(*ALONG_EDGES_MM[[0, -1]])
        for beam in (planned, delivered)
    )
    if (error_mm := np.abs(jaws_mm - wanted_mm).max().round(3)) > JAW_TOLERANCE_MM:
        yield f"a jaw was up to {error_mm:.1f} mm off"


def _path_deg(beam: Beam, axis: str) -> Array:
    return beam.gantry_path_deg if axis == "gantry" else np.unwrap(getattr(beam, f"{axis}_deg"), period=360)

"""A delivered RT Plan as evidence. Beams are paired by number, and compared at equal shares of their meterset."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leafwise.check.evidence import (
    ANGLE_TOLERANCE_DEG,
    JAW_TOLERANCE_MM,
    Evidence,
    Picture,
    mu_disagreement,
    select_beams,
    unchecked_beams,
)
from leafwise.check.positions import common_moments, position_errors
from leafwise.errors import Refusal
from leafwise.exposure import Exposure, exposure, track_at
from leafwise.fluence import ALONG_EDGES_MM, across_edges_mm, fluence
from leafwise.frames import angle_between_deg
from leafwise.mlcs import describe_mlc
from leafwise.types import Array, Beam, Plan

_RECORDED_SIGMA_MM = 0.005  # positions are written to a hundredth of a millimetre


def delivered_plan_evidence(plan: Plan, deliveries: list[Plan], beam_numbers: list[int]) -> Evidence:
    """For the beams asked for, or all if none is. Each of `deliveries` may hold some of the beams."""
    asked = select_beams(plan, beam_numbers)
    delivered = _delivered_beams(plan, deliveries)
    pairs = [(beam, delivered[beam.number]) for beam in asked.beams if beam.number in delivered]
    if not pairs:
        raise Refusal("the delivery has none of the beams to check; is it of another plan?")
    plan.with_beams(beam for _, beam in pairs).require_plain_beams()
    disagreements = [f"beam {beam.number}: {each}" for beam, other in pairs for each in _disagreements(beam, other)]
    if not beam_numbers:
        found = {*delivered, *(number for each in deliveries for number in each.skipped_beams)}
        extra = found - {beam.number for beam in plan.beams} - set(plan.skipped_beams)
        disagreements += [f"beam {number} was delivered but is not in the plan" for number in sorted(extra)]
    gaps = unchecked_beams(asked, delivered)
    gaps += [
        f"beam {beam.number}: MU not given, so not checked" for beam, other in pairs if None in (beam.mu, other.mu)
    ]

    if not (pairs := [(beam, other) for beam, other in pairs if beam.weight_mu > 0]):
        raise Refusal("the beams to check have no MU")
    planned = [beam for beam, _ in pairs]
    # At the planned MU, so that wrong MU are reported as such and not as wrong leaves.
    as_planned = [replace(other, mu=beam.mu) for beam, other in pairs]
    meant, seen, positions = exposure(planned), exposure(as_planned), position_errors(pairs)
    centres_mm = ALONG_EDGES_MM[1:] - 0.5, across_edges_mm(plan.mlc)[1:] - 0.5
    return Evidence(
        basis="simulated" if any(each.simulated for each in deliveries) else "logged",
        beams=planned,
        exposure=Exposure(np.maximum(meant.share, seen.share), meant.opens),
        offset_mm=positions.offset_mm,
        covariance_mm2=np.eye(positions.offset_mm.size) * _RECORDED_SIGMA_MM**2,
        unexplained=np.zeros(positions.offset_mm.shape, dtype=bool),
        in_field_mm=positions.peak_in_field_mm,
        by_beam={},
        positions=positions,
        disagreements=disagreements,
        gaps=gaps,
        fluences=lambda: (planned, fluence(as_planned)),
        pictures=lambda: [Picture("All beams", *centres_mm, fluence(planned), fluence(as_planned))],
    )


def _delivered_beams(plan: Plan, deliveries: list[Plan]) -> dict[int, Beam]:
    beams: dict[int, Beam] = {}
    for delivery in deliveries:
        if delivery.mlc != plan.mlc:
            raise Refusal(
                f"the delivery's MLC is {describe_mlc(delivery.mlc)}, but the plan's is {describe_mlc(plan.mlc)}"
            )
        for beam in delivery.beams:
            if beams.setdefault(beam.number, beam) is not beam:
                raise Refusal(f"beam {beam.number} is in two of the deliveries; check them one at a time")
    return beams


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

"""A delivered RT Plan as evidence. Beams are paired by number, and compared at equal shares of their meterset."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leafwise.check.evidence import Evidence, select_beams
from leafwise.check.positions import common_moments, position_errors
from leafwise.errors import Refusal
from leafwise.exposure import Exposure, exposure, track_at
from leafwise.fluence import ALONG_EDGES_MM, fluence
from leafwise.mlcs import describe_mlc
from leafwise.types import Beam, Plan

MU_TOLERANCE_SHARE = 0.005
MU_TOLERANCE_FLOOR = 0.1  # a meterset is often rounded to this
ANGLE_TOLERANCE_DEG = 1.0
JAW_TOLERANCE_MM = 1.0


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
    gaps = [f"beam {beam.number} is not in the delivery" for beam in asked.beams if beam.number not in delivered]
    gaps += [f"beam {number} has no MLC and was not checked" for number in asked.skipped_beams]
    gaps += [
        f"beam {beam.number}: MU not given, so not checked" for beam, other in pairs if None in (beam.mu, other.mu)
    ]

    if not (pairs := [(beam, other) for beam, other in pairs if beam.weight_mu > 0]):
        raise Refusal("the beams to check have no MU")
    planned = [beam for beam, _ in pairs]
    # At the planned MU, so that wrong MU are reported as such and not as wrong leaves.
    as_planned = [replace(other, mu=beam.mu) for beam, other in pairs]
    meant, seen = exposure(planned), exposure(as_planned)
    return Evidence(
        basis="simulated" if any(each.simulated for each in deliveries) else "logged",
        beams=planned,
        image=fluence(as_planned),
        exposure=Exposure(np.maximum(meant.share, seen.share), meant.opens),
        positions=position_errors(pairs),
        disagreements=disagreements,
        gaps=gaps,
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
    if planned.mu is not None and delivered.mu is not None:
        tolerance_mu = max(MU_TOLERANCE_SHARE * planned.mu, MU_TOLERANCE_FLOOR)
        if abs(delivered.mu - planned.mu) > tolerance_mu:
            yield f"{delivered.mu:.1f} MU were delivered, not {planned.mu:.1f}"
    if _energy(delivered) != _energy(planned):
        yield f"the energy was {_energy(delivered)}, not {_energy(planned)}"
    fractions, _ = common_moments(planned, delivered)
    for axis in ("gantry", "collimator", "couch"):
        wanted_deg, angles_deg = (
            track_at(beam, np.unwrap(getattr(beam, f"{axis}_deg"), period=360)[:, None], fractions)
            for beam in (planned, delivered)
        )
        if (error_deg := np.abs((angles_deg - wanted_deg + 180) % 360 - 180).max()) > ANGLE_TOLERANCE_DEG:
            yield f"the {axis} was up to {error_deg:.1f}° off"
    wanted_mm, jaws_mm = (
        track_at(beam, np.hstack([beam.jaws_along_mm, beam.jaws_across_mm]), fractions).clip(*ALONG_EDGES_MM[[0, -1]])
        for beam in (planned, delivered)
    )
    if (error_mm := np.abs(jaws_mm - wanted_mm).max().round(3)) > JAW_TOLERANCE_MM:
        yield f"a jaw was up to {error_mm:.1f} mm off"


def _energy(beam: Beam) -> str:
    return f"{'unstated' if beam.energy_mv is None else f'{beam.energy_mv:g} MV'} {beam.fluence_mode}".strip()

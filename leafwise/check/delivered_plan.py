"""A delivered RT Plan as evidence. Beams are paired by number."""

from dataclasses import replace

from leafwise.check.evidence import Evidence, select_beams, unchecked_beams
from leafwise.check.recorded import recorded_evidence
from leafwise.errors import Refusal
from leafwise.mlcs import describe_mlc
from leafwise.types import Beam, Plan


def delivered_plan_evidence(plan: Plan, deliveries: list[Plan], beam_numbers: list[int]) -> Evidence:
    """For the beams asked for, or all if none is. Each of `deliveries` may hold some of the beams."""
    asked = select_beams(plan, beam_numbers)
    delivered = _delivered_beams(plan, deliveries)
    pairs = [(beam, delivered[beam.number]) for beam in asked.beams if beam.number in delivered]
    if not pairs:
        raise Refusal("the delivery has none of the beams to check; is it of another plan?")
    plan.with_beams(beam for _, beam in pairs).require_plain_beams()
    disagreements: list[str] = []
    if not beam_numbers:
        found = {*delivered, *(number for each in deliveries for number in each.skipped_beams)}
        extra = found - {beam.number for beam in plan.beams} - set(plan.skipped_beams)
        disagreements += [f"beam {number} was delivered but is not in the plan" for number in sorted(extra)]
    gaps = [f"beam {beam.number}: MU not given, so not checked" for beam, other in pairs if None in (beam.mu, other.mu)]

    basis = "simulated" if any(each.simulated for each in deliveries) else "logged"
    if any(each.predicted for each in deliveries):
        basis = "predicted"
        gaps.append("this is a prediction, and nothing has been delivered")
    return replace(recorded_evidence(pairs, basis, disagreements, gaps), unchecked=unchecked_beams(asked, delivered))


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

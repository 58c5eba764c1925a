"""What a delivery shows, whatever kind of file it came in."""

from dataclasses import dataclass

from leafwise.check.positions import PositionErrors
from leafwise.errors import Refusal
from leafwise.exposure import Exposure
from leafwise.types import Array, Beam, Plan


@dataclass(frozen=True, eq=False)
class Evidence:
    basis: str  # simulated, predicted, logged or measured
    beams: list[Beam]  # the planned beams that were delivered
    image: Array  # their summed fluence as delivered, in MU on the 1 mm grid
    exposure: Exposure
    positions: PositionErrors
    disagreements: list[str]  # with the plan; each one fails the check
    gaps: list[str]  # in the evidence; each one bars a pass


def select_beams(plan: Plan, numbers: list[int]) -> Plan:
    """The beams asked for, or all of them, if the model describes them."""
    if numbers:
        known = [beam.number for beam in plan.beams]
        if unknown := set(numbers) - set(known):
            raise Refusal(f"the plan has no MLC treatment beam {min(unknown)}; it has {', '.join(map(str, known))}")
        plan = Plan(tuple(beam for beam in plan.beams if beam.number in numbers), plan.machine)
    plan.require_plain_beams()
    return plan

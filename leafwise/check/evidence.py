"""What a delivery shows, whatever kind of file it came in."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from leafwise.check.positions import PositionErrors
from leafwise.errors import Refusal
from leafwise.exposure import Exposure
from leafwise.types import Array, Beam, Plan


@dataclass(frozen=True, eq=False)
class Picture:
    """In MU, in the collimator's frame."""

    title: str
    along_mm: Array  # pixel centres
    across_mm: Array
    planned_mu: Array
    delivered_mu: Array


@dataclass(frozen=True, eq=False)
class Evidence:
    """Arrays by leaf are (pairs, 2). What only a network or a report needs is computed when asked for."""

    basis: str  # simulated, predicted, logged or measured
    beams: list[Beam]  # the planned beams that were delivered
    delivered: list[Beam]  # those beams as the delivery shows them
    exposure: Exposure
    offset_mm: Array  # by least squares; NaN where the delivery does not determine it
    covariance_mm2: Array  # of the flattened offsets
    unexplained: Array  # leaves where a constant offset does not account for the delivery
    in_field_mm: Array  # the error of each leaf where the jaws show it, however briefly
    by_beam: dict[int, tuple[Array, Array]]  # offsets and sigmas from each of several images alone
    positions: PositionErrors | None  # where the delivery records them
    disagreements: list[str]  # with the plan; each one fails the check
    gaps: list[str]  # in the evidence; each one bars a pass
    fluences: Callable[[], tuple[list[Beam], Array]]  # beams to compare with, and the delivered sum on the 1 mm grid
    pictures: Callable[[], list[Picture]]
    unchecked: tuple[str, ...] = ()  # beams that the delivery lacks; each one bars a pass
    uncalibrated: tuple[str, ...] = ()  # energies and panel distances for which nominal constants were used
    not_checked: tuple[str, ...] = ()  # what this kind of evidence cannot show: 'mu', 'output', ...


def unchecked_beams(asked: Plan, delivered: Container[int]) -> tuple[str, ...]:
    missing = [
        f"beam {beam.number} is not in the delivery"
        for beam in asked.beams
        if beam.number not in delivered and beam.weight_mu
    ]
    return (*missing, *(f"beam {number} has no MLC and was not checked" for number in asked.skipped_beams))


def select_beams(plan: Plan, numbers: list[int]) -> Plan:
    """The beams asked for, or all of them, if the model describes them."""
    if numbers:
        known = [beam.number for beam in plan.beams]
        if unknown := set(numbers) - set(known):
            raise Refusal(f"the plan has no MLC treatment beam {min(unknown)}; it has {', '.join(map(str, known))}")
        plan = Plan(tuple(beam for beam in plan.beams if beam.number in numbers), plan.machine)
    plan.require_plain_beams()
    return plan

"""Evidence from deliveries of any one kind."""

from collections.abc import Iterable, Sequence

from leafwise.check.delivered_plan import delivered_plan_evidence
from leafwise.check.evidence import Evidence
from leafwise.check.images import image_evidence
from leafwise.check.logs import log_evidence
from leafwise.errors import Refusal
from leafwise.imaging.constants import Calibration
from leafwise.types import Image, Log, Plan


def evidence_of(
    plan: Plan, deliveries: Sequence[Plan | Image | Log], beam_numbers: list[int], calibration: Calibration
) -> Evidence:
    if len(set(map(type, deliveries))) > 1:
        raise Refusal("images, logs and delivered plans are different evidence; check them one kind at a time")
    if logs := [each for each in deliveries if isinstance(each, Log)]:
        return log_evidence(plan, logs, beam_numbers)
    if images := [each for each in deliveries if isinstance(each, Image)]:
        return image_evidence(plan, images, beam_numbers, calibration)
    return delivered_plan_evidence(plan, [each for each in deliveries if isinstance(each, Plan)], beam_numbers)


def delivering_machine(plan_machine: str, image_machines: Iterable[str]) -> str:
    """A plan may be delivered on a matched linac, whose leaves and panel are its own. Empty if there are several."""
    named = set(image_machines) - {""} or {plan_machine}
    return named.pop() if len(named) == 1 else ""

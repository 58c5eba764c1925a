"""The arguments that name a delivery, and reading it, for the commands that take one."""

from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING

from leafwise.errors import Refusal
from leafwise.types import Image, Log, Plan

if TYPE_CHECKING:
    from leafwise.check.evidence import Evidence


def add_delivery_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("plan", type=Path, help="the RT Plan")
    parser.add_argument(
        "deliveries", type=Path, nargs="+", metavar="delivery", help="RT Images, logs, or an RT Plan as delivered"
    )
    parser.add_argument("--machine", help="whose models to use; by default the machine that the plan names")


def read_evidence(plan: Plan, paths: list[Path], machine: str | None, beams: list[int]) -> tuple["Evidence", list[str]]:
    """And the registered versions that it rests on."""
    from leafwise.check.delivered_plan import delivered_plan_evidence
    from leafwise.check.images import image_evidence
    from leafwise.check.logs import log_evidence
    from leafwise.formats.deliveries import read_any
    from leafwise.registry.calibrations import champion_calibration

    deliveries = [read_any(path) for path in paths]
    images = [each for each in deliveries if isinstance(each, Image)]
    if len(set(map(type, deliveries))) > 1:
        raise Refusal("images, logs and delivered plans are different evidence; check them one kind at a time")
    if logs := [each for each in deliveries if isinstance(each, Log)]:
        return log_evidence(plan, logs, beams), []
    if not images:
        return delivered_plan_evidence(plan, [each for each in deliveries if isinstance(each, Plan)], beams), []
    # A plan may be delivered on a matched linac, whose panel is its own.
    machine = machine or (plan.machine if all(each.machine in ("", plan.machine) for each in images) else "")
    calibration, version = champion_calibration(machine, plan.mlc) if machine else ({}, None)
    return image_evidence(plan, images, beams, calibration), [version] if version else []

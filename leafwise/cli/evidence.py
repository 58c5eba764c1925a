"""The arguments that name a delivery, and reading it, for the commands that take one."""

from argparse import ArgumentParser
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from leafwise.check.verdict import DEFAULT_TOLERANCE_MM, MAX_TOLERANCE_MM
from leafwise.errors import Refusal
from leafwise.types import Image, Log, Plan

if TYPE_CHECKING:
    from leafwise.check.evidence import Evidence
    from leafwise.check.machine_models import MachineModels


@dataclass(frozen=True)
class Delivered:
    files: list[Plan | Image | Log]
    machine: str
    evidence: "Evidence"
    models: "MachineModels"


def add_delivery_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("plan", type=Path, help="the RT Plan")
    parser.add_argument(
        "deliveries", type=Path, nargs="+", metavar="delivery", help="RT Images, logs, or an RT Plan as delivered"
    )
    parser.add_argument("--machine", help="whose models to use; by default the machine that the files name")


def add_tolerance_argument(parser: ArgumentParser) -> None:
    def millimetres(text: str) -> float:
        if not 0 < float(text) <= MAX_TOLERANCE_MM:
            raise Refusal(f"the tolerance must be above 0 and at most {MAX_TOLERANCE_MM:g} mm")
        return float(text)

    parser.add_argument(
        "--tolerance", type=millimetres, default=DEFAULT_TOLERANCE_MM, metavar="MM", help="default: %(default)s"
    )


def read_delivered(plan: Plan, paths: list[Path], machine: str | None, beams: list[int]) -> Delivered:
    from leafwise.check.deliveries import delivering_machine, evidence_of
    from leafwise.formats.deliveries import read_any
    from leafwise.registry.machine_models import models_for_images

    files = [read_any(path) for path in paths]
    panels = [each.machine for each in files if isinstance(each, Image)]
    machine = machine or delivering_machine(plan.machine, panels)
    models = models_for_images(machine if panels else "", plan.mlc)
    return Delivered(files, machine, evidence_of(plan, files, beams, models.calibration), models)

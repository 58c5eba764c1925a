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


@dataclass(frozen=True)
class Delivered:
    files: list[Plan | Image | Log]
    machine: str
    evidence: "Evidence"
    calibration_version: str | None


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
    from leafwise.registry.calibrations import champion_calibration

    files = [read_any(path) for path in paths]
    panels = [each.machine for each in files if isinstance(each, Image)]
    machine = machine or delivering_machine(plan.machine, panels)
    calibration, version = champion_calibration(machine, plan.mlc) if machine and panels else ({}, None)
    return Delivered(files, machine, evidence_of(plan, files, beams, calibration), version)

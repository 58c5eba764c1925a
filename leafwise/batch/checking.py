"""Checking one fraction, in a worker."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from leafwise.batch.sources import Source, load, load_plan
from leafwise.check.deliveries import evidence_of
from leafwise.check.leaves import check
from leafwise.check.machine_models import MachineModels
from leafwise.check.verdict import LeafResult
from leafwise.trend.records import Record, record_of


@dataclass(frozen=True)
class Order:
    plan: Source
    deliveries: tuple[Source, ...]
    time: datetime = field(repr=False)  # a file's own time changes when it is copied, and its result does not
    machine: str
    models: MachineModels
    tolerance_mm: float
    report: Path
    always_report: bool
    other_patient: bool


@dataclass(frozen=True)
class Outcome:
    record: Record
    reasons: list[str]
    beams: list[int]
    flagged: list[LeafResult]  # those that are out or doubtful
    standing_out: list[LeafResult]
    not_checked: list[str]
    largest: LeafResult | None  # the leaf with the largest offset
    uncalibrated: bool
    reported: bool


def check_order(order: Order) -> Outcome:
    """A report takes longer than a check of logs, so by default it is drawn only if a leaf or an axis is amiss."""
    plan, deliveries = load_plan(order.plan), [load(each) for each in order.deliveries]
    evidence = evidence_of(plan, deliveries, [], order.models.calibration)
    if order.other_patient:
        evidence = replace(evidence, gaps=[*evidence.gaps, "the delivery and the plan name different patients"])
    result = check(evidence, order.tolerance_mm)
    flagged = [leaf for leaf in result.leaves if leaf.status in ("out", "doubtful")]
    if reported := order.always_report or bool(flagged or result.standing_out) or result.verdict == "fail":
        from leafwise.report.check import check_page  # slow to import

        page = check_page(result, evidence, order.machine, list(filter(None, [order.models.calibration_version])))
        order.report.write_text(page, encoding="utf-8")
    digests = [each.digest for each in order.deliveries]
    measured = [leaf for leaf in result.leaves if leaf.offset_mm is not None]
    return Outcome(
        record_of(order.machine, plan, deliveries, digests, order.time, evidence, result, order.models),
        result.reasons,
        result.beams,
        flagged,
        result.standing_out,
        result.not_checked,
        max(measured, key=lambda leaf: abs(leaf.offset_mm or 0), default=None),
        bool(evidence.uncalibrated),
        reported,
    )

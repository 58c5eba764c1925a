"""A whole batch: list the folder, pair its files, and check each fraction."""

import hashlib
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from leafwise.batch.checking import Order, Outcome, check_order
from leafwise.batch.journal import JOURNAL, Failure, Journal
from leafwise.batch.pairing import Pairing, pair
from leafwise.batch.sources import Unchecked, find_sources
from leafwise.check.machine_models import MachineModels
from leafwise.errors import Refusal
from leafwise.workers import Workers

INDEX, TABLE, REPORTS = "index.html", "results.csv", "reports"


@dataclass(frozen=True)
class Settings:
    out: Path
    machine: str | None  # in place of those that the files name
    tolerance_mm: float
    all_reports: bool
    scheduler: str


@dataclass(frozen=True)
class Checked:
    pairing: Pairing
    outcome: Outcome
    report: Path | None
    new: bool


@dataclass(frozen=True)
class Batch:
    folder: Path
    settings: Settings
    checks: list[Checked]  # the worst first
    unchecked: list[Unchecked]

    @property
    def all_pass(self) -> bool:
        verdicts = {each.outcome.record.verdict for each in self.checks}
        return verdicts == {"pass"} and not any(each.needs_attention for each in self.unchecked)


def run_batch(folder: Path, settings: Settings, own: set[Path], models_of: Callable[[Pairing], MachineModels]) -> Batch:
    """`own` are the store's paths, which may lie in the folder."""
    out = settings.out
    if not (out / JOURNAL).exists() and any((out / name).exists() for name in (INDEX, TABLE, REPORTS)):
        raise Refusal(f"{out}: it holds an {INDEX}, {TABLE} or {REPORTS} that no batch wrote; give another --out")
    sources, unrelated = find_sources(folder, own | {out / name for name in (INDEX, TABLE, REPORTS, JOURNAL)})
    if not sources and not any(each.needs_attention for each in unrelated):
        raise Refusal(f"{folder}: it holds no RT Plan, RT Image or log")
    try:
        out.mkdir(parents=True, exist_ok=True)
        with Workers(settings.scheduler) as workers:
            journal = Journal(out, workers)
            (out / REPORTS).mkdir(exist_ok=True)
            pairings, unpaired = pair(sources, journal)
            pairings = [replace(each, machine=settings.machine or each.machine) for each in pairings]
            checks, refused = _check_all(pairings, settings, models_of, journal)
    except (OSError, sqlite3.Error) as error:
        raise Refusal(f"{out}: {getattr(error, 'strerror', None) or error}") from error
    ranks = {"fail": 0, "inconclusive": 1, "pass": 2}
    checks.sort(
        key=lambda each: (ranks[each.outcome.record.verdict], each.pairing.machine, each.pairing.fraction.place)
    )
    return Batch(folder, settings, checks, sorted(unrelated + unpaired + refused, key=lambda each: each.path))


def _check_all(
    pairings: list[Pairing], settings: Settings, models_of: Callable[[Pairing], MachineModels], journal: Journal
) -> tuple[list[Checked], list[Unchecked]]:
    orders, checks, failed = [], [], []
    for pairing in pairings:
        try:
            orders.append((pairing, _order(pairing, settings, models_of(pairing))))
        except Refusal as refusal:
            failed.append((pairing, str(refusal)))
    for place, outcome, new in journal.answers("Checking", check_order, [order for _, order in orders], _has_report):
        pairing, order = orders[place]
        if isinstance(outcome, Failure):
            failed.append((pairing, outcome.reason))
        else:
            outcome = replace(outcome, record=replace(outcome.record, time=order.time))
            checks.append(Checked(pairing, outcome, order.report if outcome.reported else None, new))
    refused, alone = [], []
    for pairing, reason in failed:
        if len(deliveries := pairing.fraction.deliveries) == 1:
            refused.append(Unchecked(deliveries[0].path, "refused", reason))
        else:  # one bad image must not hide a fault in the others
            alone += [replace(pairing, fraction=replace(pairing.fraction, deliveries=(each,))) for each in deliveries]
    more_checks, more_refused = _check_all(alone, settings, models_of, journal) if alone else ([], [])
    return checks + more_checks, refused + more_refused


def _has_report(order: Order, outcome: Outcome) -> bool:
    return not outcome.reported or order.report.exists()


def _order(pairing: Pairing, settings: Settings, models: MachineModels) -> Order:
    fraction, plan = pairing.fraction, pairing.plan
    deliveries = tuple(sorted(fraction.deliveries, key=lambda each: each.path))
    subject = [plan.digest, *(each.digest for each in deliveries), pairing.machine, models, settings.tolerance_mm]
    report = settings.out / REPORTS / f"{hashlib.sha256(ascii(subject).encode()).hexdigest()[:16]}.html"
    return Order(
        plan,
        deliveries,
        fraction.time,
        pairing.machine,
        models,
        settings.tolerance_mm,
        report,
        settings.all_reports,
        pairing.other_patient,
    )

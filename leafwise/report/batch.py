"""A batch's index page and its table."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from leafwise.batch.run import Batch, Checked
from leafwise.batch.sources import Unchecked
from leafwise.errors import printable
from leafwise.report.pages import render
from leafwise.report.tables import write_csv

_STATES = ("pass", "fail", "inconclusive", "ambiguous", "unpaired", "refused", "undelivered", "ignored")
_COLUMNS = """
    verdict machine time time_source plan deliveries beams basis paired_by uncalibrated
    leaves_out leaves_doubtful largest_leaf largest_offset_mm reasons report
    leaves_standing_out not_checked
"""


@dataclass(frozen=True)
class Rows:
    """A batch as the page, the table and the terminal show it."""

    checks: list[dict[str, Any]]
    unchecked: list[dict[str, str]]
    needing_attention: list[dict[str, str]]  # among the unchecked
    counts: dict[str, int]  # checks by verdict, then files by why they are in none


def rows_of(batch: Batch) -> Rows:
    checks = [_check_row(each, batch) for each in batch.checks]
    unchecked = [_unchecked_row(each, batch.folder) for each in batch.unchecked]
    needing_attention = [row for row, each in zip(unchecked, batch.unchecked, strict=True) if each.needs_attention]
    found = Counter([*(row["verdict"] for row in checks), *(row["state"] for row in unchecked)])
    return Rows(checks, unchecked, needing_attention, {state: found[state] for state in _STATES})


def index_page(batch: Batch, rows: Rows) -> str:
    ignored = defaultdict(list)
    for row in rows.unchecked:
        if row["state"] == "ignored":
            ignored[row["reason"]].append(row["file"])
    return render(
        "batch.html",
        title=f"Batch: {printable(batch.folder.name)}",
        all_pass=batch.all_pass,
        counts=rows.counts,
        tolerance_mm=batch.settings.tolerance_mm,
        checks=rows.checks,
        unchecked=rows.needing_attention,
        undelivered=[row["file"] for row in rows.unchecked if row["state"] == "undelivered"],
        ignored=ignored,
        made=f"{datetime.now():%Y-%m-%d %H:%M}",
    )


def write_table(rows: Rows, path: Path) -> None:
    """A row for each check, and for each plan, image or log that is in none."""
    listed = rows.checks + [
        {"verdict": row["state"], "plan" if row["state"] == "undelivered" else "deliveries": row["file"]}
        | {"reasons": row["reason"]}
        for row in rows.unchecked
        if row["state"] != "ignored"
    ]
    cells = [
        {name: " | ".join(map(str, value)) if isinstance(value, list) else value for name, value in row.items()}
        for row in listed
    ]
    write_csv(pd.DataFrame(cells, columns=_COLUMNS.split()), path, "utf-8-sig")  # Excel needs the mark


def _check_row(checked: Checked, batch: Batch) -> dict[str, Any]:
    pairing, outcome, largest = checked.pairing, checked.outcome, checked.outcome.largest
    return {
        "verdict": outcome.record.verdict,
        "machine": printable(pairing.machine),
        "time": f"{outcome.record.time:%Y-%m-%d %H:%M}",
        "time_source": "stated" if pairing.fraction.time_stated else "file",
        "plan": _relative(pairing.plan.path, batch.folder),
        "deliveries": [_relative(each.path, batch.folder) for each in pairing.fraction.deliveries],
        "beams": outcome.beams,
        "basis": outcome.record.evidence,
        "paired_by": "UID" if pairing.by_uid else "content",
        "uncalibrated": outcome.uncalibrated,
        "leaves_out": [leaf.name for leaf in outcome.flagged if leaf.status == "out"],
        "leaves_doubtful": [leaf.name for leaf in outcome.flagged if leaf.status == "doubtful"],
        "leaves_standing_out": [leaf.name for leaf in outcome.standing_out],
        "not_checked": outcome.not_checked,
        "largest_leaf": largest.name if largest else None,
        "largest_offset_mm": largest.offset_mm if largest else None,
        "reasons": outcome.reasons,
        "report": _relative(checked.report, batch.settings.out) if checked.report else None,
        "new": checked.new,
    }


def _unchecked_row(unchecked: Unchecked, folder: Path) -> dict[str, str]:
    reason = printable(unchecked.reason).removeprefix(printable(f"{unchecked.path}: "))
    reason = reason.replace(printable(f"{folder}{os.sep}"), "")
    return {"file": _relative(unchecked.path, folder), "state": unchecked.state, "reason": reason}


def _relative(path: Path, folder: Path) -> str:
    return printable(path.relative_to(folder).as_posix())

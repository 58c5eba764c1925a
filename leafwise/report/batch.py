"""A batch's index page and its table."""

import os
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from leafwise.batch.run import Batch, Checked
from leafwise.batch.sources import Unchecked
from leafwise.errors import printable
from leafwise.report.pages import render
from leafwise.report.tables import write_csv

_COLUMNS = """
    verdict machine time time_source plan deliveries beams basis paired_by uncalibrated
    leaves_out leaves_doubtful largest_leaf largest_offset_mm reasons report
"""


def check_rows(batch: Batch) -> list[dict[str, Any]]:
    return [_check_row(each, batch) for each in batch.checks]


def unchecked_rows(batch: Batch) -> list[dict[str, str]]:
    return [_unchecked_row(each, batch.folder) for each in batch.unchecked]


def counts(batch: Batch) -> dict[str, int]:
    """Checks by verdict, then files by why they are in none."""
    found = Counter(
        [*(each.outcome.record.verdict for each in batch.checks), *(each.state for each in batch.unchecked)]
    )
    states = ("pass", "fail", "inconclusive", "ambiguous", "unpaired", "refused", "undelivered", "ignored")
    return {state: found[state] for state in states}


def index_page(batch: Batch) -> str:
    rows, ignored = unchecked_rows(batch), defaultdict(list)
    for row in rows:
        if row["state"] == "ignored":
            ignored[row["reason"]].append(row["file"])
    return render(
        "batch.html",
        title=f"Batch: {printable(batch.folder.name)}",
        all_pass=batch.all_pass,
        counts=counts(batch),
        tolerance_mm=batch.settings.tolerance_mm,
        checks=check_rows(batch),
        unchecked=[row for row, each in zip(rows, batch.unchecked, strict=True) if each.needs_attention],
        undelivered=[row["file"] for row in rows if row["state"] == "undelivered"],
        ignored=ignored,
        made=f"{datetime.now():%Y-%m-%d %H:%M}",
    )


def write_table(batch: Batch, path: Path) -> None:
    """A row for each check, and for each plan, image or log that is in none."""
    rows = check_rows(batch) + [
        {"verdict": row["state"], "plan" if row["state"] == "undelivered" else "deliveries": row["file"]}
        | {"reasons": row["reason"]}
        for row in unchecked_rows(batch)
        if row["state"] != "ignored"
    ]
    cells = [
        {name: " | ".join(map(str, value)) if isinstance(value, list) else value for name, value in row.items()}
        for row in rows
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

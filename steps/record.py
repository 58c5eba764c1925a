"""Keeping checks in the store, for `leafwise trend`: a run for each machine in a batch."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import mlflow

from leafwise.steps.runs import Job, finished_runs
from leafwise.trend.records import Record, current, load_records, save_records

_FILE = "records.json.gz"


def entry(machine: str, records: list[Record]) -> None:
    def work(folder: Path) -> None:
        save_records(records, folder / _FILE)
        verdicts = Counter(each.verdict for each in records)
        mlflow.log_metrics(
            {"checks": len(records), **{name: verdicts[name] for name in ("pass", "fail", "inconclusive")}}
        )

    Job("record", machine, {}, [], work).perform()


def recorded(machine: str) -> list[Record]:
    runs = [run for run in reversed(finished_runs("record")) if run.machine == machine]
    return current(record for run in runs for record in load_records(run.folder / _FILE))


def recorded_machines() -> list[str]:
    return sorted({run.machine for run in finished_runs("record")})


def unrecorded(machine: str, records: list[Record]) -> list[Record]:
    """Those that the store lacks. A file that it knows keeps its time, since copying a file changes its own."""
    known = {digest: record for record in recorded(machine) for digest in record.deliveries}
    return [
        replace(record, time=min(each.time for each in (record, *earlier)))
        for record in records
        if record not in (earlier := [known[digest] for digest in record.deliveries if digest in known])
    ]

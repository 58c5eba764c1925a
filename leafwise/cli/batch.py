"""Pair the plans, images and logs in an export folder, check them all, and record the results."""

import hashlib
from argparse import ArgumentParser, Namespace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leafwise.cli.evidence import add_tolerance_argument
from leafwise.cli.output import Output, table, write_report, writing
from leafwise.cli.tracking import record
from leafwise.errors import printable
from leafwise.registry.names import require_machine_name
from leafwise.registry.store import ARTIFACTS, local_database
from leafwise.types import Mlc
from leafwise.workers import LOCAL

if TYPE_CHECKING:
    from leafwise.batch.pairing import Pairing
    from leafwise.batch.run import Batch
    from leafwise.check.machine_models import MachineModels
    from leafwise.report.batch import Rows

_OUT_ROOT = "leafwise-batch"
_MAX_ROWS = 40


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"by default a folder of its own in {_OUT_ROOT}")
    parser.add_argument("--machine", help="take every delivery to be this machine's")
    add_tolerance_argument(parser)
    parser.add_argument("--all-reports", action="store_true", help="also draw a report where nothing is amiss")
    parser.add_argument("--scheduler", default=LOCAL, metavar="ADDRESS", help="of a Dask cluster")


def execute(options: Namespace) -> Output:
    from leafwise.batch.run import INDEX, TABLE, Settings, run_batch
    from leafwise.registry.machine_models import models_for_images, models_for_logs
    from leafwise.report.batch import index_page, rows_of, write_table

    if options.machine is not None:
        require_machine_name(options.machine)
    folder, for_images, for_logs = options.folder.resolve(), cache(models_for_images), cache(models_for_logs)
    # Two days' exports may have one name, and must not share an index.
    out = options.out or Path(_OUT_ROOT, f"{folder.name}-{hashlib.sha256(bytes(folder)).hexdigest()[:6]}")

    def models_of(pairing: "Pairing") -> "MachineModels":
        plan = pairing.summary
        if pairing.kind == "image":
            return for_images(pairing.machine, Mlc.from_json(plan.mlc))
        return for_logs(pairing.machine, Mlc.from_json(plan.mlc), plan.machine, plan.simulated)

    settings = Settings(out.resolve(), options.machine, options.tolerance, options.all_reports, options.scheduler)
    batch = run_batch(folder, settings, _own_paths(), models_of)
    rows = rows_of(batch)
    write_report(out / INDEX, index_page(batch, rows))
    with writing(out / TABLE):
        write_table(rows, out / TABLE)
    values: dict[str, Any] = {"index": str(out / INDEX), "csv": str(out / TABLE), "counts": rows.counts}
    values |= {"recorded": _record(batch), "checks": rows.checks, "unchecked": rows.unchecked}
    return Output(values, _text(rows, values), int(not batch.all_pass))


def _own_paths() -> set[Path]:
    database = local_database()
    return {
        path.resolve() for path in (Path(_OUT_ROOT), *([database, database.with_name(ARTIFACTS)] if database else []))
    }


def _record(batch: "Batch") -> dict[str, int]:
    checks = sorted(batch.checks, key=lambda each: each.pairing.fraction.place)
    return record([each.outcome.record for each in checks if each.pairing.machine])


def _why(row: dict[str, Any]) -> str:
    standing_out, not_checked = (", ".join(row[name][:6]) for name in ("leaves_standing_out", "not_checked"))
    parts = [
        standing_out and f"standing out: {standing_out}",
        "; ".join(row["reasons"])[:100],
        not_checked and f"not checked: {not_checked}",
    ]
    return "; ".join(filter(None, parts))


def _text(rows: "Rows", values: dict[str, Any]) -> str:
    shown = [[row["verdict"], row["machine"], row["deliveries"][0], _why(row)] for row in rows.checks]
    shown += [[row["state"], "", row["file"], row["reason"]] for row in rows.needing_attention]
    shown.sort(key=lambda row: row[0] == "pass")
    nameless = sum(not row["machine"] for row in rows.checks)
    lines = [
        *([f"... and {len(shown) - _MAX_ROWS} more."] if len(shown) > _MAX_ROWS else []),
        "",
        ", ".join(f"{count} {state}" for state, count in rows.counts.items() if count) + ".",
        f"{sum(row['new'] for row in rows.checks)} of the {len(rows.checks)} check(s) are new.",
        *(f"Recorded {count} for `leafwise trend`, on {name}." for name, count in values["recorded"].items() if count),
        f"Store: {local_database() or 'MLFLOW_TRACKING_URI'}",
        *([f"{nameless} name no machine, and were not recorded; give --machine."] if nameless else []),
        f"Index: {values['index']}",
        f"Table: {values['csv']}",
    ]
    return "\n".join([table(["verdict", "machine", "delivery", "why"], shown[:_MAX_ROWS]), *map(printable, lines)])

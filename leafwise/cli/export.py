"""Write a plan as its logs record it, for recalculation in a planning system."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from leafwise.cli.output import Output
from leafwise.errors import Refusal, printable
from leafwise.types import Log


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("plan", type=Path)
    parser.add_argument("logs", type=Path, nargs="+", metavar="log")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.dcm", help="a new file")


def execute(options: Namespace) -> Output:
    from leafwise.check.logs import log_evidence
    from leafwise.formats.deliveries import read_any
    from leafwise.formats.predicted_plan import write_delivered_plan
    from leafwise.formats.rt_plan import read_plan
    from leafwise.prediction.pairing import logged_plan

    plan, found = read_plan(options.plan), [read_any(path) for path in options.logs]
    if len(logs := [each for each in found if isinstance(each, Log)]) < len(found):
        raise Refusal("only DynaLogs and trajectory logs can be exported")
    evidence = log_evidence(plan, logs, [])
    # Only the leaves are rewritten, so the copy would hide any other difference.
    if faults := evidence.disagreements + evidence.gaps:
        raise Refusal(f"only the leaves can be exported, but {faults[0]}")
    delivered, logged = logged_plan(plan, [delivery for log in logs for delivery in log.deliveries])
    write_delivered_plan(options.plan, delivered, options.out)
    unlogged = [beam.number for beam in plan.beams if beam.number not in logged]
    lines = [
        f"Written to {options.out}. It is not for treatment.",
        *(f"Beam {number} has no log, and is as planned." for number in unlogged),
    ]
    return Output(
        {"basis": evidence.basis, "logged_beams": logged, "planned_beams": unlogged}, "\n".join(map(printable, lines))
    )

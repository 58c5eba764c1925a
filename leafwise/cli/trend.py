"""Chart each leaf over time from the recorded checks, and flag a drift or a delivery model that no longer fits."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from datetime import date
from pathlib import Path

from leafwise.cli.output import Output, add_report_argument, write_report
from leafwise.cli.tracking import require_store
from leafwise.errors import Refusal, printable
from leafwise.registry.names import CHAMPION, DELIVERY, model_name


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--machine", help="needed where there are several")
    parser.add_argument(
        "--since", type=date.fromisoformat, default=date.min, metavar="YYYY-MM-DD", help="as after a repair"
    )
    add_report_argument(parser, "by default leafwise-trend.MACHINE.html")


def execute(options: Namespace) -> Output:
    require_store()
    from leafwise.registry.versions import with_alias
    from leafwise.report.trend import findings, trend_page
    from leafwise.steps.record import recorded
    from leafwise.steps.runs import StepRun
    from leafwise.trend.drift import leaf_series, model_trend

    everything = recorded()
    if not (machines := sorted({each.machine for each in everything})):
        raise Refusal("this store has no recorded check; `leafwise batch` and `leafwise check --record` add them")
    machine = machines[0] if options.machine is None and len(machines) == 1 else options.machine
    if machine not in machines:
        raise Refusal(f"give --machine, one of those with recorded checks: {', '.join(machines)}")
    if not (records := [each for each in everything if each.machine == machine and each.time.date() >= options.since]):
        raise Refusal(f"'{machine}' has no recorded check since {options.since}")
    all_series, model = leaf_series(records), None
    if champion := with_alias(DELIVERY, machine, CHAMPION):
        model = model_trend(records, str(champion), StepRun.of(champion.run_id).metrics["test_mae_mm"])
    drifts = [{"evidence": series.evidence, **asdict(each)} for series in all_series for each in series.drifts]
    flagged = bool(drifts) or (model is not None and model.fits is False)
    path = options.report or Path(f"{model_name('leafwise-trend', machine)}.html")
    write_report(path, trend_page(machine, all_series, model, flagged))
    fit = model and {name: getattr(model, name) for name in ("version", "fits", "recent_mm", "learnt_mm", "limit_mm")}
    values = {"machine": machine, "checks": len(records), "judged": any(each.judged for each in all_series)}
    values |= {"drifts": drifts, "delivery_model": fit, "report": str(path)}
    return Output(values, "\n".join(map(printable, [*findings(all_series, model), f"Charts: {path}"])), int(flagged))

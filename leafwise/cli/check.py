"""Find the offset of every leaf in a delivery, and give a verdict."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from leafwise.check.verdict import BankResult, CheckResult, LeafResult
from leafwise.cli.evidence import Delivered, add_delivery_arguments, add_tolerance_argument, read_delivered
from leafwise.cli.output import Output, add_report_argument, table, write_report
from leafwise.cli.tracking import record, require_store
from leafwise.errors import Refusal, printable
from leafwise.mlcs import describe_mlc
from leafwise.types import Mlc, Plan

if TYPE_CHECKING:
    from leafwise.registry.packaging import Packaged


def add_arguments(parser: ArgumentParser) -> None:
    add_delivery_arguments(parser)
    parser.add_argument("--method", choices=["fit", "cnn"], default="fit", help="default: %(default)s")
    add_report_argument(parser)
    parser.add_argument(
        "--beam", type=int, action="append", default=[], metavar="N", help="check only this beam; may be repeated"
    )
    add_tolerance_argument(parser)
    parser.add_argument("--record", action="store_true", help="keep the result in the store, for `leafwise trend`")


def execute(options: Namespace) -> Output:
    from leafwise.check.leaves import check
    from leafwise.formats.rt_plan import read_plan

    if options.record and options.method != "fit":
        raise Refusal("only the fit is recorded, since whole millimetres show no trend")
    plan = read_plan(options.plan)
    delivered = read_delivered(plan, options.deliveries, options.machine, options.beam)
    machine, evidence = delivered.machine, delivered.evidence
    champion = _champion(options.machine or plan.machine, plan.mlc) if options.method == "cnn" else None
    result = check(evidence, options.tolerance, champion.load() if champion else None)
    models = [str(each) for each in (delivered.models.calibration_version, champion and champion.version) if each]
    if options.record:
        _record(plan, options.deliveries, delivered, result)
    if options.report:
        from leafwise.report.check import check_page

        write_report(options.report, check_page(result, evidence, machine, models))
    values = asdict(result, dict_factory=lambda items: {key: value for key, value in items if key != "layer" or value})
    values |= {"machine": machine, "models": models, "uncalibrated": evidence.uncalibrated}
    return Output(values, _text(result, models, evidence.uncalibrated), int(result.verdict != "pass"))


def _record(plan: Plan, paths: list[Path], delivered: Delivered, result: CheckResult) -> None:
    from leafwise.formats.deliveries import digest_of
    from leafwise.formats.labels import read_label, time_of
    from leafwise.registry.machine_models import models_for_logs
    from leafwise.trend.records import record_of

    machine, models = delivered.machine, delivered.models
    if not machine or result.basis == "predicted":
        raise Refusal("a prediction is not recorded" if machine else "give --machine, to record this check")
    if delivered.evidence.positions:
        models = models_for_logs(machine, plan.mlc, plan.machine, plan.simulated)
    digests, (time, _) = list(map(digest_of, paths)), min(time_of(path, read_label(path)) for path in paths)
    record([record_of(machine, plan, delivered.files, digests, time, delivered.evidence, result, models)])
    print(printable(f"Recorded for {machine}, as of {time:%Y-%m-%d %H:%M}."))


def _champion(machine: str, mlc: Mlc) -> "Packaged":
    if not machine:
        raise Refusal("the plan names no single treatment machine; give --machine")
    require_store()
    from leafwise.registry.names import CHAMPION, LEAF_CNN
    from leafwise.registry.packaging import open_leaf_cnn
    from leafwise.registry.versions import versions, with_alias

    version = with_alias(LEAF_CNN, machine, CHAMPION)
    if version is None:
        alike = [
            each.tags["machine"]
            for each in versions(LEAF_CNN)
            if CHAMPION in each.aliases and each.tags["mlc"] == describe_mlc(mlc)
        ]
        other = f", or use --machine {alike[0]}, which has this MLC" if alike else ""
        raise Refusal(f"machine '{machine}' has no champion; train one with `leafwise run --plans DIR`{other}")
    champion = open_leaf_cnn(version)
    if champion.mlc != mlc:
        raise Refusal(f"{version} is for the MLC {describe_mlc(champion.mlc)}, but the plan's is {describe_mlc(mlc)}")
    return champion


def _text(result: CheckResult, models: list[str], uncalibrated: tuple[str, ...]) -> str:
    pairs = {(pair.layer, pair.leaf): [f"{pair.gap_mm:+.2f}", f"{pair.shift_mm:+.2f}"] for pair in result.pairs}
    rows, recorded = [], any(leaf.rms_mm is not None for leaf in result.leaves)
    headers = ["leaf", "A (mm)", "", "B (mm)", "", "gap", "shift", *recorded * ["RMS A / B", "95% A / B"], ""]
    for a, b in zip(result.leaves[::2], result.leaves[1::2], strict=True):
        if (a.status, b.status) != ("unseen", "unseen"):
            notes = "; ".join(f"{leaf.bank}: {leaf.note}" for leaf in (a, b) if leaf.note)
            both = pairs.get((a.layer, a.leaf), ["", ""])
            if recorded:
                both = both + [
                    " / ".join(_size(getattr(leaf, name)) for leaf in (a, b)) for name in ("rms_mm", "p95_mm")
                ]
            rows.append([f"{a.layer or ''} {a.leaf}".strip(), _offset(a), a.status, _offset(b), b.status, *both, notes])
    beams = f"beam{'s' * (len(result.beams) > 1)} {', '.join(map(str, result.beams))}"
    lines = [
        *(f"{bank.layer or 'Whole'} bank {bank.bank}: {_offset(bank)} mm" for bank in result.banks),
        f"Positive is retracted. Pairs not listed are unseen. Tolerance {result.tolerance_mm:g} mm.",
        f"From the {result.basis} delivery of {beams}, by {', with '.join([result.method, *models])}.",
        *(
            f"No calibration for {setting}: nominal constants were used, and sigmas are wider."
            for setting in uncalibrated
        ),
        f"Verdict: {result.verdict}",
        *(f"  {reason}" for reason in result.reasons),
        *([f"Not checked: {', '.join(result.not_checked)}"] if result.not_checked else []),
    ]
    first = [f"Stands out: leaf {leaf.name}, {leaf.from_bank_mm:+.2f} mm from its bank" for leaf in result.standing_out]
    return "\n\n".join(
        filter(None, ["\n".join(first), table(headers, rows) if rows else "", "\n".join(map(printable, lines))])
    )


def _offset(each: LeafResult | BankResult) -> str:
    return "" if each.offset_mm is None else f"{each.offset_mm:+.2f} ± {each.sigma_mm:.2f}"


def _size(value_mm: float | None) -> str:
    return "-" if value_mm is None else f"{value_mm:.2f}"

"""Find the offset of every leaf in a delivery, and give a verdict."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from leafwise.check.verdict import DEFAULT_TOLERANCE_MM, MAX_TOLERANCE_MM, BankResult, CheckResult, LeafResult
from leafwise.cli.output import Output, table
from leafwise.cli.store import require_store
from leafwise.errors import Refusal, printable
from leafwise.mlcs import describe_mlc
from leafwise.types import Image, Log, Mlc, Plan

if TYPE_CHECKING:
    from leafwise.check.evidence import Evidence
    from leafwise.registry.packaging import Packaged


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("plan", type=Path, help="the RT Plan")
    parser.add_argument(
        "deliveries", type=Path, nargs="+", metavar="delivery", help="RT Images, logs, or an RT Plan as delivered"
    )
    parser.add_argument("--machine", help="whose models to use; by default the machine that the plan names")
    parser.add_argument("--method", choices=["fit", "cnn"], default="fit", help="default: %(default)s")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a page")
    parser.add_argument(
        "--beam", type=int, action="append", default=[], metavar="N", help="check only this beam; may be repeated"
    )
    parser.add_argument(
        "--tolerance", type=float, default=DEFAULT_TOLERANCE_MM, metavar="MM", help="default: %(default)s"
    )


def execute(options: Namespace) -> Output:
    from leafwise.check.leaves import check
    from leafwise.formats.rt_plan import read_plan

    if not 0 < options.tolerance <= MAX_TOLERANCE_MM:
        raise Refusal(f"the tolerance must be above 0 and at most {MAX_TOLERANCE_MM:g} mm")
    if options.report and options.report.suffix.lower() not in (".html", ".htm"):
        raise Refusal(f"{options.report}: a report's name must end in .html")
    plan = read_plan(options.plan)
    machine = options.machine or plan.machine
    evidence, models = _evidence(plan, options)
    champion = _champion(machine, plan.mlc) if options.method == "cnn" else None
    result = check(evidence, options.tolerance, champion.load() if champion else None)
    models += [str(champion.version)] if champion else []
    if options.report:
        from leafwise.report.check import check_page

        try:
            options.report.write_text(check_page(result, evidence, machine, models), encoding="utf-8")
        except OSError as error:
            raise Refusal(f"{options.report}: {error.strerror}") from error
    values = asdict(result, dict_factory=lambda items: {key: value for key, value in items if key != "layer" or value})
    values |= {"machine": machine, "models": models, "uncalibrated": evidence.uncalibrated}
    return Output(values, _text(result, models, evidence.uncalibrated), int(result.verdict != "pass"))


def _evidence(plan: Plan, options: Namespace) -> tuple["Evidence", list[str]]:
    """And the registered versions that it rests on."""
    from leafwise.check.delivered_plan import delivered_plan_evidence
    from leafwise.check.images import image_evidence
    from leafwise.check.logs import log_evidence
    from leafwise.formats.deliveries import read_any
    from leafwise.registry.calibrations import champion_calibration

    deliveries = [read_any(path) for path in options.deliveries]
    images = [each for each in deliveries if isinstance(each, Image)]
    if len(set(map(type, deliveries))) > 1:
        raise Refusal("images, logs and delivered plans are different evidence; check them one kind at a time")
    if logs := [each for each in deliveries if isinstance(each, Log)]:
        return log_evidence(plan, logs, options.beam), []
    if not images:
        return delivered_plan_evidence(plan, [each for each in deliveries if isinstance(each, Plan)], options.beam), []
    # A plan may be delivered on a matched linac, whose panel is its own.
    machine = options.machine or (plan.machine if all(each.machine in ("", plan.machine) for each in images) else "")
    calibration, version = champion_calibration(machine, plan.mlc) if machine else ({}, None)
    return image_evidence(plan, images, options.beam, calibration), [version] if version else []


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
    ]
    return "\n".join([table(headers, rows), "", *map(printable, lines)])


def _offset(each: LeafResult | BankResult) -> str:
    return "" if each.offset_mm is None else f"{each.offset_mm:+.2f} ± {each.sigma_mm:.2f}"


def _size(value_mm: float | None) -> str:
    return "-" if value_mm is None else f"{value_mm:.2f}"

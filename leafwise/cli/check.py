"""Find the offset of every leaf in a delivery, and give a verdict."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from leafwise.check.verdict import DEFAULT_TOLERANCE_MM, MAX_TOLERANCE_MM, CheckResult, LeafResult
from leafwise.cli.output import Output, table
from leafwise.cli.store import require_store
from leafwise.errors import Refusal
from leafwise.mlcs import describe_mlc
from leafwise.types import Mlc

if TYPE_CHECKING:
    from leafwise.registry.packaging import Packaged


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("plan", type=Path, help="the RT Plan")
    parser.add_argument("deliveries", type=Path, nargs="+", metavar="delivery", help="an RT Plan of what was delivered")
    parser.add_argument("--machine", help="whose champion to use; by default the machine that the plan names")
    parser.add_argument("--method", choices=["cnn"], default="cnn")
    parser.add_argument(
        "--beam", type=int, action="append", default=[], metavar="N", help="check only this beam; may be repeated"
    )
    parser.add_argument(
        "--tolerance", type=float, default=DEFAULT_TOLERANCE_MM, metavar="MM", help="default: %(default)s"
    )


def execute(options: Namespace) -> Output:
    from leafwise.check.cnn import check_with_cnn
    from leafwise.check.delivered_plan import delivered_plan_evidence
    from leafwise.formats.rt_plan import read_plan

    if not 0 < options.tolerance <= MAX_TOLERANCE_MM:
        raise Refusal(f"the tolerance must be above 0 and at most {MAX_TOLERANCE_MM:g} mm")
    plan = read_plan(options.plan)
    evidence = delivered_plan_evidence(plan, [read_plan(path) for path in options.deliveries], options.beam)
    machine = options.machine or plan.machine
    champion = _champion(machine, plan.mlc)
    result = check_with_cnn(evidence, champion.load(), options.tolerance)
    values = asdict(result) | {"method": options.method, "machine": machine, "model": str(champion.version)}
    for leaf in values["leaves"]:
        if leaf["layer"] is None:
            del leaf["layer"]
    return Output(values, _text(result, str(champion.version)), int(result.verdict != "pass"))


def _champion(machine: str, mlc: Mlc) -> "Packaged":
    if not machine:
        raise Refusal("the plan names no single treatment machine; give --machine")
    require_store()
    from leafwise.registry.names import LEAF_CNN
    from leafwise.registry.packaging import open_leaf_cnn
    from leafwise.registry.versions import CHAMPION, versions, with_alias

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


def _text(result: CheckResult, method: str) -> str:
    rows = []
    for a, b in zip(result.leaves[::2], result.leaves[1::2], strict=True):
        if (a.status, b.status) != ("unseen", "unseen"):
            notes = "; ".join(f"{leaf.bank}: {leaf.note}" for leaf in (a, b) if leaf.note)
            rows.append([f"{a.layer or ''} {a.leaf}".strip(), _offset(a), a.status, _offset(b), b.status, notes])
    beams = ", ".join(map(str, result.beams))
    return "\n".join(
        [
            table(["leaf", "A (mm)", "", "B (mm)", "", ""], rows),
            "",
            f"Positive is retracted. Pairs not listed are unseen. Tolerance {result.tolerance_mm:g} mm.",
            f"From the {result.basis} delivery of beam{'s' * (len(result.beams) > 1)} {beams}, by {method}.",
            f"Verdict: {result.verdict}",
            *(f"  {reason}" for reason in result.reasons),
        ]
    )


def _offset(leaf: LeafResult) -> str:
    return "" if leaf.offset_mm is None else f"{leaf.offset_mm:+.2f} ± {leaf.sigma_mm:.2f}"

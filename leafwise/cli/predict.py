"""Write a plan as its linac will deliver it, for recalculation in a planning system."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from leafwise.check.verdict import DEFAULT_TOLERANCE_MM
from leafwise.cli.output import Output, table
from leafwise.errors import Refusal, printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("plan", type=Path)
    parser.add_argument("--machine", help="by default the machine that the plan names")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.dcm", help="a new file")


def execute(options: Namespace) -> Output:
    from leafwise.formats.predicted_plan import write_predicted_plan
    from leafwise.formats.rt_plan import read_plan
    from leafwise.prediction.deliverability import Envelope, deliverability
    from leafwise.registry.champions import find_champion
    from leafwise.registry.delivery_models import may_not_serve, open_delivery_model
    from leafwise.registry.names import DELIVERY

    plan = read_plan(options.plan)
    if plan.predicted:
        raise Refusal(f"{options.plan}: already a prediction; give the original plan")
    if untimed := [beam.number for beam in plan.beams if beam.mu is None]:
        raise Refusal(f"{options.plan}: beam {untimed[0]} has no MU, so the speed of its leaves is not known")
    if not (machine := options.machine or plan.machine):
        raise Refusal("the plan names no single treatment machine; give --machine")
    if (champion := find_champion(DELIVERY, machine)) is None:
        raise Refusal(f"this store has no delivery champion for '{machine}'; make one with `leafwise learn`")
    model = open_delivery_model(champion, plan.mlc)
    if reason := may_not_serve(champion, plan.machine, plan.simulated):
        raise Refusal(reason)
    predicted = model.delivered(plan)
    write_predicted_plan(options.plan, predicted, options.out)
    envelope = Envelope(**json.loads(champion.tags["envelope"]))
    warnings = [each for beam in plan.beams for each in envelope.warnings(beam)]
    beams = deliverability(plan, predicted, DEFAULT_TOLERANCE_MM)
    rows = [
        [
            beam["number"],
            label,
            f"{each['mean_mm']:.2f}",
            f"{each['max_mm']:.2f}",
            f"{each['share_over_tolerance']:.1%}",
        ]
        for beam in beams
        for label, each in [*((f"{leaf['leaf']} {leaf['bank']}", leaf) for leaf in beam["leaves"]), ("all", beam)]
    ]
    lines = [
        f"Predicted by {champion.name}, and written to {options.out}. It is not for treatment.",
        *(f"Outside what the model saw: {each}." for each in warnings),
    ]
    text = table(["beam", "exposed leaf", "mean (mm)", "largest (mm)", f"over {DEFAULT_TOLERANCE_MM:g} mm"], rows)
    values = {"basis": "predicted", "machine": machine, "model": champion.name, "warnings": warnings, "beams": beams}
    return Output(values, "\n".join([text, "", *map(printable, lines)]))

"""Estimate what a delivery's difference from its plan does to the dose and the DVH."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from leafwise.cli.evidence import add_delivery_arguments, read_delivered
from leafwise.cli.output import Output, add_report_argument, table, write_report
from leafwise.errors import Refusal, printable


def add_arguments(parser: ArgumentParser) -> None:
    add_delivery_arguments(parser)
    parser.add_argument("--dose", type=Path, required=True, help="the planning system's RT Dose of the whole plan")
    parser.add_argument("--structures", type=Path, required=True, help="its RT Structure Set")
    parser.add_argument(
        "--level", type=float, metavar="GY", help="for the volume at a dose; by default half the maximum"
    )
    parser.add_argument("--out", type=Path, metavar="FILE.dcm", help="also write the estimate as a new RT Dose")
    add_report_argument(parser)


def execute(options: Namespace) -> Output:
    from leafwise.dose.estimate import estimate_dose
    from leafwise.formats.rt_dose import read_dose, write_estimate
    from leafwise.formats.rt_plan import read_plan
    from leafwise.formats.rt_structures import read_structures
    from leafwise.report.dose import change_table, dose_page

    plan, dose, structures = read_plan(options.plan), read_dose(options.dose), read_structures(options.structures)
    level_gy = float(dose.values.max() / 2) if options.level is None else options.level
    if not 0 < level_gy < 1000:
        raise Refusal("the level must be between 0 and 1000 Gy")
    evidence = read_delivered(plan, options.deliveries, options.machine, []).evidence
    for beam, other in zip(evidence.beams, evidence.delivered, strict=False):
        if evidence.positions is None and other.weight_mu < 0.99 * beam.weight_mu:
            raise Refusal(f"beam {beam.number} was cut short, which an image cannot place; give its logs instead")
    estimate = estimate_dose(plan, evidence.delivered, dose, structures)
    notes = [
        f"An estimate from the {evidence.basis} delivery, as if every fraction were delivered so. It is "
        "not a dose calculation.",
        *(
            f"Not in the delivery, so taken as planned: beam {beam.number}."
            for beam in plan.beams
            if beam.number not in {each.number for each in evidence.delivered}
        ),
        *(f"Note: {each}." for each in evidence.disagreements + evidence.gaps),
        *(
            f"No calibration for {setting}: a wrong leaf gap would show as a change of dose."
            for setting in evidence.uncalibrated
        ),
        *(f"{name} is outside the dose grid." for name in estimate.outside),
    ]
    if options.out:
        write_estimate(options.dose, estimate.delivered.values, options.out)
    if options.report:
        write_report(options.report, dose_page(estimate, level_gy, notes))
    rows = [
        {
            "name": each.name,
            "volume_cc": planned.volume_cc,
            "outside_cc": planned.outside_cc,
            "planned": planned.figures(level_gy),
            "delivered": delivered.figures(level_gy),
        }
        for each, planned, delivered in estimate.histograms
    ]
    changes = change_table(estimate, level_gy)
    values = {"estimate": True, "basis": evidence.basis, "level_gy": level_gy, "notes": notes, "structures": rows}
    return Output(
        values, "\n".join([f"{changes.title}:", table(changes.headers, changes.rows), "", *map(printable, notes)])
    )

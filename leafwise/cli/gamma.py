"""Gamma between two RT Doses, two RT Images, or the fluences of two RT Plans."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from leafwise.cli.output import Output, add_report_argument, table, write_report
from leafwise.errors import Refusal
from leafwise.types import Dose, Image, Log, Plan


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reference", type=Path, help="the measurement, where there is one")
    parser.add_argument("evaluated", type=Path)
    add_report_argument(parser)


def execute(options: Namespace) -> Output:
    from leafwise.dose.gamma import CRITERIA, THRESHOLD, comparable, gamma
    from leafwise.report.dose import GAMMA_HEADERS, gamma_page, gamma_rows

    reference, evaluated = comparable(_read(options.reference), _read(options.evaluated))
    results = [gamma(reference, evaluated, *criteria, local) for local in (False, True) for criteria in CRITERIA]
    most = float(reference[1].max())
    summary = (
        f"{reference[1].ndim}-D, over points at or above {THRESHOLD:.0%} of the reference's maximum, "
        f"{most:.4g}, to which global rates are normalised."
    )
    if options.report:
        write_report(
            options.report,
            gamma_page(results, gamma(reference, evaluated, *CRITERIA[1], False, for_map=True), reference, [summary]),
        )
    rates = [
        {name: getattr(each, name) for name in ("percent", "distance_mm", "local", "points", "pass_percent")}
        for each in results
    ]
    return Output(
        {"threshold": THRESHOLD, "normalisation": most, "rates": rates},
        f"{table(GAMMA_HEADERS, gamma_rows(results))}\n\n{summary}",
    )


def _read(path: Path) -> Dose | Image | Plan:
    from leafwise.formats.deliveries import is_log, read_any
    from leafwise.formats.dicom import modality_of
    from leafwise.formats.rt_dose import read_dose

    found = read_dose(path) if not is_log(path) and modality_of(path) == "RTDOSE" else read_any(path)
    if isinstance(found, Log):
        raise Refusal(f"{path}: a log; turn it into a plan with `leafwise export` first")
    return found

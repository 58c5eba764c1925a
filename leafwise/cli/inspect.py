"""Say what a file is."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from leafwise.cli.output import Output, table
from leafwise.errors import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path)


def execute(options: Namespace) -> Output:
    from leafwise.formats.rt_plan import read_plan
    from leafwise.mlcs import describe_mlc

    plan = read_plan(options.file)
    beams = [
        {
            "number": beam.number,
            "name": beam.name,
            "control_points": len(beam.fraction),
            "mu": beam.mu,
            "energy_mv": beam.energy_mv,
            "collimator_deg": float(beam.collimator_deg[0]),
            "modifiers": list(beam.modifiers),
        }
        for beam in plan.beams
    ]
    mlc = describe_mlc(plan.mlc)
    rows = [[_cell(value) for value in beam.values()] for beam in beams]
    lines = [
        printable(f"RT Plan {plan.geometry_hash} for machine '{plan.machine}', MLC {mlc}"),
        table(["beam", "name", "control points", "MU", "MV", "collimator", "modifiers"], rows),
        *(f"Beam {number} is not a photon MLC beam, and is left out." for number in plan.skipped_beams),
    ]
    values = {"kind": "plan", "machine": plan.machine, "mlc": mlc, "geometry_hash": plan.geometry_hash}
    return Output({**values, "beams": beams, "skipped_beams": plan.skipped_beams}, "\n".join(lines))


def _cell(value: object) -> object:
    return ", ".join(value) if isinstance(value, list) else f"{value:g}" if isinstance(value, float) else value

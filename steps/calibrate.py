"""`leafwise calibrate`: learn a machine's panel and leaf-gap constants, and register them."""

import logging
from pathlib import Path

import mlflow

from leafwise.check.calibration import calibrate
from leafwise.check.matching import match_beam
from leafwise.errors import Refusal
from leafwise.formats.deliveries import read_any
from leafwise.formats.dicom import OtherModality
from leafwise.formats.files import files_in
from leafwise.leaf_errors.fit.constants import Calibration
from leafwise.leaf_errors.fit.views import View, make_view
from leafwise.registry.calibrations import calibration_tags, champion_calibration
from leafwise.registry.gate import Decision
from leafwise.registry.names import CALIBRATION, require_machine_name, require_may_use
from leafwise.registry.versions import Version, add_challenger, put_to_gate
from leafwise.steps.runs import step_run
from leafwise.types import Image, Plan

MAX_FILES = 200

log = logging.getLogger(__name__)


def entry(folder: str, machine: str) -> tuple[Version, Calibration]:
    """Energies and distances that the folder lacks keep the constants that they had."""
    require_machine_name(machine)
    views = _views(Path(folder))
    if len(named := {view.image.machine for view in views} - {""}) > 1:
        raise Refusal(f"{folder}: its images are from several machines: {', '.join(sorted(named))}")
    if named - {machine}:
        log.warning("the images name the machine %r, and are being used for %r", named.pop(), machine)
    mlc = views[0].beam.mlc
    earlier, built_on = champion_calibration(machine, mlc)
    learnt = calibrate(views)
    basis = "simulated" if any(view.image.simulated for view in views) else "measured"
    require_may_use(basis == "simulated", machine, "images")
    with step_run("calibrate", machine) as run_id:
        tags = calibration_tags(earlier | learnt, mlc) | {"data": f"{len(views)} {basis} images"}
        mlflow.log_dict(tags, "calibration/calibration.json")
        for setting, constants in learnt.items():
            figures = {"leaf_gap_mm": constants.leaf_gap_mm, "output_per_mu": constants.output_per_mu}
            figures |= dict(zip(("panel_shift_x_mm", "panel_shift_y_mm"), constants.panel_shift_mm, strict=True))
            label = "".join(character if character.isalnum() else "_" for character in setting)
            mlflow.log_metrics({f"{label}/{name}": value for name, value in figures.items() if value is not None})
        version = add_challenger(CALIBRATION, machine, mlflow.get_artifact_uri("calibration"), run_id, tags)

        def judge(champion: Version | None) -> Decision:
            if (str(champion) if champion else None) != built_on:
                return Decision(False, "the machine's calibration changed meanwhile; calibrate again")
            return Decision(True, f"the constants from {tags['data']} are within healthy limits")

        if not (decision := put_to_gate(version, judge)).promoted:
            raise Refusal(decision.reason)
    return version, earlier | learnt


def _views(folder: Path) -> list[View]:
    if len(paths := list(files_in(folder))) > MAX_FILES:
        raise Refusal(f"{folder}: more than the limit of {MAX_FILES} files")
    plans: dict[str, Plan] = {}
    images: list[Image] = []
    for path in paths:
        try:
            found = read_any(path)
        except OtherModality as other:
            log.warning("skipped %s", other)
            continue
        if isinstance(found, Plan):
            plans[f"{found.geometry_hash} {[beam.mu for beam in found.beams]}"] = found
        elif isinstance(found, Image):
            images.append(found)
    if not plans or not images:
        raise Refusal(f"{folder}: calibration needs RT Images and the RT Plans that they show")
    if len({plan.mlc for plan in plans.values()}) > 1:
        raise Refusal(f"{folder}: its plans have different MLCs")
    beams = [beam for plan in plans.values() for beam in plan.beams if not beam.modifiers and beam.mu]
    return [make_view(image, match_beam(image, beams)) for image in images]

"""`leafwise calibrate`: learn a machine's head and panel from a day's images, and register them."""

import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow

from leafwise.errors import Refusal
from leafwise.formats.deliveries import is_log, read_any
from leafwise.formats.files import files_in
from leafwise.imaging.changes import Change
from leafwise.imaging.commissioning import SetAside, commission, sound_images
from leafwise.imaging.constants import Calibration
from leafwise.registry.calibrations import calibration_tags, champion_calibration, headline, save_calibration
from leafwise.registry.gate import Decision
from leafwise.registry.names import CALIBRATION, require_machine_name, require_may_use
from leafwise.registry.versions import Version, add_challenger, put_to_gate
from leafwise.steps.runs import step_run
from leafwise.types import Beam, Image, Plan

MAX_FILES = 200

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Calibrated:
    version: Version
    calibration: Calibration
    changes: list[Change]
    set_aside: list[SetAside]  # names files, so is never stored


def entry(folders: list[str], machine: str, accept_changes: bool = False) -> Calibrated:
    """Calibrate a machine. Energies and distances that the folders lack keep the constants that they had."""
    require_machine_name(machine)
    images, beams, set_aside = _read(folders)
    sound = sound_images(_of_one_machine(images, machine, set_aside), beams)
    basis = "simulated" if any(image.simulated for image in sound.images) else "measured"
    require_may_use(basis == "simulated", machine, "images")
    earlier, built_on = champion_calibration(machine, sound.mlc)
    learnt, changes = commission(sound, earlier)
    large = "; ".join(str(each) for each in changes if each.matters)
    if large and not accept_changes:
        raise Refusal(
            f"{large}. Calibrating would hide that: look at the machine, and if it is sound, give --accept-changes"
        )

    data = f"{len(sound.images)} {basis} images"
    with step_run("calibrate", machine) as run_id, TemporaryDirectory() as folder:
        tags = calibration_tags(earlier | learnt, sound.mlc) | {"data": data, "accepted_changes": large or "none"}
        save_calibration(earlier | learnt, Path(folder))
        Path(folder, "changes.json").write_text(json.dumps(list(map(asdict, changes)), indent=1), encoding="utf-8")
        mlflow.log_artifacts(folder, "calibration")
        _log_metrics(learnt)
        version = add_challenger(CALIBRATION, machine, mlflow.get_artifact_uri("calibration"), run_id, tags)

        def judge(champion: Version | None) -> Decision:
            if (str(champion) if champion else None) != built_on:
                return Decision(False, "the machine's calibration changed meanwhile; calibrate again")
            return Decision(True, f"the user accepted that {large}" if large else f"{data} show no large change")

        if not (decision := put_to_gate(version, judge)).promoted:
            raise Refusal(decision.reason)
    return Calibrated(version, earlier | learnt, changes, sorted(set_aside + sound.set_aside, key=str))


def _read(folders: list[str]) -> tuple[list[Image], list[Beam], list[SetAside]]:
    """Return the folders' images, their plans' beams, and the files that are neither these nor logs."""
    paths = list({path.resolve(): path for folder in folders for path in files_in(Path(folder))}.values())
    if len(paths) > MAX_FILES:
        raise Refusal(f"{', '.join(folders)}: more than the limit of {MAX_FILES} files")
    images, beams, set_aside = [], [], []
    for path in paths:
        try:
            found = None if _describes_a_log(path) or is_log(path) else read_any(path)
        except Refusal as refusal:
            set_aside.append(SetAside.of(str(path), refusal))
            continue
        if isinstance(found, Plan):
            beams += [beam for beam in found.beams if beam.mu and not beam.modifiers]
        elif isinstance(found, Image):
            images.append(found)
    if not beams or not images:
        raise Refusal(
            f"{', '.join(folders)}: calibration needs RT Images, and the RT Plans that they show with their MU"
        )
    return images, beams, set_aside


def _describes_a_log(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and path.with_suffix(".bin").is_file()


def _of_one_machine(images: list[Image], machine: str, set_aside: list[SetAside]) -> list[Image]:
    """Return the images that may be of this machine, and add the others to `set_aside`."""
    named = {image.machine for image in images} - {""}
    if machine in named:
        others = [image for image in images if image.machine not in ("", machine)]
        set_aside += [SetAside(image.source, f"it is from the machine '{image.machine}'") for image in others]
        return [image for image in images if image not in others]
    if len(named) > 1:
        raise Refusal(f"the images are from several machines, and none from '{machine}': {', '.join(sorted(named))}")
    if named:
        log.warning("the images name the machine %r, and are being used for %r", named.pop(), machine)
    return images


def _log_metrics(learnt: Calibration) -> None:
    for setting, constants in learnt.items():
        figures = headline(constants)
        metrics = {name: figures[name] for name in ("leaf_gap_mm", "output_per_mu") if figures[name] is not None}
        metrics |= dict(zip(("panel_shift_x_mm", "panel_shift_y_mm"), figures["panel_shift_mm"], strict=True))
        label = "".join(character if character.isalnum() else "_" for character in setting)
        mlflow.log_metrics({f"{label}/{name}": value for name, value in metrics.items()})

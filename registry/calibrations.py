"""A calibration as the tags of a model version."""

import json
from dataclasses import asdict

from leafwise.leaf_errors.fit.constants import Calibration, Constants
from leafwise.registry.champions import find_champion, mlc_tags
from leafwise.registry.names import CALIBRATION
from leafwise.types import Mlc

FORMAT = 1


def calibration_tags(calibration: Calibration, mlc: Mlc) -> dict[str, str]:
    constants = {setting: asdict(each) for setting, each in calibration.items()}
    return {"format": str(FORMAT), **mlc_tags(mlc), "constants": json.dumps(constants)}


def champion_calibration(machine: str, mlc: Mlc) -> tuple[Calibration, str | None]:
    """The machine's calibration and its version's name; empty and None if it has none."""
    if (champion := find_champion(CALIBRATION, machine)) is None:
        return {}, None
    champion.require(FORMAT, mlc)
    tags, name = champion.tags, champion.name
    return {setting: Constants(**values) for setting, values in json.loads(tags["constants"]).items()}, name

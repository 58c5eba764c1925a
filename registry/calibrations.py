"""A calibration as the tags of a model version, and finding a machine's quickly."""

import json
import os
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from urllib.parse import unquote

from leafwise.errors import Refusal
from leafwise.leaf_errors.fit.constants import Calibration, Constants
from leafwise.mlcs import describe_mlc
from leafwise.registry.names import CALIBRATION, CHAMPION, model_name
from leafwise.types import Mlc

FORMAT = 1
_CHAMPION_TAGS = """
    SELECT tags.version, tags.key, tags.value
    FROM model_version_tags AS tags JOIN registered_model_aliases AS aliases USING (name, version)
    WHERE name = ? AND aliases.alias = ?
"""


def calibration_tags(calibration: Calibration, mlc: Mlc) -> dict[str, str]:
    constants = {setting: asdict(each) for setting, each in calibration.items()}
    return {
        "format": str(FORMAT),
        "mlc": describe_mlc(mlc),
        "mlc_boundaries_mm": json.dumps(mlc.to_json()),
        "constants": json.dumps(constants),
    }


def champion_calibration(machine: str, mlc: Mlc) -> tuple[Calibration, str | None]:
    """The machine's calibration and its version's name; empty and None if it has none."""
    number, tags = _champion_tags(machine)
    if not tags:
        return {}, None
    name = f"{model_name(CALIBRATION, machine)} version {number}"
    if int(tags["format"]) > FORMAT:
        raise Refusal(f"{name} was stored by a newer Leafwise; upgrade to use it")
    if Mlc.from_json(json.loads(tags["mlc_boundaries_mm"])) != mlc:
        raise Refusal(f"{name} is for the MLC {tags['mlc']}, but the plan's is {describe_mlc(mlc)}")
    return {setting: Constants(**values) for setting, values in json.loads(tags["constants"]).items()}, name


def _champion_tags(machine: str) -> tuple[int, dict[str, str]]:
    """Importing MLflow takes longer than a whole check, so its default store is read directly."""
    scheme, _, path = (os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db").partition(":///")
    if scheme != "sqlite" or "?" in path:
        from leafwise.registry.versions import with_alias

        version = with_alias(CALIBRATION, machine, CHAMPION)
        return (version.number, version.tags) if version else (0, {})
    if not (store := Path(unquote(path))).is_file():
        return 0, {}
    try:
        with closing(sqlite3.connect(f"{store.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            rows = connection.execute(_CHAMPION_TAGS, (model_name(CALIBRATION, machine), CHAMPION)).fetchall()
    except sqlite3.Error as error:
        raise Refusal(f"{store}: not a readable MLflow store ({error})") from error
    return rows[0][0] if rows else 0, {key: value for _, key, value in rows}

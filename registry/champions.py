"""Finding a machine's champion without importing MLflow, which takes longer than a whole check."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from leafwise.errors import Refusal, require_known_format
from leafwise.mlcs import describe_mlc
from leafwise.registry.names import CHAMPION, model_name
from leafwise.registry.store import artifact_folder, local_database
from leafwise.types import Mlc

_CHAMPION_TAGS = """
    SELECT version, source, key, value
    FROM model_versions JOIN model_version_tags USING (name, version)
    JOIN registered_model_aliases USING (name, version)
    WHERE name = ? AND alias = ?
"""


@dataclass(frozen=True)
class Champion:
    name: str  # with its version
    source: str
    tags: dict[str, str]

    def has_mlc(self, mlc: Mlc) -> bool:
        return Mlc.from_json(json.loads(self.tags["mlc_boundaries_mm"])) == mlc

    def require(self, newest_format: int, mlc: Mlc) -> None:
        require_known_format(self.name, int(self.tags["format"]), newest_format)
        if not self.has_mlc(mlc):
            raise Refusal(f"{self.name} is for the MLC {self.tags['mlc']}, but the plan's is {describe_mlc(mlc)}")

    @property
    def folder(self) -> Path:
        return Path(self.source) if Path(self.source).is_dir() else artifact_folder(self.source, self.name)


def mlc_tags(mlc: Mlc) -> dict[str, str]:
    return {"mlc": describe_mlc(mlc), "mlc_boundaries_mm": json.dumps(mlc.to_json())}


def find_champion(kind: str, machine: str) -> Champion | None:
    """MLflow's default store is read directly, and any other through MLflow."""
    if (store := local_database()) is None:
        from leafwise.registry.versions import with_alias

        version = with_alias(kind, machine, CHAMPION)
        return version.stored if version else None
    if not store.is_file():
        return None
    name = model_name(kind, machine)
    try:
        # Not read-only, since a killed writer leaves a journal that the next reader must roll back.
        with closing(sqlite3.connect(f"{store.as_uri()}?mode=rw", uri=True, timeout=30)) as connection:
            rows = connection.execute(_CHAMPION_TAGS, (name, CHAMPION)).fetchall()
    except sqlite3.Error as error:
        raise Refusal(f"{store}: not a readable MLflow store ({error})") from error
    return (
        Champion(f"{name} version {rows[0][0]}", rows[0][1], {key: value for *_, key, value in rows}) if rows else None
    )

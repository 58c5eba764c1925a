"""Where the MLflow store is, making a new one safely, and reaching its files.

MLflow imports this module as a plugin, so it imports MLflow only inside functions.
"""

import logging
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any
from urllib.parse import unquote

from leafwise.errors import Refusal

DATABASE, ARTIFACTS = "mlflow.db", "mlruns"


def database_of(uri: str) -> Path | None:
    """The file of a plain SQLite store; None for any other kind."""
    scheme, _, path = uri.partition(":///")
    return Path(unquote(path)).absolute() if scheme == "sqlite" and "?" not in path and path != ":memory:" else None


def local_database() -> Path | None:
    """The same for the store in use, whether or not it exists yet."""
    return database_of(os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{DATABASE}")


def open_sqlite_store(store_uri: str, artifact_uri: str | None = None) -> Any:
    """MLflow's own store, but a new database appears whole or not at all, with its artifacts beside it.

    MLflow builds one in place, which two processes at once, or a kill, corrupt. `mlflow run` does so before any
    project code starts, so only a plugin can come first.
    """
    from mlflow.tracking._tracking_service.utils import _get_sqlalchemy_store

    if database := database_of(store_uri):
        artifact_uri = artifact_uri or artifact_location(database.with_name(ARTIFACTS))
        if not database.exists():
            _create(database, partial(_get_sqlalchemy_store, artifact_uri=artifact_uri))
    return _get_sqlalchemy_store(store_uri, artifact_uri)


def _create(database: Path, open_store: Callable[[str], Any]) -> None:
    from filelock import FileLock
    from mlflow.exceptions import MlflowException
    from mlflow.utils.file_utils import path_to_local_sqlite_uri

    try:
        with FileLock(f"{database}.lock"):
            if not database.exists():
                new = database.with_name(f"{database.name}.new")
                for stale in (new, Path(f"{new}-journal")):
                    stale.unlink(missing_ok=True)
                open_store(path_to_local_sqlite_uri(new)).engine.dispose()
                new.replace(database)
    except OSError as error:
        raise MlflowException(f"{database}: {error.strerror}") from error


def artifact_location(folder: Path) -> str:
    """As MLflow records a local folder. It decodes % even in a plain path."""
    return folder.as_uri() if os.name == "nt" or "%" in str(folder) else str(folder)


def quieten_mlflow() -> None:
    import mlflow

    logging.getLogger(mlflow.__name__).setLevel(logging.WARNING)
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")


def artifact_folder(uri: str, owner: str) -> Path:
    """In place in a local store; otherwise a download that lasts as long as this process."""
    from mlflow.artifacts import download_artifacts
    from mlflow.exceptions import MlflowException
    from mlflow.utils.uri import is_local_uri

    try:
        return Path(download_artifacts(uri)) if is_local_uri(uri, False) else _downloaded(uri)
    except (MlflowException, OSError) as error:
        raise Refusal(
            f"the files of {owner} are missing; if the store was moved, run `leafwise store relink`"
        ) from error


@cache
def _downloaded(uri: str) -> Path:
    from mlflow.artifacts import download_artifacts

    return Path(download_artifacts(uri, dst_path=mkdtemp(dir=_downloads().name)))


@cache
def _downloads() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="leafwise-")

"""Reaching the MLflow store from commands that only read it."""

import logging
from pathlib import Path
from urllib.parse import unquote

from leafwise.errors import Refusal


def require_store() -> None:
    """From the wrong folder MLflow would silently make an empty store, and find no models in it."""
    import mlflow

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    scheme, _, path = mlflow.get_tracking_uri().partition(":///")
    if scheme == "sqlite" and not any(Path(each).is_file() for each in (path, unquote(path))):
        raise Refusal(
            f"no MLflow store at {unquote(path)}; change to the folder that has it, "
            "set MLFLOW_TRACKING_URI, or make one with `leafwise run`"
        )

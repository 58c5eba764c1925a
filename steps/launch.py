"""Starting an entry point inside its top-level MLflow run."""

import logging
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import mlflow

from leafwise.registry.relocation import require_in_place
from leafwise.registry.store import database_of

ENTRY_POINTS = (
    "main",
    "generate",
    "validate",
    "tune",
    "train_cnn",
    "train_baselines",
    "compare",
    "external_validation",
    "train_delivery",
    "dosimetry",
    "register",
    "promote",
)


def launch(name: str, parameters: Mapping[str, Any]) -> Any:
    """Under `mlflow run` this resumes the run that it made; otherwise it starts one."""
    open_store()
    entry = import_module(f"leafwise.steps.{name}").entry
    with mlflow.start_run():
        mlflow.set_tags({"step": name, "mlflow.runName": name})
        return entry(**parameters)


def open_store() -> None:
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    if (database := database_of(mlflow.get_tracking_uri())) and database.exists():
        require_in_place(database)

"""Starting an entry point inside its top-level MLflow run."""

import logging
from importlib import import_module
from typing import Any

import mlflow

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


def launch(name: str, parameters: dict[str, str]) -> Any:
    """Under `mlflow run` this resumes the run that it made; otherwise it starts one."""
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    entry = import_module(f"leafwise.steps.{name}").entry
    with mlflow.start_run():
        mlflow.set_tags({"step": name, "mlflow.runName": name})
        return entry(**parameters)

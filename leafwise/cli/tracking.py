"""Reaching the MLflow store from commands that do not always need it."""

import logging
from typing import TYPE_CHECKING

from leafwise.errors import Refusal
from leafwise.registry.names import require_machine_name
from leafwise.registry.store import database_of

if TYPE_CHECKING:
    from leafwise.trend.records import Record


def require_store() -> None:
    """From the wrong folder MLflow would silently make an empty store, and find no models in it."""
    import mlflow

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    if (database := database_of(mlflow.get_tracking_uri())) and not database.is_file():
        raise Refusal(
            f"no MLflow store at {database}; change to the folder that has it, "
            "set MLFLOW_TRACKING_URI, or make one with `leafwise run`"
        )


def record(machine: str, records: list["Record"]) -> int:
    """Returns how many of them the store did not have."""
    from leafwise.steps.launch import launch, open_store
    from leafwise.steps.record import unrecorded

    require_machine_name(machine)
    open_store()
    if new := unrecorded(machine, records):
        launch("record", {"machine": machine, "records": new})
    return len(new)

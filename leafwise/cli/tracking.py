"""Reaching the MLflow store from commands that do not always need it."""

from typing import TYPE_CHECKING

from leafwise.errors import Refusal
from leafwise.registry.names import require_machine_name
from leafwise.registry.store import database_of, quieten_mlflow

if TYPE_CHECKING:
    from leafwise.trend.records import Record


def require_store() -> None:
    """From the wrong folder MLflow would silently make an empty store, and find no models in it."""
    import mlflow

    quieten_mlflow()
    if (database := database_of(mlflow.get_tracking_uri())) and not database.is_file():
        raise Refusal(
            f"no MLflow store at {database}; change to the folder that has it, "
            "set MLFLOW_TRACKING_URI, or make one with `leafwise run`"
        )


def record(records: list["Record"]) -> dict[str, int]:
    """Returns how many of each machine's the store did not have."""
    from leafwise.steps.launch import launch, open_store
    from leafwise.steps.record import unrecorded

    if not records:
        return {}
    open_store()
    new, counts = unrecorded(records), {}
    for machine in sorted({each.machine for each in records}):
        require_machine_name(machine)
        if own := [each for each in new if each.machine == machine]:
            launch("record", {"machine": machine, "records": own})
        counts[machine] = len(own)
    return counts

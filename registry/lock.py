"""A lock on one registered model, kept in the registry so that it holds across processes and computers."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

STALE_S = 30.0  # a lock is held for a few writes, so one that lasts this long has lost its process


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Making a registered model is the one step that every MLflow store does atomically."""
    client, lock = MlflowClient(), f"lock.{name}"
    first_seen_s: dict[int, float] = {}
    while not _take(client, lock):
        with tolerating("RESOURCE_DOES_NOT_EXIST"):
            holder = client.get_registered_model(lock).creation_timestamp
            if time.monotonic() - first_seen_s.setdefault(holder, time.monotonic()) > STALE_S:
                client.delete_registered_model(lock)
        time.sleep(random.uniform(0.05, 0.3))
    try:
        yield
    finally:
        with tolerating("RESOURCE_DOES_NOT_EXIST"):
            client.delete_registered_model(lock)


@contextmanager
def tolerating(error_code: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise


def _take(client: MlflowClient, lock: str) -> bool:
    with tolerating("RESOURCE_ALREADY_EXISTS"):
        client.create_registered_model(lock)
        return True
    return False

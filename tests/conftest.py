import pytest

import leafwise  # noqa: F401 (switches telemetry off before a test imports MLflow)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty MLflow store in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    return tmp_path

import json
from urllib.request import Request, urlopen

import pytest
from support import leafwise

from leafwise.formats.rt_plan import read_plan
from leafwise.leaf_errors.response import PlanResponse

pytestmark = pytest.mark.xdist_group("clinic")


def test_a_backup_that_was_moved_predicts_checks_and_serves(clinic, tmp_path, monkeypatch, start, free_port, capsys):
    assert leafwise(capsys, "store", "backup", tmp_path / "backup")[0] == 0
    monkeypatch.chdir((tmp_path / "backup").rename(tmp_path / "moved here"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/moved here/mlflow.db")
    plan, log = (clinic.path(f"deliveries/clinac-1/prostate/{name}") for name in ("plan.dcm", "A1.dlg"))
    assert "leafwise store relink" in leafwise(capsys, "predict", plan, "--out", "predicted.dcm")[1]
    assert leafwise(capsys, "store", "relink")[1] == {"relinked": True}
    assert leafwise(capsys, "predict", plan, "--out", "predicted.dcm")[0] == 0
    assert leafwise(capsys, "check", plan, log, "--method", "cnn")[1]["models"] == ["leaf-cnn.Clinac1 version 1"]

    url = f"http://127.0.0.1:{(port := free_port())}"
    model = "models:/leaf-cnn.Clinac1@champion"
    start("mlflow", "models", "serve", "-m", model, "--env-manager", "local", "--port", port, url=f"{url}/ping")
    responses = PlanResponse(read_plan(plan).beams).templates(29)
    inputs = {"profile": [responses[92].tolist()], "responses": [responses.tolist()]}
    request = Request(
        f"{url}/invocations", json.dumps({"inputs": inputs}).encode(), {"Content-Type": "application/json"}
    )
    with urlopen(request) as answer:
        assert json.load(answer)["predictions"]["offset_mm"] == [[3, -1]]

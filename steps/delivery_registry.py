"""`register` and `promote` for a delivery model."""

import mlflow
import numpy as np
import pandas as pd

from leafwise.formats.plan_archive import load_cohorts
from leafwise.prediction.model import FORMAT, DeliveryModel
from leafwise.prediction.samples import predict_table
from leafwise.registry.champions import Champion, mlc_tags
from leafwise.registry.gate import Decision, DeliveryEvidence, decide_delivery
from leafwise.registry.names import CHAMPION, DELIVERY
from leafwise.registry.versions import Version, add_challenger, versions, with_alias
from leafwise.steps.decisions import log_decision
from leafwise.steps.runs import StepRun, say, step_run
from leafwise.types import Mlc


def register(trained: StepRun) -> Version:
    """A training run is registered once. It finished, so its data passed validation."""
    for version in versions(DELIVERY, trained.machine):
        if version.run_id == trained.id:
            say(f"[{trained.machine}] register: this model is already {version}")
            return version
    with step_run("register", trained.machine, DELIVERY):
        tags = {"format": str(FORMAT), **mlc_tags(_mlc(trained)), **trained.json("model/about.json")}
        source = f"{mlflow.get_run(trained.id).info.artifact_uri}/model"
        version = add_challenger(DELIVERY, trained.machine, source, trained.id, tags)
        mlflow.set_tags({**trained.lineage, "model_version": str(version)})
    say(f"[{trained.machine}] register: {version} is the challenger")
    return version


def promote(version: Version) -> Decision:
    trained = StepRun.of(version.run_id)
    with step_run("promote", trained.machine, DELIVERY):
        champion = with_alias(DELIVERY, trained.machine, CHAMPION)
        rival = champion and load_model(champion, _mlc(trained))
        table = pd.read_csv(trained.folder / "test.csv.gz", dtype={"plan": str}).query("moving")
        # The champion would be flattered by plans that it has learnt from, so they count only if there are no others.
        if champion and not (seen := table["plan"].isin(champion.tags["plans"].split())).all():
            table = table[~seen]
        plans = load_cohorts(trained.folder / "plans.npz")["logged"]

        def error_of(model: DeliveryModel) -> float:
            return float(np.abs(predict_table(model, table, plans) - table["error_mm"]).mean())

        error_mm = error_of(DeliveryModel.load(trained.folder / "model" / "model.npz"))
        score = (rival.name, error_of(rival)) if rival else None
        linacs = {each.tags["plan_machine"] for each in (version, champion) if each} - {""}
        evidence = DeliveryEvidence(
            version.tags["model"],
            error_mm,
            table["error_mm"].abs().mean(),
            score,
            bool(rival or not champion),
            len(linacs) < 2,
        )
        figures = {"test_mae_mm": error_mm, "champion_mae_mm": score[1] if score else None}
        return log_decision(version, decide_delivery(evidence), champion, trained, figures)


def load_model(version: Version, mlc: Mlc) -> DeliveryModel | None:
    """None if it is for another MLC."""
    stored = Champion(str(version), version.source, version.tags)
    return DeliveryModel.load(stored.folder / "model.npz") if stored.has_mlc(mlc) else None


def _mlc(trained: StepRun) -> Mlc:
    return load_cohorts(trained.folder / "plans.npz")["logged"][0].mlc

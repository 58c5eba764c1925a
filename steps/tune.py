"""`tune`: a random search, judged on validation data alone. Each trial is a child run."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd

from leafwise.leaf_errors.hyperparameters import Hyperparameters
from leafwise.steps.datasets import Dataset
from leafwise.steps.networks import Trainer
from leafwise.steps.runs import LATEST, StepRun, log_params, run_once, say, write_json

_DIVERGED_LOSS = 1e6


def entry(network: str = "default", run_id: str = LATEST, machine: str = "auto", profile: str = "auto") -> None:
    run(Trainer.after_validation(Dataset.find(run_id, machine, profile), network))


def run(trainer: Trainer) -> StepRun:
    dataset, network = trainer.dataset, trainer.network
    search = getattr(dataset.profile.tuning, network)
    trainer = trainer.reduced(**search.model_dump(exclude_none=True))
    trials: list[Hyperparameters] = []

    def validation_loss(hyperparameters: Hyperparameters) -> float:
        def work(folder: Path) -> None:
            trained = trainer.train(hyperparameters, dataset.partition)
            losses = np.nan_to_num(trained.history["val_loss"], nan=_DIVERGED_LOSS, posinf=_DIVERGED_LOSS)
            accuracy = trained.history["val_accuracy"][losses.argmin()]
            mlflow.log_metrics({"val_loss": losses.min(), "val_accuracy": accuracy, "training_s": trained.seconds})

        settings, title = trainer.parameters | hyperparameters, f"{network} {len(trials) + 1}/{search.trials}"
        trial = run_once("trial", dataset.machine, settings, trainer.validations, work, title, network=network)
        trials.append(hyperparameters | {name: trial.metrics[name] for name in ("val_loss", "val_accuracy")})
        return trial.metrics["val_loss"]

    def work(folder: Path) -> None:
        from leafwise.leaf_errors.search import random_search  # slow to import

        best = random_search(network, search.trials, dataset.profile.seed, validation_loss)
        table = pd.DataFrame(trials).sort_values("val_loss")
        table.to_csv(folder / "trials.csv", index=False)
        write_json(folder / "best.json", best)
        log_params(best)
        mlflow.log_metrics(table[["val_loss", "val_accuracy"]].iloc[0].to_dict())
        say(f"  best of {len(trials)} trials: {best}")

    settings = trainer.parameters | {"trials": search.trials}
    return run_once("tune", dataset.machine, settings, trainer.validations, work, network, network=network)

"""`register`: add a trained network to its machine's registered model, as the challenger."""

import mlflow

from leafwise.leaf_errors.hyperparameters import require_network
from leafwise.registry.names import LEAF_CNN, training_step
from leafwise.registry.packaging import log_leaf_cnn
from leafwise.registry.versions import Version, add_challenger, versions
from leafwise.steps import delivery_registry
from leafwise.steps.datasets import Dataset
from leafwise.steps.runs import LATEST, StepRun, find_run, say, step_run


def entry(kind: str = LEAF_CNN, network: str = "default", run_id: str = LATEST, machine: str = "auto") -> None:
    if training_step(kind) == "train_delivery":
        delivery_registry.register(find_run("train_delivery", run_id, machine))
    else:
        run(find_run("train_cnn", run_id, machine, network=require_network(network)))


def run(model: StepRun) -> Version:
    """A training run is registered once: asking again returns the version that it already has."""
    for version in versions(LEAF_CNN, model.machine):
        if version.run_id == model.id:
            say(f"[{model.machine}] register: this network is already {version}")
            return version
    dataset, network = Dataset.of(model), model.tags["network"]
    with step_run("register", model.machine, network):
        mlflow.set_tags(model.lineage)
        plan_hashes = sorted(set(dataset.samples["plan"]))
        source = log_leaf_cnn(model.folder / "network.keras", network, model.machine, dataset.mlc, plan_hashes)
        tags = {
            "network": network,
            "profile": model.tags["profile"],
            "mlc": dataset.run.tags["mlc"],
            "data": f"{len(plan_hashes)} {dataset.run.tags['plans']} plans",
            "data_digest": dataset.run.tags["digest"],
        }
        version = add_challenger(LEAF_CNN, model.machine, source, model.id, tags)
        mlflow.set_tag("model_version", str(version))
    say(f"[{model.machine}] register: {version} is the challenger")
    return version

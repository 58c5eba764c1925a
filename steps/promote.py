"""`promote`: put a machine's challenger to the gate, and record what it decides."""

import numpy as np

from leafwise.errors import Refusal
from leafwise.formats.plan_archive import load_cohorts
from leafwise.leaf_errors.scores import answer_cohorts, scores
from leafwise.registry.gate import Decision, Evidence, decide
from leafwise.registry.names import CHALLENGER, CHAMPION, LEAF_CNN, training_step
from leafwise.registry.packaging import open_leaf_cnn
from leafwise.registry.versions import (
    Version,
    only_machine,
    versions,
    with_alias,
)
from leafwise.steps import delivery_registry, external_validation
from leafwise.steps.datasets import Dataset
from leafwise.steps.decisions import log_decision
from leafwise.steps.runs import LATEST, StepRun, came_from, find_run, finished_runs, step_run


def entry(kind: str = LEAF_CNN, run_id: str = LATEST, machine: str = "auto", accuracy_floor: str = "auto") -> Decision:
    step, floor = training_step(kind), None if accuracy_floor == "auto" else _share(accuracy_floor)
    if run_id == LATEST:
        name = only_machine(kind, None if machine == "auto" else machine)
        version = with_alias(kind, name, CHALLENGER)
        if version is None:
            raise Refusal(f"'{name}' has no challenger; train and register one first")
    else:
        model = find_run(step, run_id, machine)
        version = next((each for each in versions(kind, model.machine) if each.run_id == model.id), None)
        if version is None or CHAMPION in version.aliases:
            raise Refusal(f"the model of run {run_id} is {'already the champion' if version else 'not registered'}")
    return run(version, floor) if kind == LEAF_CNN else delivery_registry.promote(version)


def run(version: Version, accuracy_floor: float | None) -> Decision:
    model = StepRun.of(version.run_id)
    floor = Dataset.of(model).profile.accuracy_floor if accuracy_floor is None else accuracy_floor
    with step_run("promote", model.machine):
        external = _external_validation(model)
        champion = with_alias(LEAF_CNN, model.machine, CHAMPION)
        evidence = _evidence(model, external, champion)
        decision = decide(evidence, floor)
        figures = {"external_accuracy": evidence.accuracy, "champion_accuracy": evidence.champion_accuracy}
        return log_decision(version, decision, champion, external, figures)


def _external_validation(model: StepRun) -> StepRun:
    """The latest that scored all the dataset's leaves, on real plans if any did. If there is none, it is run."""
    pairs, done = set(Dataset.of(model).pairs), finished_runs("external_validation", **came_from(model))
    whole = [each for each in done if pairs <= set(each.json("pairs.json"))]
    return min(whole, key=lambda each: each.tags["plans"] != "real") if whole else external_validation.run(model)


def _evidence(model: StepRun, external: StepRun, champion: Version | None) -> Evidence:
    data = [model.source("generate"), *([model.source("varied")] if model.tags["network"] == "default" else [])]
    outcomes = [{each.tags["validation"] for each in finished_runs("validate", **came_from(run))} for run in data]
    cohorts = load_cohorts(external.folder / "plans.npz")
    rival = open_leaf_cnn(champion) if champion else None
    same_mlc = rival is None or rival.mlc == Dataset.of(model).mlc
    champion_accuracy = None
    if rival and same_mlc:
        pairs = np.array(external.json("pairs.json"))
        champion_accuracy = scores(answer_cohorts(rival.load().classify, cohorts, pairs))["accuracy"]
    return Evidence(
        validation_passed=all(outcome == {"passed"} for outcome in outcomes),
        accuracy=external.metrics["external_accuracy"],
        plans=f"{sum(map(len, cohorts.values()))} {external.tags['plans']} external plans",
        champion_accuracy=champion_accuracy,
        same_mlc=same_mlc,
    )


def _share(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise Refusal(f"accuracy_floor must be a number from 0 to 1, such as 0.9; got '{text}'")

"""Recording what the gate decided, on the version and in the active run."""

import mlflow

from leafwise.registry.gate import Decision
from leafwise.registry.versions import Version, record_decision
from leafwise.steps.runs import StepRun, say


def log_decision(
    version: Version, decision: Decision, champion: Version | None, source: StepRun, figures: dict[str, float | None]
) -> Decision:
    """`source` is the run whose figures were judged."""
    record_decision(version, decision, champion)
    outcome = "promoted" if decision.promoted else "rejected"
    mlflow.set_tags({**source.lineage, "model_version": str(version), "decision": outcome, "reason": decision.reason})
    mlflow.log_metrics({name: value for name, value in figures.items() if value is not None})
    standing = "the champion" if decision.promoted else "not promoted"
    say(f"[{source.machine}] promote: {version} is {standing}: {decision.reason}")
    return decision

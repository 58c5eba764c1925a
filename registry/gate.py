"""Whether a challenger may become a machine's champion."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Evidence:
    """Accuracies are over the exposed leaves of the same external plans."""

    validation_passed: bool
    accuracy: float
    plans: str  # in words: '4 real external plans'
    champion_accuracy: float | None = None  # None where there is no champion
    same_mlc: bool = True  # as the champion


@dataclass(frozen=True)
class Decision:
    promoted: bool
    reason: str


def decide(evidence: Evidence, accuracy_floor: float) -> Decision:
    """Every comparison is written so that a NaN fails it."""
    scored, champion = f"{evidence.accuracy:.2%} on {evidence.plans}", evidence.champion_accuracy
    if not evidence.validation_passed:
        return Decision(False, "its data did not pass validation")
    if not evidence.same_mlc:
        return Decision(False, "it is for another MLC than the champion; give the new MLC a machine name of its own")
    if not evidence.accuracy >= accuracy_floor:
        return Decision(False, f"{scored} is below the floor of {accuracy_floor:.2%}")
    if champion is not None and not evidence.accuracy >= champion:
        return Decision(False, f"{scored} is worse than the champion's {champion:.2%} on the same plans")
    against = "there was no champion" if champion is None else f"the champion scored {champion:.2%} on the same plans"
    return Decision(True, f"{scored} clears the floor of {accuracy_floor:.2%}, and {against}")

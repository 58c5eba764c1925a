"""Which of some plans a delivery really follows, and which parts of which beams it delivers."""

from contextlib import suppress
from dataclasses import dataclass

from leafwise.batch.sources import Source, load, load_plan
from leafwise.check.images import image_evidence
from leafwise.errors import Refusal
from leafwise.imaging.header import header_disagreements
from leafwise.imaging.matching import CLOSE_LIKENESS, compare, match_beam
from leafwise.imaging.reading import FEW_PAIRS
from leafwise.prediction.synchronisation import best_matches, differing_axes
from leafwise.types import Image, Log, Plan


@dataclass(frozen=True)
class Part:
    """A stretch of a beam's meterset."""

    beams: tuple[int, ...]  # several where the plan has twins
    start: float = 0.0
    end: float = 1.0


@dataclass(frozen=True)
class Question:
    delivery: Source
    plans: tuple[Source, ...]
    named: bool  # the delivery gives the UID of the one plan


Followed = dict[int, tuple[Part, ...]]  # by the plan's place in the question


def plans_followed(question: Question) -> Followed:
    delivery, plans = load(question.delivery), [load_plan(each) for each in question.plans]
    if isinstance(delivery, Log):
        return _by_log(delivery, plans)
    assert isinstance(delivery, Image)
    return (
        {0: (Part((match_beam(delivery, plans[0].beams).beam.number,)),)}
        if question.named
        else _by_image(delivery, plans)
    )


def _by_log(log: Log, plans: list[Plan]) -> Followed:
    """Of plans with these leaves, those that also have the most of its other axes."""
    followed, differences = {}, {}
    for place, plan in enumerate(plans):
        if all(matches := [best_matches(delivery, list(plan.beams)) for delivery in log.deliveries]):
            followed[place] = tuple(
                Part(tuple(each.beam.number for each in twins), *twins[0].span.round(2).tolist()) for twins in matches
            )
            differences[place] = sum(differing_axes(twins[0]) for twins in matches)
    return _least_different(followed, differences)


def _by_image(image: Image, plans: list[Plan]) -> Followed:
    """Other patients' beams can look alike, so the fit must also explain nearly every row of the image."""
    likeness = {each.beam: each.likeness for each in compare(image, [beam for plan in plans for beam in plan.beams])}
    scores = [max(likeness[beam] for beam in plan.beams) for plan in plans]
    followed: Followed = {}
    differences = {}
    for place, plan in enumerate(plans):
        if scores[place] >= max(scores) - CLOSE_LIKENESS:
            with suppress(Refusal):
                evidence = image_evidence(plan, [image], [], {})
                if evidence.unexplained.any(axis=1).sum() <= FEW_PAIRS:
                    followed[place] = (Part((evidence.beams[0].number,)),)
                    differences[place] = len(header_disagreements(image, evidence.beams[0]))
    return _least_different(followed, differences)


def _least_different(followed: Followed, differences: dict[int, int]) -> Followed:
    return {place: parts for place, parts in followed.items() if differences[place] == min(differences.values())}

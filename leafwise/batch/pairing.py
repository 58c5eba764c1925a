"""Pairing a folder's images and logs with its plans. Where more than one plan would do, none is taken."""

from collections import defaultdict
from dataclasses import dataclass

from leafwise.batch.candidates import KnownPlan, Plans
from leafwise.batch.following import Question, plans_followed
from leafwise.batch.fractions import Fraction, fractions_of
from leafwise.batch.journal import Failure, Journal
from leafwise.batch.sources import Source, Unchecked
from leafwise.batch.summaries import Summary, summarise
from leafwise.check.deliveries import delivering_machine
from leafwise.formats.labels import time_of


@dataclass(frozen=True)
class Pairing:
    plan: KnownPlan
    kind: str  # image or log
    machine: str
    fraction: Fraction
    by_uid: bool  # or else by content


def pair(sources: list[Source], journal: Journal) -> tuple[list[Pairing], list[Unchecked]]:
    summaries, unchecked = _summaries(sources, journal)
    plans = Plans({source: each for source, each in summaries.items() if each.kind == "plan"})
    questions: list[tuple[Question, list[KnownPlan]]] = []
    used: set[KnownPlan] = set()

    def ambiguous(source: Source, rivals: list[KnownPlan]) -> None:
        one_uid = set(rivals) <= set(plans.sharing_a_uid(rivals[0]))
        why = "different plans have one UID" if one_uid else "it fits several plans"
        used.update(rivals)
        unchecked.append(Unchecked(source.path, "ambiguous", f"{why}: {', '.join(str(p.source.path) for p in rivals)}"))

    for source, summary in summaries.items():
        if summary.kind == "plan":
            continue
        if len(named := plans.named_by(summary)) > 1:
            ambiguous(source, named)
        else:
            candidates = named or plans.possible_for(summary)
            questions.append((Question(source, tuple(each.source for each in candidates), bool(named)), candidates))

    singles: dict[tuple[KnownPlan, str, str], list[Fraction]] = defaultdict(list)
    for place, followed, _ in journal.answers("Pairing", plans_followed, [question for question, _ in questions]):
        (question, candidates), source = questions[place], questions[place][0].delivery
        summary = summaries[source]
        if isinstance(followed, Failure):
            unchecked.append(Unchecked(source.path, "refused", followed.reason))
        elif not followed:
            wanted = f"the plan that it names, {candidates[0].source.path}" if question.named else "any plan here"
            unchecked.append(Unchecked(source.path, "unpaired", f"it does not follow {wanted}"))
        elif len(followed) > 1:
            ambiguous(source, [candidates[index] for index in followed])
        elif len(rivals := plans.sharing_a_uid(candidates[min(followed)])) > 1 and not question.named:
            ambiguous(source, rivals)
        else:
            ((index, parts),) = followed.items()
            used.add(plan := candidates[index])
            machine = delivering_machine(plan.summary.machine, [summary.machine])
            singles[plan, summary.kind, machine].append(Fraction((source,), parts, time_of(source.path, summary.label)))

    pairings = [
        Pairing(plan, kind, machine, each, all(plans.named_by(summaries[source]) for source in each.deliveries))
        for (plan, kind, machine), own in singles.items()
        for each in fractions_of(own)
    ]
    return pairings, unchecked + _unused_plans(summaries, plans, used)


def _summaries(sources: list[Source], journal: Journal) -> tuple[dict[Source, Summary], list[Unchecked]]:
    summaries, unchecked = {}, []
    for place, answer, _ in sorted(journal.answers("Reading", summarise, sources), key=lambda each: each[0]):
        if isinstance(answer, Failure):
            unchecked.append(Unchecked(sources[place].path, "refused", answer.reason))
        elif answer.kind == "other":
            unchecked.append(Unchecked(sources[place].path, "ignored", answer.why_other))
        else:
            summaries[sources[place]] = answer
    return summaries, unchecked


def _unused_plans(summaries: dict[Source, Summary], plans: Plans, used: set[KnownPlan]) -> list[Unchecked]:
    unchecked = []
    for source, summary in summaries.items():
        if summary.kind != "plan":
            continue
        if (plan := plans.by_content[summary.content]).source != source:
            unchecked.append(Unchecked(source.path, "ignored", "a copy of another plan"))
        elif plan not in used:
            unchecked.append(Unchecked(source.path, "undelivered", "no image or log here follows this plan"))
    return unchecked

"""Pairing a folder's images and logs with its plans. Where more than one plan would do, none is taken."""

from collections import defaultdict
from dataclasses import dataclass, replace

from leafwise.batch.candidates import KnownPlan, Plans
from leafwise.batch.following import Question, plans_followed
from leafwise.batch.fractions import Fraction, fractions_of
from leafwise.batch.journal import Failure, Journal
from leafwise.batch.sources import Source, Unchecked
from leafwise.batch.summaries import Summary, summarise
from leafwise.check.deliveries import delivering_machine
from leafwise.formats.labels import Label, time_of


@dataclass(frozen=True)
class Pairing:
    plan: Source
    summary: Summary  # of the plan
    kind: str  # image or log
    machine: str
    by_uid: bool  # or else by content
    other_patient: bool
    fraction: Fraction


def pair(sources: list[Source], journal: Journal) -> tuple[list[Pairing], list[Unchecked]]:
    summaries, unchecked = _summaries(sources, journal)
    plans = Plans({source: each for source, each in summaries.items() if each.kind == "plan"})
    questions: list[tuple[Question, list[KnownPlan]]] = []
    used: set[Source] = set()

    def ambiguous(source: Source, rivals: list[KnownPlan]) -> None:
        one_uid = set(rivals) <= set(plans.sharing_a_uid(rivals[0]))
        why = "different plans have one UID" if one_uid else "it fits several plans"
        used.update(each.source for each in rivals)
        unchecked.append(Unchecked(source.path, "ambiguous", f"{why}: {', '.join(str(p.source.path) for p in rivals)}"))

    for source, summary in summaries.items():
        if summary.kind == "plan":
            continue
        if len(named := plans.named_by(summary)) > 1:
            ambiguous(source, named)
        else:
            candidates = named or plans.possible_for(summary)
            questions.append((Question(source, tuple(each.source for each in candidates), bool(named)), candidates))

    # Deliveries that name different patients or plans are never one fraction, however alike the plans.
    singles: dict[tuple[Source, str, str, Label], list[Fraction]] = defaultdict(list)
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
            used.add(plan := candidates[index].file_for(summary.label))
            machine = delivering_machine(summaries[plan].machine, [summary.machine])
            single = Fraction((source,), parts, *time_of(source.path, summary.label))
            singles[plan, summary.kind, machine, replace(summary.label, stated_time=None)].append(single)

    pairings = []
    for (plan, kind, machine, label), own in singles.items():
        planned = summaries[plan].label
        by_uid = label.plan_uid == planned.plan_uid != ""
        other_patient = not by_uid and len({label.patient, planned.patient} - {""}) > 1
        pairings += [
            Pairing(plan, summaries[plan], kind, machine, by_uid, other_patient, each) for each in fractions_of(own)
        ]
    return pairings, unchecked + [each for plan in plans.by_content.values() for each in _unused_files(plan, used)]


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


def _unused_files(plan: KnownPlan, used: set[Source]) -> list[Unchecked]:
    unused = [Unchecked(each.path, "ignored", "a copy of another plan") for each in plan.files if each not in used]
    if len(unused) == len(plan.files):
        unused[0] = Unchecked(plan.source.path, "undelivered", "no image or log here follows this plan")
    return unused

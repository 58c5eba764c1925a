"""Which of a folder's plans a delivery could be of, from their summaries alone."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leafwise.batch.sources import Source
from leafwise.batch.summaries import Summary
from leafwise.formats.labels import Label
from leafwise.tolerances import mu_disagreement

_MAX_MEAN_EXCESS_MM = 1.0  # of a log's ranges over its beam's; a true pair has about 0.1


@dataclass(frozen=True, eq=False)
class KnownPlan:
    """One plan, however many files hold it and under whatever UIDs."""

    summary: Summary
    files: dict[Source, Label]

    @property
    def source(self) -> Source:
        return next(iter(self.files))

    @property
    def uids(self) -> set[str]:
        return {label.plan_uid for label in self.files.values()} - {""}

    def file_for(self, delivery: Label) -> Source:
        """The copy that the delivery names, or else one of its patient."""
        return max(
            self.files,
            key=lambda each: (
                self.files[each].plan_uid == delivery.plan_uid,
                self.files[each].patient == delivery.patient,
            ),
        )


class Plans:
    def __init__(self, summaries: dict[Source, Summary]) -> None:
        self.by_content: dict[str, KnownPlan] = {}
        for source, summary in summaries.items():
            self.by_content.setdefault(summary.content, KnownPlan(summary, {})).files[source] = summary.label
        self.by_uid: dict[str, list[KnownPlan]] = defaultdict(list)
        beams: dict[int, list[tuple[KnownPlan, list[float]]]] = defaultdict(list)
        for plan in self.by_content.values():
            for uid in plan.uids:
                self.by_uid[uid].append(plan)
            for range_mm in plan.summary.ranges_mm:
                beams[len(range_mm)].append((plan, range_mm))
        self._ranges_mm = {
            size: ([plan for plan, _ in own], np.reshape([each for _, each in own], (len(own), 2, -1, 2)))
            for size, own in beams.items()
        }

    def named_by(self, delivery: Summary) -> list[KnownPlan]:
        return self.by_uid.get(delivery.label.plan_uid, [])

    def sharing_a_uid(self, plan: KnownPlan) -> list[KnownPlan]:
        """Itself among them."""
        return list(dict.fromkeys([plan, *(other for uid in sorted(plan.uids) for other in self.by_uid[uid])]))

    def possible_for(self, delivery: Summary) -> list[KnownPlan]:
        """For a delivery that names none of them. Each thing that it states narrows the choice, if any plan agrees."""
        plans = self._enclosing(delivery.ranges_mm[0]) if delivery.kind == "log" else list(self.by_content.values())
        tests: list[Callable[[KnownPlan], object]] = [
            lambda plan: any(label.patient == delivery.label.patient != "" for label in plan.files.values()),
            lambda plan: delivery.machine and delivery.machine == plan.summary.machine,
            lambda plan: any(not mu_disagreement(mu, stated) for mu in plan.summary.mu for stated in delivery.mu),
        ]
        for test in tests:
            plans = list(filter(test, plans)) or plans
        return plans

    def _enclosing(self, range_mm: list[float]) -> list[KnownPlan]:
        """The plans with a beam within whose travel the logged leaves stay. Synchronising with each would be slow."""
        if len(range_mm) not in self._ranges_mm:
            return []
        (plans, planned_mm), logged_mm = self._ranges_mm[len(range_mm)], np.reshape(range_mm, (2, -1, 2))
        excess_mm = np.abs(logged_mm - logged_mm.clip(planned_mm[:, :1], planned_mm[:, 1:])).mean(axis=(1, 3))
        in_use = np.asarray((planned_mm[..., 0] > planned_mm[..., 1]).any(axis=1))
        near = (excess_mm * in_use).sum(axis=1) <= _MAX_MEAN_EXCESS_MM * in_use.sum(axis=1)
        return list(dict.fromkeys(plans[place] for place in np.flatnonzero(near)))

"""Gathering a plan's deliveries into fractions, in each of which a beam is delivered once."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from leafwise.batch.following import Part
from leafwise.batch.sources import Source
from leafwise.check.logs import METERSET_TOLERANCE

MAX_FRACTION_HOURS = 4


@dataclass(frozen=True)
class Fraction:
    deliveries: tuple[Source, ...]
    parts: tuple[Part, ...]
    time: datetime  # of the first delivery
    time_stated: bool = True  # or else it is the file's own

    @property
    def place(self) -> tuple[datetime, Path]:
        """In a list of checks."""
        return self.time, self.deliveries[0].path


def fractions_of(singles: Iterable[Fraction]) -> list[Fraction]:
    """Files of one folder are joined first, since copying may have given them all one time."""
    by_folder = defaultdict(list)
    for single in singles:
        by_folder[single.deliveries[0].path.parent].append(single)
    return _joined([fraction for own in by_folder.values() for fraction in _joined(own)])


def _joined(pieces: list[Fraction]) -> list[Fraction]:
    """In order of time, each piece joins the latest fraction that has room for it."""
    by_parts: dict[tuple[Part, ...], list[Fraction]] = {}
    for piece in sorted(pieces, key=_order):
        since = piece.time - timedelta(hours=MAX_FRACTION_HOURS)
        recent = (own[-1] for own in by_parts.values() if own and own[-1].time >= since)
        if host := max((each for each in recent if _fit(each.parts + piece.parts)), key=_order, default=None):
            by_parts[host.parts].pop()
            piece = Fraction(host.deliveries + piece.deliveries, host.parts + piece.parts, host.time, host.time_stated)
        by_parts.setdefault(piece.parts, []).append(piece)
    return sorted((each for own in by_parts.values() for each in own), key=_order)


def _order(fraction: Fraction) -> tuple[datetime, str]:
    return fraction.time, str(fraction.deliveries[0].path)


def _fit(parts: tuple[Part, ...]) -> bool:
    """Whether each can have a beam on which it overlaps no other."""
    taken: dict[int, list[Part]] = defaultdict(list)
    for part in parts:
        free = [beam for beam in part.beams if not any(_overlap(part, other) for other in taken[beam])]
        if not free:
            return False
        taken[free[0]].append(part)
    return True


def _overlap(one: Part, other: Part) -> bool:
    return round(min(one.end, other.end) - max(one.start, other.start), 2) > METERSET_TOLERANCE

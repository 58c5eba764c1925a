"""From offsets to each leaf's status, and from those to the verdict."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from leafwise.types import Array

DEFAULT_TOLERANCE_MM = 1.0
MAX_TOLERANCE_MM = 5.0
STANDS_OUT_MM, STANDS_OUT_SIGMAS = 0.3, 4.0  # from its bank

Verdict = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class LeafResult:
    leaf: int
    bank: str
    status: str  # unseen, out, ok or doubtful
    layer: str | None = None  # only where there are two
    offset_mm: float | None = None
    sigma_mm: float | None = None
    from_bank_mm: float | None = None  # the offset less its bank's
    stands_out: bool = False
    confidence: float | None = None
    # Read from the delivery's own positions, each from the leaf's worst beam.
    mean_mm: float | None = None
    rms_mm: float | None = None
    p95_mm: float | None = None
    peak_mm: float | None = None
    note: str = ""

    @property
    def name(self) -> str:
        return f"{self.layer or ''} {self.leaf} {self.bank}".strip()


@dataclass(frozen=True)
class PairResult:
    leaf: int
    layer: str | None
    gap_mm: float  # A + B: positive when wider
    gap_sigma_mm: float
    shift_mm: float  # (A - B) / 2: positive towards bank A
    shift_sigma_mm: float


@dataclass(frozen=True)
class BankResult:
    bank: str
    layer: str | None
    offset_mm: float  # the median of its leaves
    sigma_mm: float


@dataclass(frozen=True)
class CheckResult:
    verdict: Verdict
    reasons: list[str]
    not_checked: list[str]  # what the evidence cannot show
    basis: str  # what the result rests on: simulated, predicted, logged or measured
    beams: list[int]
    tolerance_mm: float
    method: str
    leaves: list[LeafResult]
    pairs: list[PairResult]
    banks: list[BankResult]

    @property
    def standing_out(self) -> list[LeafResult]:
        """The leaves that stand out, the furthest from its bank first."""
        return sorted((leaf for leaf in self.leaves if leaf.stands_out), key=lambda leaf: -abs(leaf.from_bank_mm or 0))


def leaf_status(offset_mm: Array, sigma_mm: Array, sure: Array, tolerance_mm: float) -> Array:
    """The status of exposed leaves. One with no offset (NaN), or whose method is unsure, is never ok."""
    size_mm = np.abs(offset_mm)
    return np.select(
        [size_mm > tolerance_mm, sure & (size_mm + 2 * sigma_mm <= tolerance_mm)], ["out", "ok"], "doubtful"
    )


def judge(
    leaves: list[LeafResult], disagreements: list[str], gaps: list[str], open_field: bool = False
) -> tuple[Verdict, list[str]]:
    """The verdict and its reasons. `disagreements` with the plan fail it; `gaps` in the evidence bar a pass.

    An open field is not meant to show any leaf, and may pass without.
    """
    counts = Counter(leaf.status for leaf in leaves)
    failures = [*_counted(counts["out"], "out"), *disagreements]
    doubts = [*_counted(counts["doubtful"], "doubtful"), *gaps]
    if counts["unseen"] == len(leaves) and not open_field:
        doubts.append("no leaf is exposed")
    return "fail" if failures else "inconclusive" if doubts else "pass", failures + doubts


def _counted(count: int, status: str) -> list[str]:
    return [f"{count} {'leaf is' if count == 1 else 'leaves are'} {status}"] if count else []

"""Each leaf's error over time, where a delivery records its positions. A mean alone would hide a stall."""

from dataclasses import dataclass

import numpy as np

from leafwise.exposure import MIN_VISIBLE_WIDTH_MM, moments, track_at
from leafwise.types import Array, Beam

LIMITS_MM = {"rms_mm": 1.5, "p95_mm": 2.5, "peak_mm": 5.0}  # a wider tolerance raises any that is below it
_SHUT_MM = 0.02
_INSTANT = 1e-9  # of the meterset


@dataclass(frozen=True, eq=False)
class PositionErrors:
    """Each field is (pairs, 2), weighted by MU, and taken from the leaf's worst beam."""

    mean_mm: Array  # positive when retracted
    rms_mm: Array
    p95_mm: Array
    peak_mm: Array
    peak_in_field_mm: Array  # counting only what the jaws let through

    def past_limits(self, tolerance_mm: float) -> dict[str, Array]:
        """For each figure, which leaves exceed its limit."""
        limits_mm = {"mean_mm": 0.0, **LIMITS_MM}
        return {name: np.abs(getattr(self, name)) > max(limit_mm, tolerance_mm) for name, limit_mm in limits_mm.items()}


def common_moments(planned: Beam, delivered: Beam) -> tuple[Array, Array]:
    """Beam-on meterset fractions and their shares. Segments' ends, where errors peak, are added with no share."""
    points = np.unique(np.r_[planned.fraction, delivered.fraction].round(7))
    fractions, shares = moments(points)
    # A fraction written with fewer digits shifts a step; at the end of a step that would look like an error.
    lasting = np.diff(points) > 1e-4
    ends = np.r_[points[:-1][lasting] + 1e-7 + _INSTANT, points[1:][lasting] - 1e-7 - _INSTANT]
    keep = lasting[np.searchsorted(points, fractions) - 1] | (lasting.mean() < 0.5)
    return np.r_[fractions[keep], ends], np.r_[shares[keep], np.zeros(len(ends))]


def position_errors(beams: list[tuple[Beam, Beam]]) -> PositionErrors:
    """From pairs of a planned and a delivered beam."""
    by_beam = np.array([_beam_errors(*pair) for pair in beams]).round(3)
    worst = np.take_along_axis(by_beam, np.abs(by_beam).argmax(axis=0)[None], axis=0)[0]
    return PositionErrors(*(worst + 0.0))


def _beam_errors(planned: Beam, delivered: Beam) -> list[Array]:
    fractions, shares = common_moments(planned, delivered)
    wanted_mm, tips_mm = (
        np.stack([track_at(beam, bank, fractions) for bank in (beam.bank_a_mm, beam.bank_b_mm)], axis=-1)
        for beam in (planned, delivered)
    )
    errors_mm = (tips_mm - wanted_mm) * [1, -1]
    # In a shut pair, a leaf that has given way was pushed by its partner, whose error is no smaller.
    pushed = (tips_mm[..., :1] - tips_mm[..., 1:] < _SHUT_MM) & (errors_mm > 0) & (errors_mm[..., ::-1] < 0)
    errors_mm[pushed] = 0
    weights = shares[:, None, None] * ~pushed + 1e-15
    along_mm, across_mm = (
        track_at(delivered, jaws, fractions) for jaws in (delivered.jaws_along_mm, delivered.jaws_across_mm)
    )
    low_mm, high_mm = planned.mlc.pair_edges_mm.T
    lit = np.minimum(high_mm, across_mm[:, 1:]) - np.maximum(low_mm, across_mm[:, :1]) >= MIN_VISIBLE_WIDTH_MM
    jaws_mm = along_mm.T[..., None, None]
    return [
        np.average(errors_mm, axis=0, weights=weights),
        np.sqrt(np.average(errors_mm**2, axis=0, weights=weights)),
        np.quantile(np.abs(errors_mm), 0.95, axis=0, weights=weights, method="inverted_cdf"),
        np.abs(errors_mm).max(axis=0),
        (np.abs(tips_mm.clip(*jaws_mm) - wanted_mm.clip(*jaws_mm)) * lit[..., None]).max(axis=0),
    ]

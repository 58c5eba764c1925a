"""Placing each sample of a log on its plan's control points, by the log's own axes."""

from dataclasses import dataclass

import numpy as np

from leafwise.exposure import track_at_place
from leafwise.frames import angle_between_deg
from leafwise.mlcs import KNOWN_MLCS
from leafwise.prediction.motion import tips_mm
from leafwise.types import Array, Beam, Delivery

MAX_RESIDUAL_MM = 0.3
_INWARD = np.array([1, -1])
LEAF_END_RANGE = (5e-5, 1e-4)  # per mm; narrow, so that the term cannot make another plan fit


@dataclass(frozen=True, eq=False)
class Synchronised:
    beam: Beam
    delivery: Delivery
    place: Array  # each sample's fractional control point
    actual_mm: Array  # (samples, pairs, 2) as a plan would state them
    residual_mm: float  # mean distance of the log's expected positions from the plan's, over leaves in use

    @property
    def shares(self) -> Array:
        """Of the beam's meterset, delivered since the sample before."""
        fraction, on = self.planned(self.beam.fraction), self.delivery.beam_on
        return np.diff(fraction, prepend=fraction[0]).clip(0) * (on | np.r_[False, on[:-1]])

    @property
    def span(self) -> Array:
        """The shares of the beam's meterset at which the log starts and ends."""
        return track_at_place(self.beam.fraction, self.place[[0, -1]])

    def planned(self, track: Array) -> Array:
        """A track of the beam at each sample."""
        return track_at_place(track, self.place)


def best_match(delivery: Delivery, beams: list[Beam]) -> Synchronised | None:
    return next(iter(best_matches(delivery, beams)), None)


def best_matches(delivery: Delivery, beams: list[Beam]) -> list[Synchronised]:
    """By the leaves that the linac expected, then by the other axes. There are several only if beams are twins."""
    found = [each for beam in beams if (each := synchronise(delivery, beam))]
    found = [each for each in found if each.residual_mm <= MAX_RESIDUAL_MM and each.shares.sum() > 0]
    found = [each for each in found if each.residual_mm <= min(other.residual_mm for other in found) + 0.001]
    counts = list(map(differing_axes, found))
    return [each for each, count in zip(found, counts, strict=True) if count == min(counts)]


def differing_axes(found: Synchronised) -> int:
    """How many of the other axes plainly differ from the beam's."""
    beam, delivery = found.beam, found.delivery
    angles = [
        (delivery.gantry_deg, found.planned(beam.gantry_path_deg)),
        (delivery.collimator_deg, beam.collimator_deg[0]),
    ]
    angles += [] if delivery.couch_deg is None else [(delivery.couch_deg, beam.couch_deg[0])]
    misses = [angle_between_deg(*pair).mean() for pair in angles]
    misses += [
        np.abs(getattr(delivery, name) - found.planned(getattr(beam, name))).mean()
        for name in ("jaws_along_mm", "jaws_across_mm")
    ]
    misses += [] if delivery.mu is None else [abs(np.ptp(delivery.mu) - beam.weight_mu)]
    return sum(miss > 1 for miss in misses)


def synchronise(delivery: Delivery, beam: Beam) -> Synchronised | None:
    """None if the log cannot be of this beam at all."""
    if delivery.mlc not in (None, beam.mlc) and beam.mlc in KNOWN_MLCS.values():
        return None  # a test pattern has the same positions on a Millennium and an HD120
    if delivery.actual_mm.shape[1] != beam.mlc.pair_count or (place := _place(delivery, beam)) is None:
        return None
    tracks_mm, on = tips_mm(beam), delivery.beam_on
    planned_mm, expected_mm = track_at_place(tracks_mm, place[on]), delivery.expected_mm[on]
    actual_mm = delivery.actual_mm
    if not delivery.leaf_ends_corrected:
        squares_mm2 = expected_mm**2
        k = np.vdot(_INWARD * (expected_mm - planned_mm), squares_mm2) / (np.vdot(squares_mm2, squares_mm2) + 1e-9)
        expected_mm, actual_mm = (shadows_mm(each, np.clip(k, *LEAF_END_RANGE)) for each in (expected_mm, actual_mm))
    in_use = (tracks_mm[..., 0] - tracks_mm[..., 1]).max(axis=0) > 0
    misses_mm = np.abs(expected_mm - planned_mm).mean(axis=0)[in_use if in_use.any() else ~in_use]
    return Synchronised(beam, delivery, place, actual_mm, float(misses_mm.mean()))


def shadows_mm(leaves_mm: Array, k_per_mm: float) -> Array:
    """A rounded end's shadow falls short of the leaf by k u², with k a constant of the linac."""
    return leaves_mm - _INWARD * k_per_mm * leaves_mm**2


def _place(delivery: Delivery, beam: Beam) -> Array | None:
    points, path_deg = np.arange(len(beam.fraction)), beam.gantry_path_deg
    if delivery.control_point is not None:
        if (
            len(points) == 2
            and delivery.mu is not None
            and beam.mu
            and np.median(delivery.control_point[delivery.beam_on]) == 0
        ):
            return np.maximum.accumulate(delivery.mu / beam.mu).clip(
                0, 1
            )  # a static field's axis moves only at its end
        return (
            np.maximum.accumulate(delivery.control_point).clip(0, points[-1])
            if delivery.control_point.max() < points[-1] + 0.5
            else None
        )
    turns = np.sign(np.diff(path_deg))
    if turns[0] and (turns == turns[0]).all():
        # In an arc a Clinac's leaves follow the gantry, not the dose.
        logged_deg = np.unwrap(delivery.gantry_deg, period=360)
        logged_deg += 360 * np.round((path_deg.mean() - logged_deg.mean()) / 360)
        return np.maximum.accumulate(np.interp(turns[0] * logged_deg, turns[0] * path_deg, points))
    if delivery.dose_fraction is None or delivery.segment is None:
        return None
    # The dose alone cannot say which side of a step-and-shoot move a sample is on.
    segment = delivery.segment.clip(0, points[-2])
    start, end = beam.fraction[segment], beam.fraction[segment + 1]
    return np.maximum.accumulate(segment + ((delivery.dose_fraction - start) / (end - start + 1e-12)).clip(0, 1))

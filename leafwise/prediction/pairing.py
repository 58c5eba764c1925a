"""Pairing logs and delivered plans with planned beams by content, and reading off the error at each control point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import savgol_filter

from leafwise.exposure import track_at_place
from leafwise.offsets import with_errors
from leafwise.prediction.motion import PAPER_INTERVAL_S, Pace, tips_mm, velocity_mm_per_s
from leafwise.prediction.synchronisation import Synchronised, best_match
from leafwise.types import Array, Beam, Delivery, Plan

_SMOOTHED_SAMPLES = 9  # about one segment


@dataclass(frozen=True, eq=False)
class PairedBeam:
    plan: Plan
    beam: Beam
    error_mm: Array  # (points, pairs, 2) delivered minus planned, along X; NaN where not delivered
    times_s: Array | None  # of each segment, where a log tells
    residual_mm: float  # of the synchronisation
    constant_error_mm: Array | None  # the error if control points were 0.424 s apart, as the paper assumes
    simulated: bool = False
    site: str = ""

    @property
    def coverage(self) -> float:
        """The share of the beam's leaf positions that were delivered."""
        return float(np.isfinite(self.error_mm).mean())

    def with_constant_time(self) -> "PairedBeam":
        return self if self.constant_error_mm is None else replace(self, error_mm=self.constant_error_mm, times_s=None)


def pair_delivery(delivery: Delivery, plans: Sequence[Plan]) -> PairedBeam | None:
    plan_of = {beam: plan for plan in plans for beam in plan.beams}
    if (found := best_match(delivery, list(plan_of))) is None:
        return None
    beam, arrivals = found.beam, _arrivals(found)
    constant = np.flatnonzero(delivery.beam_on)[0] + np.arange(len(arrivals)) * PAPER_INTERVAL_S / delivery.interval_s
    errors_mm = []
    for samples in (arrivals, np.where(np.isnan(arrivals) | (constant > len(found.place) - 1), np.nan, constant)):
        delivered_mm = track_at_place(found.actual_mm, np.nan_to_num(samples))
        errors_mm.append(np.where(np.isnan(samples)[:, None, None], np.nan, delivered_mm - tips_mm(beam)))
    return PairedBeam(
        plan_of[beam], beam, errors_mm[0], np.diff(arrivals) * delivery.interval_s, found.residual_mm, errors_mm[1]
    )


def logged_plan(plan: Plan, deliveries: list[Delivery]) -> tuple[Plan, list[int]]:
    """The plan with its leaves where the logs have them at each control point, and the beams that were logged."""
    errors_mm: dict[Beam, Array] = {}
    for place, delivery in enumerate(deliveries):
        if any(map(delivery.is_copy_of, deliveries[:place])):
            continue
        if each := pair_delivery(delivery, [plan.with_beams(sorted(plan.beams, key=errors_mm.__contains__))]):
            errors_mm[each.beam] = np.where(np.isnan(each.error_mm), errors_mm.get(each.beam, np.nan), each.error_mm)
    beams = [with_errors(beam, errors_mm[beam]) if beam in errors_mm else beam for beam in plan.beams]
    return plan.with_beams(beams), sorted(beam.number for beam in errors_mm)


def pair_plans(planned: Plan, delivered: Plan) -> list[PairedBeam]:
    """Empty unless `delivered` is `planned` with leaves that trail it, which also tells which of the two is which."""
    others = {beam.number: beam for beam in delivered.beams if delivered.mlc == planned.mlc}
    paired = []
    for beam in planned.beams:
        other = others.get(beam.number)
        if (
            other is None
            or other.fraction.shape != beam.fraction.shape
            or np.abs(other.fraction - beam.fraction).max() > 0.01
        ):
            continue
        error_mm, velocity = tips_mm(other) - tips_mm(beam), velocity_mm_per_s(beam, Pace().times_s(beam))
        if np.abs(error_mm).mean() < 3 and np.sum(error_mm * velocity) < -0.5 * np.linalg.norm(
            error_mm
        ) * np.linalg.norm(velocity):
            paired.append(PairedBeam(planned, beam, error_mm, None, 0.0, None, delivered.simulated))
    return paired


def _arrivals(found: Synchronised) -> Array:
    """The fractional sample at which the linac reached each control point; NaN if it did not."""
    place = found.place
    if found.delivery.control_point is None and np.ptp(found.beam.gantry_path_deg) and len(place) > _SMOOTHED_SAMPLES:
        # A DynaLog rounds the gantry angle to 0.1°, which is nearly half a sample's travel.
        place = np.maximum.accumulate(savgol_filter(place, _SMOOTHED_SAMPLES, 2))
    points = np.arange(len(found.beam.fraction))
    after = np.searchsorted(place, points).clip(1, len(place) - 1)
    arrivals = after - ((place[after] - points) / (place[after] - place[after - 1] + 1e-12)).clip(0, 1)
    return np.where((place[0] - 0.05 <= points) & (points <= place[-1] + 1e-3), arrivals, np.nan)

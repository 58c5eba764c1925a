"""A linac's logs as evidence: which beams they delivered, how much of each, and how."""

from dataclasses import replace
from typing import Any

import numpy as np

from leafwise.check.evidence import Evidence, select_beams, unchecked_beams
from leafwise.check.recorded import recorded_evidence
from leafwise.errors import Refusal
from leafwise.prediction.motion import Pace
from leafwise.prediction.synchronisation import Synchronised, best_match
from leafwise.tolerances import mu_disagreement
from leafwise.types import Beam, Log, Plan

METERSET_TOLERANCE = 0.01  # a whole DynaLog stops up to 0.3% short of the arc's end
MAX_IDLE_S = 1.0
_DOSE_FLOOR_MU = 0.3  # about one sample's worth


def log_evidence(plan: Plan, logs: list[Log], beam_numbers: list[int]) -> Evidence:
    """For the beams asked for, or all if none is. An interrupted beam may span several logs."""
    asked = select_beams(plan, beam_numbers)
    parts: dict[Beam, list[Synchronised]] = {}
    for log in logs:
        if not log.deliveries:
            raise Refusal(f"{log.source}: it records no treatment beam")
        for delivery in log.deliveries:
            if any(delivery.is_copy_of(each.delivery) for own in parts.values() for each in own):
                continue  # a copy, or a DynaLog's other half, must not stand in for a twin beam
            found = best_match(delivery, sorted(plan.beams, key=lambda beam: (beam not in asked.beams, beam in parts)))
            if found is None:
                raise Refusal(f"{log.source}: it follows none of the plan's beams; is it a log of another plan?")
            parts.setdefault(found.beam, []).append(found)
    pairs, delivered, disagreements, gaps = [], [], [], []
    for beam in (each for each in asked.beams if each in parts):
        own = sorted(parts[beam], key=lambda part: part.place[0])
        spans = np.array([part.span for part in own])
        if (spans[:-1, 1] - spans[1:, 0] > METERSET_TOLERANCE).any():
            raise Refusal(f"two of the logs deliver the same part of beam {beam.number}; check them one at a time")
        covered = np.ptp(spans, axis=1).sum()
        recorded = covered - (spans[:-1, 1] - spans[1:, 0]).clip(0).sum() - sum(map(_skipped, own))
        if (idle_s := sum(map(_idle_s, own))) > MAX_IDLE_S:
            gaps.append(f"beam {beam.number}: the beam was on {idle_s:.0f} s longer than its MU explain")
        if recorded < 1 - METERSET_TOLERANCE:
            gaps.append(f"beam {beam.number}: the logs cover only {recorded:.0%} of it")
        if beam.mu is None:
            gaps.append(f"beam {beam.number}: MU not given, so not checked")
        disagreements += [f"beam {beam.number}: {each}" for each in _dose_disagreements(own, covered)]
        pairs.append(_as_beams(own, covered))
        delivered.append(replace(pairs[-1][1], mu=_delivered_mu(own)))
    if not pairs:
        raise Refusal(f"the logs are of beam {', '.join(str(beam.number) for beam in parts)}, which was not asked for")
    basis = "simulated" if any(log.simulated for log in logs) else "logged"
    unchecked = unchecked_beams(asked, [beam.number for beam in parts])
    without_mu = any(part.delivery.mu is None for own in parts.values() for part in own)
    return replace(
        recorded_evidence(pairs, basis, disagreements, gaps),
        delivered=delivered,
        unchecked=unchecked,
        not_checked=(*["mu"] * without_mu, "output", "energy"),
    )


def _delivered_mu(parts: list[Synchronised]) -> float | None:
    """As recorded; or else the plan's, less what the logs lack or passed with the beam off."""
    if all(part.delivery.mu is not None for part in parts):
        return sum(float(np.ptp(np.asarray(part.delivery.mu))) for part in parts)
    share, mu = float(sum(part.shares.sum() for part in parts)), parts[0].beam.mu
    return mu * share if mu and share < 1 - METERSET_TOLERANCE else mu


def _skipped(part: Synchronised) -> float:
    """The share of the meterset passed in jumps too large for one sample, as where a DynaLog has lost rows."""
    if part.delivery.mu is not None or not part.beam.mu:
        return 0.0
    most_mu = 4 * (part.beam.dose_rate_mu_per_min or 2400) / 60 * part.delivery.interval_s
    return float(part.shares[part.shares * part.beam.mu > most_mu].sum())


def _idle_s(part: Synchronised) -> float:
    """Beam-on time well past what each segment needs, in a log that does not record the dose."""
    if part.delivery.mu is not None or part.delivery.dose_fraction is not None:
        return 0.0
    needed_s = Pace().times_s(part.beam)
    segments = part.place[part.delivery.beam_on].astype(int).clip(max=len(needed_s) - 1)
    on_s = np.bincount(segments, minlength=len(needed_s)) * part.delivery.interval_s
    return float((on_s - 1.5 * needed_s - 0.3).clip(0).sum())


def _dose_disagreements(parts: list[Synchronised], covered: float) -> list[str]:
    beam, found = parts[0].beam, []
    if beam.mu and all(part.delivery.mu is not None for part in parts):
        found += mu_disagreement(beam.mu, _delivered_mu(parts))
    if (dark := covered - sum(part.shares.sum() for part in parts)) > METERSET_TOLERANCE:
        found.append(f"the beam was off while {dark:.0%} of it went by")
    for part in parts:
        dose = part.delivery.dose_fraction if part.delivery.mu is None or not beam.mu else part.delivery.mu / beam.mu
        lag = 0.0 if dose is None else np.ptp(dose - part.planned(beam.fraction))
        if lag > max(METERSET_TOLERANCE, _DOSE_FLOOR_MU / (beam.mu or 100)):
            found.append(f"the dose was up to {lag:.0%} of the meterset out of step with the plan")
    return found


def _as_beams(parts: list[Synchronised], covered: float) -> tuple[Beam, Beam]:
    """The plan and the delivery, each with a control point at every sample."""
    # A sample with the beam on always counts for a little, so that its errors reach the peak.
    beam, dose = (
        parts[0].beam,
        np.cumsum(np.concatenate([part.shares + 2e-6 * part.delivery.beam_on for part in parts])),
    )
    tracks = beam.arrays() | {"gantry_deg": beam.gantry_path_deg}
    tracks |= {name: np.unwrap(tracks[name], period=360) for name in ("collimator_deg", "couch_deg")}
    at_samples: dict[str, Any] = {
        name: np.concatenate([part.planned(track) for part in parts]) for name, track in tracks.items()
    }
    planned = replace(
        beam, mu=beam.mu and beam.mu * covered, long_turns=(), **at_samples | {"fraction": dose / dose[-1]}
    )
    logged: dict[str, Any] = {
        name: np.concatenate([getattr(part.delivery, name) for part in parts])
        for name in ("jaws_along_mm", "jaws_across_mm", "gantry_deg", "collimator_deg", "couch_deg")
        if all(getattr(part.delivery, name) is not None for part in parts)
    }
    tips_mm = np.concatenate([part.actual_mm for part in parts])
    return planned, replace(planned, bank_a_mm=tips_mm[..., 0], bank_b_mm=tips_mm[..., 1], **logged)

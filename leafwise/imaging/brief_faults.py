"""Faults that come and go: what each pair's row of the image holds that no constant offset explains.

A row's residual is matched against the patterns that one leaf would leave if it were off for a stretch of the beam.
"""

from dataclasses import dataclass

import numpy as np

from leafwise.exposure import track_at
from leafwise.imaging import blur
from leafwise.imaging.apertures import COLUMN_MM
from leafwise.imaging.fitted import ImageFit
from leafwise.imaging.model import Trial
from leafwise.types import Array

_SIZES_MM = np.outer([1, -1], [2, 3, 4.2, 5.8, 8, 12, 20]).ravel()
_SLICES, _MOMENTS_PER_SLICE = 40, 12  # of equal MU
_LONGEST_SLICES = 24  # a longer fault is a constant offset, and a shorter fault of the other sign
_ROWS_TESTED = 8  # those with the largest residuals
_SIGMAS = 7.0
_LEAST_AREA_MM = 0.11  # size times share of the MU; sound leaves leave marks of up to 0.035
_LEAST_EXPLAINED = 0.35  # of the row's residual


@dataclass(frozen=True)
class BriefFault:
    """The best explanation of a row. Others may fit nearly as well, so leaf, size and time are approximate."""

    pair: int
    bank: int
    size_mm: float  # positive when retracted
    start: float  # shares of the beam's MU
    end: float
    sigmas: float


def find_brief_faults(fit: ImageFit, trial: Trial) -> list[BriefFault]:
    """Return the faults found, the clearest first. `trial` is the model at the fit's solution."""
    apertures = trial.apertures
    pairs = np.intersect1d(apertures.pairs, trial.model.stand_ins)
    in_pair = (apertures.pairs == pairs[:, None, None]).any(axis=-1).astype(np.float32)
    rows_by_blur = in_pair @ trial.model.spread(apertures.strips_mm)
    rows = np.tensordot(trial.shares * blur.CORE, rows_by_blur, 1)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    residuals = rows @ fit.residual_mu / fit.noise_mu
    energies, faults = np.sum(residuals**2, axis=1), []
    for place in np.argsort(-energies)[:_ROWS_TESTED]:
        if energies[place] > _SIGMAS**2:
            to_row = np.tensordot(trial.shares * (rows_by_blur[:, place] @ rows[place]), trial.model.column_blurs, 1)
            to_row *= fit.on_panel[rows[place].argmax()] / fit.noise_mu
            faults += _best_fault(trial, int(pairs[place]), residuals[place], to_row.astype(np.float32))
    # Blur carries a fault into the next rows.
    faults.sort(key=lambda each: -each.sigmas)
    return [each for place, each in enumerate(faults) if all(abs(each.pair - o.pair) > 1 for o in faults[:place])]


def _best_fault(trial: Trial, pair: int, residual: Array, to_row: Array) -> list[BriefFault]:
    """`to_row` takes a profile of the pair's fluence to its row of the image, in units of the noise."""
    tips_mm, limits_mm, weights_mu = _moments(trial, pair)

    def change(offsets_mm: Array) -> Array:
        """Return the change of the fluence in each slice of time, shape (offsets, slices, columns)."""
        moved_mm = tips_mm + offsets_mm[:, :, None] * [[1], [-1]]
        # A leaf stops where it meets its partner.
        moved_mm = np.stack([np.maximum(moved_mm[:, 0], tips_mm[1]), np.minimum(moved_mm[:, 1], tips_mm[0])], axis=1)
        profiles_mu = _openings(np.r_[tips_mm[None], moved_mm].clip(*limits_mm), weights_mu, trial.model.columns_mm)
        return profiles_mu[1:] - profiles_mu[0]

    offsets_mm = np.concatenate([np.outer(_SIZES_MM, bank) for bank in np.eye(2)])
    # What constant offsets can do has been fitted already, so it is taken out of both sides.
    constant = change(0.3 * np.eye(2)).sum(axis=1) @ to_row
    fitted = np.linalg.pinv(constant, rcond=1e-3) @ constant
    residual = residual - residual @ fitted
    changes_mu = np.pad(change(offsets_mm), ((0, 0), (1, 0), (0, 0)))
    so_far = np.cumsum(changes_mu @ to_row, axis=1, dtype=float)
    areas_mm = np.abs(changes_mu).sum(axis=2).cumsum(axis=1) * COLUMN_MM / trial.model.beam.weight_mu
    so_far -= so_far @ fitted
    overlaps, matches = so_far @ so_far.swapaxes(1, 2), so_far @ residual
    sizes = np.diagonal(overlaps, axis1=1, axis2=2)
    # By start and end: how much each fault lowers the row's sum of squares.
    gains = 2 * (matches[:, None] - matches[..., None]) - (sizes[:, None] + sizes[..., None] - 2 * overlaps)
    gains = np.tril(gains, _LONGEST_SLICES) * (areas_mm[:, None] - areas_mm[..., None] >= _LEAST_AREA_MM)
    index, start, end = np.unravel_index(gains.argmax(), gains.shape)
    if gains.max() < max(_SIGMAS**2, _LEAST_EXPLAINED * residual @ residual):
        return []
    bank, size = divmod(int(index), len(_SIZES_MM))
    return [BriefFault(pair, bank, float(_SIZES_MM[size]), start / _SLICES, end / _SLICES, float(gains.max() ** 0.5))]


def _moments(trial: Trial, pair: int) -> tuple[Array, Array, Array]:
    """Return at each moment the pair's tips (A, B), the stretch that the rest leaves open, and the MU on its row."""
    beam, count = trial.apertures.beam, _SLICES * _MOMENTS_PER_SLICE
    fractions = (np.arange(count) + 0.5) / count
    a_mm, b_mm, along_mm, across_mm = (
        track_at(beam, track, fractions)
        for track in (beam.bank_a_mm, beam.bank_b_mm, trial.model.beam.jaws_along_mm, beam.jaws_across_mm)
    )
    edges_mm = beam.mlc.pair_edges_mm[pair]
    others = [each for each in beam.mlc.pairs_at(edges_mm[:1] + 0.1)[0] if each not in (pair, -1)]
    low_mm = np.column_stack([along_mm[:, 0], b_mm[:, others]]).max(axis=1)
    high_mm = np.maximum(np.column_stack([along_mm[:, 1], a_mm[:, others]]).min(axis=1), low_mm)
    lit_mm = np.diff(across_mm.clip(*edges_mm))[:, 0]
    weights_mu = beam.weight_mu / count * lit_mm / max(lit_mm.max(), 1e-9)
    return np.array([a_mm[:, pair], b_mm[:, pair]]), np.array([low_mm, high_mm]), weights_mu


def _openings(tips_mm: Array, weights_mu: Array, columns_mm: Array) -> Array:
    """Return the MU between tips (cases, banks, moments) in each slice of time, shape (cases, slices, columns)."""
    size = len(columns_mm) + 1
    places = ((tips_mm - columns_mm[0]) / COLUMN_MM + 0.5).clip(0, size - 1.001)
    profile_of = np.arange(len(tips_mm))[:, None, None] * _SLICES + np.arange(len(weights_mu)) // _MOMENTS_PER_SLICE
    first, signed_mu = (profile_of * size + places.astype(int)).ravel(), weights_mu * [[-1], [1]]
    steps_mu = sum(
        np.bincount(first + side, (signed_mu * share).ravel(), len(tips_mm) * _SLICES * size)
        for side, share in enumerate((1 - places % 1, places % 1))
    )
    return np.reshape(steps_mu, (-1, _SLICES, size)).cumsum(axis=-1)[..., :-1].astype(np.float32)

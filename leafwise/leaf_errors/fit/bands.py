"""A beam's fluence per band under trial offsets, and how it changes with each leaf and jaw."""

from dataclasses import replace
from typing import Any

import numpy as np

from leafwise.fluence.model import band_fluence, lit_bands
from leafwise.offsets import offset_beam, without_leaves
from leafwise.types import Array, Beam


class BandFluence:
    """Profiles have shape (bands, columns) and are in MU; changes are per millimetre."""

    def __init__(
        self,
        beam: Beam,
        rows_mm: Array,
        edges_mm: Array,
        offsets_mm: Array,
        leaf_gap_mm: float,
        slack_mm: float,
        jaws_mm: Array,
    ) -> None:
        """The leaf gap is never fitted, so it cannot hide a bank. But it may really be up to `slack_mm`
        narrower: then pairs read a little narrow, and must not be taken to have shut on that account.
        """
        shut_gap_mm = leaf_gap_mm - slack_mm * (offsets_mm.sum(axis=1) + slack_mm + 1.5).clip(0, 1)
        self._edges_mm = edges_mm
        # Half a column each way: a difference over a whole column does not depend on an edge's place in it.
        self._nudge_mm = (edges_mm[1] - edges_mm[0]) / 2
        self._shut = beam.bank_a_mm - beam.bank_b_mm + offsets_mm.sum(axis=1) + leaf_gap_mm < shut_gap_mm
        self._beam = _with_jaws(
            offset_beam(beam, offsets_mm + (leaf_gap_mm - shut_gap_mm[:, None]) / 2, shut_gap_mm), jaws_mm
        )
        self.bands_mm, self.pairs = lit_bands(self._beam, rows_mm, self._nudge_mm)
        self._jaws_only = _jaws_only(self._beam, edges_mm)
        self.open_mu = self._profiles(self._beam)
        self.shielded_mu = self._profiles(self._jaws_only) - self.open_mu  # by the leaves alone

    def leaf_change(self, layer: int, side: int) -> Array:
        """Bands are independent, so retracting a whole bank gives each leaf's own change. A shut pair slides."""
        in_layer, slide = self._beam.mlc.layer_of_pair == layer, self._shut / 2
        own, partner = in_layer * (1 - slide), in_layer * slide
        return self._tip_change(*((own, partner), (-partner, -own))[side])

    def jaw_change(self, jaw: int, transmission: Array) -> Array:
        """For jaws 0 and 1 along the leaves, and 2 and 3 across them."""
        nudge_mm = self._nudge_mm * np.eye(4)[jaw]
        # A jaw across the leaves touches only the bands that it comes near.
        low_mm, high_mm = self.bands_mm.T
        track_mm = self._beam.jaws_across_mm[:, jaw % 2]
        near = (jaw < 2) | ((track_mm.min() - self._nudge_mm < high_mm) & (low_mm < track_mm.max() + self._nudge_mm))
        change = np.zeros(self.open_mu.shape)
        for beam, share in ((self._beam, 1 - transmission), (self._jaws_only, transmission)):
            further, back = (self._profiles(_with_jaws(beam, sign * nudge_mm), near) for sign in (1, -1))
            change[near] += share[near] * (further - back) / (2 * self._nudge_mm)
        return change

    def _tip_change(self, a_moves: Array, b_moves: Array) -> Array:
        a_mm, b_mm = self._beam.bank_a_mm, self._beam.bank_b_mm
        further, back = (
            self._profiles(
                replace(self._beam, bank_a_mm=a_mm + nudge_mm * a_moves, bank_b_mm=b_mm + nudge_mm * b_moves)
            )
            for nudge_mm in (self._nudge_mm, -self._nudge_mm)
        )
        return (further - back) / (2 * self._nudge_mm)

    def _profiles(self, beam: Beam, bands: Array | slice = slice(None)) -> Array:
        return band_fluence(beam, self.bands_mm[bands], self.pairs[bands], self._edges_mm)


def _with_jaws(beam: Beam, moves_mm: Array) -> Beam:
    return replace(
        beam, jaws_along_mm=beam.jaws_along_mm + moves_mm[:2], jaws_across_mm=beam.jaws_across_mm + moves_mm[2:]
    )


def _jaws_only(beam: Beam, edges_mm: Array) -> Beam:
    """Without its leaves, and without the control points between which the jaws stand still."""
    moves = np.diff(np.hstack([beam.jaws_along_mm, beam.jaws_across_mm]), axis=0).any(axis=1)
    kept = np.r_[True, moves] | np.r_[moves, True]
    tracks: dict[str, Any] = {name: values[kept] for name, values in beam.arrays().items()}
    return without_leaves(replace(beam, **tracks), edges_mm)

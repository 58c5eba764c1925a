"""The image that a beam should give, and how it changes with each leaf and each unknown.

The fluence is held as one profile per band of the MLC. Blurring a band across the leaves is
analytic, so a leaf's width is never rounded to pixels.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import convolve1d
from scipy.special import ndtr

from leafwise.fluence.model import lit_bands, row_shares
from leafwise.leaf_errors.fit.bands import BandFluence
from leafwise.leaf_errors.fit.constants import Constants
from leafwise.leaf_errors.fit.jacobian import Jacobian
from leafwise.leaf_errors.fit.unknowns import BACKGROUND_ORDERS, BLUR_WIDTHS_MM, CORE, JAW_PLAY_MM, unknowns_of
from leafwise.leaf_errors.fit.views import View
from leafwise.types import Array

_FINE_MM = 0.5  # the fluence's columns
_OVERHANG_MM = 6  # of the fluence past the view, which blur carries into it
_CONDENSED_RANK = 3
_LINE_MM = 0.2


@dataclass(frozen=True, eq=False)
class Linearised:
    """Images in MU, with the beam profile divided out. The Jacobian's parameters are the leaves, then the unknowns."""

    measured: Array
    modelled: Array
    stripes: Array  # fitted, but no explanation
    primary: Callable[[], Array]  # the part of `modelled` that came through the openings, under the blur's core
    jacobian: Jacobian


class ImageModel:
    def __init__(self, view: View, constants: Constants, output_per_mu: float, scale: str, images: int) -> None:
        self.view, self.constants, self.scale, self.output_per_mu = view, constants, scale, output_per_mu
        along_mm, across_mm = view.along_mm, view.across_mm
        self._edges_mm = np.arange(along_mm[0] - _OVERHANG_MM, along_mm[-1] + _OVERHANG_MM + _FINE_MM, _FINE_MM)
        self._rows_mm = np.arange(across_mm[0] - _OVERHANG_MM, across_mm[-1] + _OVERHANG_MM + 1) - 0.5
        bands_mm, pairs = lit_bands(view.beam, self._rows_mm, JAW_PLAY_MM)
        self._boundaries_mm = bands_mm[:-1][(pairs[:-1] != pairs[1:]).any(axis=1), 1]
        # Leaves of different widths are built differently, and transmit differently.
        self._leaf_widths_mm = np.diff(view.beam.mlc.pair_edges_mm)[:, 0]
        self._widths_mm = np.unique(self._leaf_widths_mm[pairs[:, 0]])
        self.unknowns = unknowns_of(view, constants, scale, images, len(self._boundaries_mm), self._widths_mm)

        x, y = np.meshgrid(along_mm / 100, across_mm / 100)
        self.profile_terms = np.array([np.hypot(np.hypot(x, y), 0.2) - 0.2, x**2 + y**2, x, y])
        orders = np.divmod(np.arange(BACKGROUND_ORDERS**2), BACKGROUND_ORDERS)
        self._backgrounds = [
            np.cos(np.outer(order, np.linspace(0, np.pi, size))) for order, size in zip(orders, x.shape, strict=True)
        ]

    def linearise(self, offsets_mm: Array, values: Array, with_slack: bool = False) -> Linearised:
        now = {name: values[places] for name, places in self.unknowns.places.items()}
        place = {name: offsets_mm.size + places for name, places in self.unknowns.places.items()}
        weights, (along_shift_mm, across_shift_mm) = now["blur_weights"], now["shift_mm"]
        edges_mm = self._edges_mm - along_shift_mm
        bands = BandFluence(
            self.view.beam,
            self._rows_mm,
            edges_mm,
            offsets_mm,
            self.constants.leaf_gap_mm,
            with_slack * self.constants.slack_mm,
            now["jaws_mm"],
        )
        of_width = (self._leaf_widths_mm[bands.pairs[:, 0]] == self._widths_mm[:, None])[..., None]
        transmission = np.tensordot(now["transmission"], of_width, 1)
        # The line between two leaves is one more thin band, lit wherever they are in the beam.
        lines_mm = self._boundaries_mm[:, None] + np.array([-0.5, 0.5]) * _LINE_MM
        lit_mu = row_shares(np.r_[lines_mm.ravel(), np.inf], bands.bands_mm)[::2] @ bands.shielded_mu / _LINE_MM
        spans_mm, count = np.vstack([bands.bands_mm, lines_mm]) + across_shift_mm, len(bands.pairs)
        fluence_mu = np.vstack(
            [bands.open_mu + transmission * bands.shielded_mu, now["interleaf_mm"][:, None] * lit_mu]
        )
        rows, columns = self._row_blurs(spans_mm), self._column_blurs(now["leaf_end_blur_mm2"][0])
        spread_mu = fluence_mu @ columns
        by_blur = rows.swapaxes(1, 2) @ spread_mu
        modelled = np.tensordot(weights, by_blur, 1)
        jacobian = Jacobian(offsets_mm.size + len(values))
        jacobian.add_images(place["blur_weights"], by_blur)

        # Derivatives need less precision than the model, and take most of the time.
        to_rows, to_columns = _condensed(weights, now["leaf_end_blur_mm2"][0])
        few_rows, few_columns = np.tensordot(to_rows, rows, 1), np.tensordot(to_columns, columns, 1)

        def render(profiles: Array) -> Array:
            lit, used = (np.flatnonzero(np.abs(profiles).max(axis=axis) > 1e-9) for axis in (1, 0))
            return np.tensordot(few_rows[:, lit], profiles[lit][:, used] @ few_columns[:, used], ((0, 1), (0, 1)))

        # A shift along is built from the leaves' own changes: any difference would pass for evidence between them.
        sliding = np.zeros(bands.open_mu.shape)
        for layer, side in np.ndindex(bands.pairs.shape[1], 2):
            change = (1 - transmission) * bands.leaf_change(layer, side)
            pairs, shares, profiles = _by_pair(change, bands.pairs[:, layer])
            patterns = np.concatenate(shares @ few_rows[:, :count]), np.concatenate(profiles @ few_columns)
            jacobian.add_products(np.tile(2 * pairs + side, len(few_rows)), *patterns)
            sliding += shares.T @ profiles * (1, -1)[side]
        jaw_changes = [bands.jaw_change(jaw, transmission) for jaw in range(4)]
        jacobian.add_images(place["jaws_mm"], [render(change) for change in jaw_changes])
        jacobian.add_images(place["transmission"], [render(bands.shielded_mu * each) for each in of_width])

        patterns = np.concatenate(few_rows[:, count:]), np.concatenate(lit_mu @ few_columns)
        jacobian.add_products(np.tile(place["interleaf_mm"], len(few_rows)), *patterns)

        along = render(sliding + jaw_changes[0] + jaw_changes[1])
        moved_rows = weights[:, None, None] * (self._row_blurs(spans_mm + 0.01) - rows) / 0.01
        across = np.tensordot(moved_rows, spread_mu, ((0, 1), (0, 1)))
        x_mm, y_mm = self.view.along_mm, self.view.across_mm[:, None]
        jacobian.add_images(place["shift_mm"], [along, across])
        jacobian.add_images(place["turn_and_zoom"], [x_mm * across - y_mm * along, x_mm * along, y_mm * across])
        # As in diffusion, more variance adds half the curvature.
        jacobian.add_images(place["leaf_end_blur_mm2"], [render(convolve1d(fluence_mu, [0.5, -1, 0.5]) / _FINE_MM**2)])

        field_rows = modelled.max(axis=1) / modelled.max()
        jacobian.add_products(place["stripes_mu"], field_rows[None], np.eye(len(x_mm)))
        jacobian.add_products(place["background_mu"], *self._backgrounds)
        modelled += (self._backgrounds[0].T * now["background_mu"]) @ self._backgrounds[1]
        jacobian.add_images(place["profile"], self.profile_terms * modelled)
        profile = np.exp(np.tensordot(now["profile"], self.profile_terms, 1))
        return Linearised(
            measured=self.view.signal(*now["turn_and_zoom"]) / (self.output_per_mu * profile),
            modelled=modelled,
            stripes=np.outer(field_rows, now["stripes_mu"]),
            primary=lambda: np.tensordot(
                weights[CORE], rows[CORE, :count].swapaxes(1, 2) @ (bands.open_mu @ columns[CORE]), 1
            ),
            jacobian=jacobian,
        )

    def _row_blurs(self, bands_mm: Array) -> Array:
        """How each band spreads over the view's rows, shape (blurs, bands, rows)."""
        edges_mm, of_band = np.unique(bands_mm, return_inverse=True)
        below = ndtr((edges_mm[:, None] - self.view.across_mm) / BLUR_WIDTHS_MM[:, None, None])
        return below[:, of_band[:, 1]] - below[:, of_band[:, 0]]

    def _column_blurs(self, extra_mm2: float) -> Array:
        """How each fluence column spreads over the view's columns, shape (blurs, fluence columns, columns)."""
        widths_mm = np.sqrt(BLUR_WIDTHS_MM**2 + extra_mm2)[:, None]
        count, stride = len(self._edges_mm) - 1, round(1 / _FINE_MM)
        distances_mm = _FINE_MM * (np.arange(-count, count) + 0.5) - _OVERHANG_MM
        kernels = _FINE_MM * _gaussian(distances_mm, widths_mm)
        return kernels[:, count + np.arange(count)[:, None] - stride * np.arange(len(self.view.along_mm))]


def _condensed(weights: Array, extra_mm2: float) -> tuple[Array, Array]:
    """Mixes of the row blurs and of the column blurs, in fewer pairs that give nearly the same kernel."""
    frequencies = np.geomspace(0.005, 3, 40)  # radians per mm; spaced so that wide tails count
    across, along = (np.exp(-0.5 * np.outer(frequencies**2, BLUR_WIDTHS_MM**2 + each)) for each in (0, extra_mm2))
    left, strengths, right = np.linalg.svd((across * weights) @ along.T)
    scale = strengths[:_CONDENSED_RANK, None]
    return (right[:_CONDENSED_RANK] @ along) * weights, (left.T[:_CONDENSED_RANK] @ across) * weights / scale


def _by_pair(change: Array, pair_of_band: Array) -> tuple[Array, Array, Array]:
    """The pairs that change, each as its bands' shares (pairs, bands) of one profile. Exact unless a jaw cuts it."""
    sizes = np.abs(change).sum(axis=1)
    pairs = np.unique(pair_of_band[sizes > 1e-9])
    shares = (pair_of_band == pairs[:, None]) * sizes
    return pairs, shares, shares @ change / np.sum(shares**2, axis=1, keepdims=True)


def _gaussian(distances_mm: Array, widths_mm: Array) -> Array:
    # Cut off, since arithmetic on the vanishing tail is slow.
    spread = distances_mm / widths_mm
    return np.exp(-0.5 * spread.clip(-8, 8) ** 2) / (np.sqrt(2 * np.pi) * widths_mm)

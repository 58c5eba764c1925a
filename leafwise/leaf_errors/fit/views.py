"""Preparing an image: upright, without banding, and resampled to 1 mm in its beam's collimator frame."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d, map_coordinates, spline_filter

from leafwise.errors import Refusal
from leafwise.fluence import ALONG_EDGES_MM, across_edges_mm, fluence
from leafwise.frames import collimator_axes, rotation
from leafwise.offsets import without_leaves
from leafwise.types import Array, Beam, Image

_MARGIN_MM = 20  # around the field: the largest offset, and some dark panel to show the scatter
_JAW_REACH_MM = 50  # a jaw this near the field is taken in, since its edge locates the panel
_DARK_BEYOND_MM = 25
_BAND_SCALE_MM = 15
_COARSE_MM = 4


@dataclass(frozen=True, eq=False)
class View:
    """An image of a beam. Rows ascend across the leaves and columns along them, as in a fluence."""

    beam: Beam
    image: Image  # its pixels are spline coefficients
    axes: Array  # see `collimator_axes`
    along_mm: Array  # pixel centres
    across_mm: Array
    on_panel: Array
    planned_mu: Array  # the beam's plain fluence on the same pixels
    inverted: bool
    stray_signal: float  # the most on the rest of the panel, above the dark level

    def signal(self, turn_rad: float = 0.0, along_zoom: float = 0.0, across_zoom: float = 0.0) -> Array:
        """In the image's unit, rising with dose, after undoing a small error of angle and of scale."""
        axes = np.diag([1 + along_zoom, 1 + across_zoom]) @ rotation(np.degrees(turn_rad)) @ self.axes
        places = _grid_places(self.image, axes, self.along_mm, self.across_mm)
        return map_coordinates(self.image.pixels, places, mode="nearest", prefilter=False)

    @property
    def panel_mm(self) -> Array:
        """The stretch of each pair's travel that is on the panel, shape (pairs, 2)."""
        centres_mm = self.beam.mlc.pair_edges_mm.mean(axis=1)
        seen = self.on_panel[np.searchsorted(self.across_mm, centres_mm).clip(0, len(self.across_mm) - 1)]
        seen = seen & ((self.across_mm[0] <= centres_mm) & (centres_mm <= self.across_mm[-1]))[:, None]
        ends = np.column_stack([seen.argmax(axis=1), -1 - seen[:, ::-1].argmax(axis=1)])
        return self.along_mm[ends] * seen.any(axis=1)[:, None]

    @property
    def share_off_panel(self) -> float:
        return float(self.planned_mu[~self.on_panel].sum() / self.planned_mu.sum())


def binned(image: Image, pitch_mm: float = 1.0) -> Image:
    """Averaged in whole blocks to at most this pitch."""
    factors = np.maximum(1.03 * pitch_mm // np.linalg.norm(image.steps_mm, axis=1), 1).astype(int)
    rows, columns = image.pixels.shape // factors
    blocks = image.pixels[: rows * factors[0], : columns * factors[1]].reshape(rows, factors[0], -1)
    return replace(
        image,
        pixels=blocks.mean(axis=1).reshape(rows, columns, -1).mean(axis=2).astype(float),
        first_pixel_mm=image.first_pixel_mm + (factors - 1) / 2 @ image.steps_mm,
        steps_mm=image.steps_mm * factors[:, None],
    )


def likeness(image: Image, beam: Beam) -> float:
    """Correlation with the beam's fluence, both so blurred that leaf errors hardly matter. Negative if inverted."""
    edges_mm = ALONG_EDGES_MM[::_COARSE_MM]
    centres_mm = edges_mm[1:] - _COARSE_MM / 2
    image = binned(image, _COARSE_MM)
    places = _grid_places(image, _axes(image, beam), centres_mm, centres_mm)
    signal, on_panel = map_coordinates(image.pixels, places, order=1, mode="nearest"), _on_panel(image, places)
    expected = _with_leakage(beam, edges_mm)
    near = on_panel & (gaussian_filter(expected, 3) > 0.02 * expected.max())
    if near.sum() < 10:
        return 0.0
    blurred = [gaussian_filter(each, 1.2)[near] for each in (signal, expected)]
    return float(np.corrcoef(blurred)[0, 1]) if all(np.ptp(each) > 0 for each in blurred) else 0.0


def make_view(image: Image, beam: Beam) -> View:
    image, axes, planned_mu = binned(image), _axes(image, beam), fluence([beam])
    if not planned_mu.any():
        raise Refusal(f"beam {beam.number} never opens, so its image shows no leaves")
    rows_mm, columns_mm = across_edges_mm(beam.mlc)[1:] - 0.5, ALONG_EDGES_MM[1:] - 0.5
    rows = _window(rows_mm, planned_mu.max(axis=1) > 0, beam.jaws_across_mm)
    columns = _window(columns_mm, planned_mu.max(axis=0) > 0, beam.jaws_along_mm)
    along_mm, across_mm, inverted = columns_mm[columns], rows_mm[rows], likeness(image, beam) < 0
    pixels = image.pixels.max() - image.pixels if inverted else image.pixels
    corners_mm = np.array([[x, y] for x in along_mm[[0, -1]] for y in across_mm[[0, -1]]]) @ axes
    image = replace(image, pixels=_debanded(replace(image, pixels=pixels), corners_mm))
    stray = _stray_signal(image, axes, along_mm, across_mm)
    image = replace(image, pixels=spline_filter(image.pixels))
    on_panel = _on_panel(image, _grid_places(image, axes, along_mm, across_mm))
    return View(beam, image, axes, along_mm, across_mm, on_panel, planned_mu[rows][:, columns], inverted, stray)


def _axes(image: Image, beam: Beam) -> Array:
    return collimator_axes(beam.mlc, beam.collimator_deg[0] if image.collimator_deg is None else image.collimator_deg)


def _with_leakage(beam: Beam, edges_mm: Array) -> Array:
    """In a picket fence, most of the signal comes through the leaves."""
    jaws_only = without_leaves(beam, edges_mm)
    return fluence([beam], edges_mm, edges_mm) + 0.015 * fluence([jaws_only], edges_mm, edges_mm)


def _window(centres_mm: Array, lit: Array, jaws_mm: Array) -> Array:
    low_mm, high_mm = centres_mm[lit][[0, -1]]
    near = [
        jaw_mm for jaw_mm in (jaws_mm.min(), jaws_mm.max()) if low_mm - _JAW_REACH_MM < jaw_mm < high_mm + _JAW_REACH_MM
    ]
    low_mm = min([low_mm - _MARGIN_MM, *(jaw_mm - _MARGIN_MM / 2 for jaw_mm in near)])
    high_mm = max([high_mm + _MARGIN_MM, *(jaw_mm + _MARGIN_MM / 2 for jaw_mm in near)])
    return (low_mm <= centres_mm) & (centres_mm <= high_mm)


def _places(image: Image, positions_mm: Array) -> Array:
    """Fractional (row, column) of gantry positions (..., 2)."""
    return (positions_mm - image.first_pixel_mm) @ np.linalg.inv(image.steps_mm)


def _grid_places(image: Image, axes: Array, along_mm: Array, across_mm: Array) -> Array:
    return np.moveaxis(_places(image, np.stack(np.meshgrid(along_mm, across_mm), axis=-1) @ axes), -1, 0)


def _on_panel(image: Image, places: Array) -> Array:
    return ((places >= 1) & (places <= np.reshape(image.pixels.shape, (2, 1, 1)) - 2)).all(axis=0)


def _stray_signal(image: Image, axes: Array, along_mm: Array, across_mm: Array) -> float:
    image = binned(image, 2.1)
    positions_mm = (np.moveaxis(np.indices(image.pixels.shape), 0, -1) @ image.steps_mm + image.first_pixel_mm) @ axes.T
    outside = ((positions_mm < [along_mm[0], across_mm[0]]) | (positions_mm > [along_mm[-1], across_mm[-1]])).any(
        axis=-1
    )
    smoothed = gaussian_filter(image.pixels, 0.7)[outside & _on_panel(image, np.indices(outside.shape))]
    return float(smoothed.max() - np.quantile(smoothed, 0.1)) if len(smoothed) else 0.0


def _debanded(image: Image, corners_mm: Array) -> Array:
    """Stripes run the whole way across a panel, so the dark lines beyond the field show them alone."""
    pixels, places = image.pixels, _places(image, corners_mm)
    pitches_mm = np.linalg.norm(image.steps_mm, axis=1)
    for axis in (0, 1):
        lines, clearance = np.arange(pixels.shape[axis]), (_DARK_BEYOND_MM - _MARGIN_MM) / pitches_mm[axis]
        dark = (lines < places[:, axis].min() - clearance) | (lines > places[:, axis].max() + clearance)
        if dark.sum() >= 10:
            stripes = np.median(image.pixels.compress(dark, axis), axis)
            stripes -= gaussian_filter1d(stripes, _BAND_SCALE_MM / pitches_mm[1 - axis], mode="nearest")
            pixels = pixels - np.expand_dims(stripes, axis)
    return pixels

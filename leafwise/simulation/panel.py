"""A portal imager and the machine's head, for simulated images.

It shares only the plain fluence with the fit. Its blur is no sum of Gaussians, and it is rendered
by convolution on a fine grid, so a fit that reads these images has not merely found its own model.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.signal import fftconvolve

from leafwise.fluence import fluence
from leafwise.fluence.model import row_shares
from leafwise.frames import collimator_axes
from leafwise.leaf_errors.fit.constants import NOMINAL_CU_PER_MU
from leafwise.offsets import offset_beam, without_leaves
from leafwise.types import Array, Beam, Image

_GRID_MM = 0.5
_EDGES_MM = np.arange(-200, 200 + _GRID_MM, _GRID_MM)
_KERNEL_REACH_MM = 100
_INTERLEAF_WIDTH_MM = 0.5


@dataclass(frozen=True)
class Panel:
    """The defaults are typical of 6 MV through an HD120."""

    output: float = 1.0
    blur_mm: float = 1.1  # sigma of the core
    blur_shape: float = 1.5  # the core falls as exp(-r ** shape): 2 is Gaussian, 1 exponential
    scatter_share: float = 0.15
    scatter_mm: float = 6.0  # the width of a tail that falls as the cube of distance
    transmission: float = 0.01
    interleaf_mm: float = 0.006  # each boundary leaks as an opening about this wide
    leaf_gap_mm: float = 0.9
    horns: float = 0.02  # the beam's rise at 100 mm from the axis
    banding_share: float = 0.002  # of the maximum, per band of 32 columns
    noise_share: float = 0.005  # of the maximum, per pixel
    shift_mm: tuple[float, float] = (0.0, 0.0)  # which the header does not report
    side_pixels: int = 1190
    pitch_mm: float = 0.336
    distance_mm: float = 1000.0

    def image_of(self, beam: Beam, rng: np.random.Generator) -> Image:
        """What this panel integrates over a beam, whose leaves are where they really were."""
        steps_mm = self.pitch_mm * 1000 / self.distance_mm * np.array([[0.0, -1.0], [1.0, 0.0]])
        first_pixel_mm = -(self.side_pixels - 1) / 2 * steps_mm.sum(axis=0)
        positions_mm = np.moveaxis(np.indices((self.side_pixels,) * 2), 0, -1) @ steps_mm + first_pixel_mm
        in_collimator_mm = (positions_mm - self.shift_mm) @ collimator_axes(beam.mlc, beam.collimator_deg[0]).T
        places = (in_collimator_mm[..., ::-1] - _EDGES_MM[0]) / _GRID_MM - 0.5
        pixels = map_coordinates(self._dose_mu(beam, rng), np.moveaxis(places, -1, 0), order=1)
        bands = np.repeat(rng.standard_normal(self.side_pixels), 32)[: self.side_pixels]
        pixels += pixels.max() * (self.banding_share * bands + self.noise_share * rng.standard_normal(pixels.shape))
        along, across = beam.mlc.axes
        jaws_mm = {along: beam.jaws_along_mm[-1], across: beam.jaws_across_mm[-1]}
        return Image(
            self.output * NOMINAL_CU_PER_MU * (1000 / self.distance_mm) ** 2 * pixels,
            first_pixel_mm,
            steps_mm,
            self.distance_mm,
            unit="CU",
            beam_number=beam.number,
            mu=beam.mu,
            energy_mv=beam.energy_mv,
            gantry_deg=float(beam.gantry_deg[-1]),
            collimator_deg=float(beam.collimator_deg[0]),
            jaws_mm={axis: each for axis, each in jaws_mm.items() if np.abs(each).max() <= _EDGES_MM[-1]},
            simulated=True,
        )

    def _dose_mu(self, beam: Beam, rng: np.random.Generator) -> Array:
        opened = offset_beam(beam, np.zeros((beam.mlc.pair_count, 2)), self.leaf_gap_mm)
        open_mu, jaws_mu = (fluence([each], _EDGES_MM, _EDGES_MM) for each in (opened, without_leaves(beam, _EDGES_MM)))
        slits_mm = np.unique(beam.mlc.pair_edges_mm)[:, None] + np.array([-0.5, 0.5]) * _INTERLEAF_WIDTH_MM
        leaks = self.interleaf_mm / _INTERLEAF_WIDTH_MM * rng.uniform(0.5, 1.5, len(slits_mm))
        through = self.transmission + row_shares(_EDGES_MM, slits_mm) @ leaks
        centres_mm = _EDGES_MM[1:] - _GRID_MM / 2
        profile = 1 + self.horns * (centres_mm**2 + centres_mm[:, None] ** 2) / 100**2
        return fftconvolve((open_mu + through[:, None] * (jaws_mu - open_mu)) * profile, self._kernel(), mode="same")

    def _kernel(self) -> Array:
        """Scaled so that the centre of a 10 cm field reads its MU."""
        line_mm = np.arange(-_KERNEL_REACH_MM, _KERNEL_REACH_MM + _GRID_MM, _GRID_MM)
        radii_mm = np.hypot(line_mm, line_mm[:, None])
        moment, mass = (np.sum(np.exp(-((radii_mm / 4) ** self.blur_shape)) * radii_mm**power) for power in (2, 0))
        core = np.exp(-((radii_mm / 4 * np.sqrt(moment / mass / 2) / self.blur_mm) ** self.blur_shape))
        tail = (1 + (radii_mm / self.scatter_mm) ** 2) ** -1.5
        kernel = (1 - self.scatter_share) * core / core.sum() + self.scatter_share * tail / tail.sum()
        inside = np.abs(line_mm) < 50
        return kernel / kernel[np.ix_(inside, inside)].sum()

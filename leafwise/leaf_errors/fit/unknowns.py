"""Everything but the leaves that shapes one image, and what is believed of each before seeing it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erf

from leafwise.leaf_errors.fit.constants import Constants
from leafwise.leaf_errors.fit.views import View
from leafwise.types import Array

# The detector's blur and scatter are any mix of these Gaussians, so their shape need not be known.
BLUR_WIDTHS_MM = np.array([0.55, 0.85, 1.3, 2.1, 4.0, 10.0, 30.0])
CORE = BLUR_WIDTHS_MM < 3
JAW_PLAY_MM = 3.0
BACKGROUND_ORDERS = 4  # smooth patterns in each direction
OUTPUT_OF_BLUR = erf(50 / (np.sqrt(2) * BLUR_WIDTHS_MM)) ** 2  # at the centre of a 10 cm field

_BLUR_WEIGHTS = np.array([0.1, 0.3, 0.3, 0.1, 0.07, 0.06, 0.08])
_BLUR_SIGMAS = np.array([0.5, 0.5, 0.5, 0.3, 0.15, 0.1, 0.1])
_OUTPUT_SIGMAS = {"calibrated": 0.015, "nominal": 0.03, "unscaled": 0.1}
_LIMITS = {
    "leaf_end_blur_mm2": (-0.15, 4),
    "jaws_mm": (-JAW_PLAY_MM, JAW_PLAY_MM),
    "shift_mm": (-5, 5),
    "turn_and_zoom": (-0.05, 0.05),
    "transmission": (0, 0.1),
    "profile": (-1.5, 1.5),
}
_STRIPE_SHARE = 0.01  # of the peak fluence
_FFF_CONE = -0.3  # log of the beam profile, per 100 mm from the axis


@dataclass(frozen=True, eq=False)
class Unknowns:
    """A vector's layout, and its Gaussian prior."""

    places: dict[str, Array]
    mean: Array
    precision: Array
    limits: Array  # (unknowns, 2)


def unknowns_of(
    view: View, constants: Constants, scale: str, images: int, boundaries: int, leaf_widths_mm: Array
) -> Unknowns:
    """`scale` is a key of the output sigmas. The signal is in MU, so the output is expected to be 1."""
    fff = bool(view.beam.fluence_mode)
    peak_mu = view.planned_mu.max()
    # One panel takes all the images, so more of them must not shrink the doubt about its place.
    shift_sigma_mm = np.linalg.norm(view.axes[0] * constants.panel_shift_sigma_mm) * np.sqrt(images)
    priors: dict[str, tuple[Array | list[float], Array | list[float] | float]] = {
        "blur_weights": (_BLUR_WEIGHTS, _BLUR_SIGMAS),
        "leaf_end_blur_mm2": ([0.1], 0.5),  # rounded ends blur along the leaves only
        "shift_mm": (view.axes @ constants.panel_shift_mm, [shift_sigma_mm, max(shift_sigma_mm, 1.0)]),
        "turn_and_zoom": (np.zeros(3), [np.radians(0.4), 0.002, 0.002]),
        "jaws_mm": (np.zeros(4), [0.5, 0.5, 0.8, 0.8]),  # along, then across; negative side first
        "transmission": (np.full(len(leaf_widths_mm), 0.6 * constants.transmission), 0.2 * constants.transmission),
        "interleaf_mm": (np.full(boundaries, constants.transmission), 0.6 * constants.transmission),
        # Cone, bowl and two tilts, per 100 mm. Some exports have the profile divided out, and some do not.
        "profile": ([fff * _FFF_CONE / 2, 0, 0, 0], [0.3 if fff else 0.04, 0.1 if fff else 0.04, 0.015, 0.015]),
        # What the model misses alike in every leaf is one piece of evidence, not one per leaf.
        "stripes_mu": (np.zeros(len(view.along_mm)), _STRIPE_SHARE * peak_mu),
        "background_mu": (np.zeros(BACKGROUND_ORDERS**2), peak_mu * np.r_[1, np.full(BACKGROUND_ORDERS**2 - 1, 0.01)]),
    }
    mean = np.concatenate([each for each, _ in priors.values()])
    sigma = np.concatenate([np.broadcast_to(each, len(values)) for values, each in priors.values()])
    ends = np.cumsum([len(values) for values, _ in priors.values()])
    places = dict(zip(priors, np.split(np.arange(len(mean)), ends[:-1]), strict=True))
    covariance, blur = np.diag(sigma**2), places["blur_weights"]
    # Leakage is known in total, but not how it divides between the leaves and the lines between them.
    trade = np.zeros(len(mean))
    trade[places["interleaf_mm"]] = constants.transmission
    trade[places["transmission"]] = -constants.transmission / leaf_widths_mm
    precision = np.linalg.inv(covariance + np.outer(trade, trade))
    mean[blur] /= mean[blur] @ OUTPUT_OF_BLUR
    precision[np.ix_(blur, blur)] += np.outer(OUTPUT_OF_BLUR, OUTPUT_OF_BLUR) / _OUTPUT_SIGMAS[scale] ** 2
    limits = np.tile([-np.inf, np.inf], (len(mean), 1))
    for name, bounds in _LIMITS.items():
        limits[places[name]] = bounds
    return Unknowns(places, mean, precision, limits)

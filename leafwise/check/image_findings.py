"""What one fitted image says beyond the leaves' offsets: where it departs from the plan, and what it leaves open."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter

from leafwise.check.evidence import ANGLE_TOLERANCE_DEG, JAW_TOLERANCE_MM, mu_disagreement
from leafwise.check.matching import gantry_error_deg
from leafwise.frames import angle_between_deg
from leafwise.leaf_errors.fit.solve import ImageFit
from leafwise.types import Array

OUTPUT_LIMITS = {"calibrated": 0.03, "nominal": 0.05}
MAX_PANEL_SHIFT_MM = 2.0  # from where the constants put it
MAX_JAW_EDGE_MM = 2.5  # radiation edges of healthy jaws read up to 1.6 mm off
MAX_OFF_PANEL_SHARE = 0.01  # of the fluence
_MISFIT_OF_PEAK, _MISFIT_OF_MU = 0.04, 0.01  # summed; the second covers leakage, which rules a picket fence
FEW_PAIRS = 5  # more unexplained ones point to the beam, not to its leaves
MAX_UNEVENNESS = 0.15
_STRAY_OF_PEAK, _STRAY_OF_MU = 0.08, 0.03  # summed: scatter and leakage
_MISFIT_SCALE_MM = 1.2
_MEASURED_OUTPUT_SIGMA = 0.012  # above this, the output is more assumed than measured


def unexplained_pairs(fitted: ImageFit) -> tuple[Array, list[str]]:
    """The pairs in whose rows the model misses the image, and what was seen."""
    view, mlc = fitted.view, fitted.view.beam.mlc
    residual_mu, peak_mu = gaussian_filter(fitted.residual_mu, _MISFIT_SCALE_MM), fitted.modelled_mu.max()
    missed = np.abs(residual_mu) > _MISFIT_OF_PEAK * peak_mu + _MISFIT_OF_MU * view.beam.weight_mu
    pairs = np.isin(np.arange(mlc.pair_count), mlc.pairs_at(view.across_mm[missed.any(axis=1)]))
    if not missed.any():
        return pairs, []
    row, column = np.unravel_index(np.abs(residual_mu).argmax(), missed.shape)
    worst, pair = residual_mu[row, column] / peak_mu, mlc.pairs_at(view.across_mm[[row]])[0, 0]
    place = (
        f"{f'leaf {mlc.label(pair)}' if pair >= 0 else 'the edge of the MLC'}, {view.along_mm[column]:+.0f} mm along"
    )
    cause = "a stuck or stalling leaf" if pairs.sum() <= FEW_PAIRS else "an interrupted delivery or the wrong beam"
    seen = f"{abs(worst):.0%} of the peak too {'high' if worst > 0 else 'low'} at {place}"
    return pairs, [f"no leaf offsets explain the image over {pairs.sum()} pair(s), as with {cause}; it is {seen}"]


def mu_disagreements(fitted: ImageFit) -> Iterator[str]:
    yield from mu_disagreement(fitted.view.beam.mu, fitted.view.image.mu)
    if _output_is_off(fitted) and _output_speaks_for_mu(fitted):
        yield f"the image shows {_apparent_output(fitted):.1%} of the planned MU"


def axis_disagreements(fitted: ImageFit) -> Iterator[str]:
    image, beam = fitted.view.image, fitted.view.beam
    if image.energy_mv and beam.energy_mv and abs(image.energy_mv - beam.energy_mv) > 0.25:
        yield f"the energy was {image.energy_mv:g} MV, not {beam.energy_mv:g} MV"
    if (error_deg := gantry_error_deg(image, beam)) > ANGLE_TOLERANCE_DEG:
        yield f"the gantry was {error_deg:.1f}° off"
    stated_deg = beam.collimator_deg[0] if image.collimator_deg is None else image.collimator_deg
    turn_deg = abs(np.degrees(fitted.unknowns["turn_and_zoom"][0]))
    if (error_deg := max(float(angle_between_deg(stated_deg, beam.collimator_deg[0])), turn_deg)) > ANGLE_TOLERANCE_DEG:
        yield f"the collimator was {error_deg:.1f}° off"
    axes = beam.mlc.axes
    for axis, track_mm, edges_mm in zip(
        axes, (beam.jaws_along_mm, beam.jaws_across_mm), fitted.unknowns["jaws_mm"].reshape(2, 2), strict=True
    ):
        stated_mm = image.jaws_mm.get(axis, track_mm[0]).clip(-200, 200)
        error_mm = np.abs(stated_mm - stated_mm.clip(track_mm.min(axis=0), track_mm.max(axis=0)).clip(-200, 200)).max()
        if error_mm > JAW_TOLERANCE_MM or np.abs(edges_mm).max() > MAX_JAW_EDGE_MM:
            yield f"one of the {axis} jaws was at least {max(error_mm, np.abs(edges_mm).max()):.1f} mm off"


def gaps(fitted: ImageFit) -> Iterator[str]:
    view, image = fitted.view, fitted.view.image
    if view.beam.mu is None:
        yield "the plan gives no MU, so they were not checked"
    elif _output_is_off(fitted):
        if not _output_speaks_for_mu(fitted):
            yield f"the image shows {_apparent_output(fitted):.1%} of the nominal output; if so always, calibrate"
    elif fitted.scale == "unscaled":
        yield "the image has no absolute scale (CU), so the output was not checked"
    elif image.mu is None and fitted.output_sigma > _MEASURED_OUTPUT_SIGMA:
        yield "the image states no MU, and this beam cannot tell them from the leaf gap"
    stray_mu = view.stray_signal / fitted.output_per_mu
    if stray_mu > _STRAY_OF_PEAK * fitted.modelled_mu.max() + _STRAY_OF_MU * view.beam.weight_mu:
        yield f"{stray_mu:.0f} MU reached the panel well outside the planned field, as through a stray leaf"
    if (unevenness := _unevenness(fitted)) > MAX_UNEVENNESS:
        yield f"the beam varies by {unevenness:.0%} across the field, as with a wedge or the wrong fluence mode"
    if (transmission := fitted.unknowns["transmission"].max()) > 2 * fitted.constants.transmission + 0.01:
        yield f"the leaves seem to transmit {transmission:.1%}"
    if view.share_off_panel > MAX_OFF_PANEL_SHARE:
        yield f"{view.share_off_panel:.0%} of the fluence misses the panel"
    if (
        shift_mm := np.abs(fitted.unknowns["shift_mm"] - view.axes @ fitted.constants.panel_shift_mm).max()
    ) > MAX_PANEL_SHIFT_MM:
        yield f"the panel seems {shift_mm:.1f} mm out of place"
    if np.abs(fitted.unknowns["turn_and_zoom"][1:]).max() > 0.015:
        yield "the image's scale does not agree with its stated distance"


def _unevenness(fitted: ImageFit) -> float:
    """Of the beam profile over the field. An unflattened beam falls off the axis, and so does leakage."""
    planned_mu, beam = fitted.view.planned_mu, fitted.view.beam
    may_fall = beam.fluence_mode or planned_mu.max() < 0.15 * beam.weight_mu
    return float(np.ptp(fitted.log_profile[2 if may_fall else 0 :].sum(axis=0)[planned_mu > 0.2 * planned_mu.max()]))


def _apparent_output(fitted: ImageFit) -> float:
    return fitted.output * fitted.output_per_mu / (fitted.constants.output_per_mu or fitted.output_per_mu)


def _output_speaks_for_mu(fitted: ImageFit) -> bool:
    """Uncalibrated, an odd output may be the panel's own: if the header has the MU, or the scale is quite another."""
    return fitted.constants.calibrated or (fitted.view.image.mu is None and fitted.scale == "nominal")


def _output_is_off(fitted: ImageFit) -> bool:
    if fitted.view.beam.mu is None or fitted.view.inverted or not fitted.constants.output_per_mu:
        return False
    return abs(_apparent_output(fitted) - 1) > OUTPUT_LIMITS["calibrated" if fitted.constants.calibrated else "nominal"]

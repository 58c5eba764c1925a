"""Learning a machine's constants from images that are known to be good."""

from dataclasses import replace

import numpy as np

from leafwise.check import image_findings
from leafwise.errors import Refusal
from leafwise.exposure import exposure
from leafwise.leaf_errors.fit.constants import NOMINAL_CU_PER_MU, Calibration, Constants, nominal_constants, setting_of
from leafwise.leaf_errors.fit.solve import Fit, fit_images
from leafwise.leaf_errors.fit.views import View
from leafwise.types import Array

# A fault that is present during calibration would be hidden ever after, so these are kept tight.
MAX_GAP_FROM_NOMINAL_MM = 1.0
MAX_BANKS_FROM_JAWS_MM = 1.0
MAX_PANEL_SHIFT_MM = 2.0
MAX_LEAF_FROM_BANK_MM = 1.0
MAX_OUTPUT_FROM_NOMINAL = 0.1
_SEARCH_SHIFT_SIGMA_MM = (2.0, 2.0)
_ONE_IMAGE_SIGMA_MM = 0.2  # few images cannot show how well a panel repeats; this falls with their number
_ACROSS_WEIGHT = 0.1  # of a shift across the leaves against one along them, which is measured better
_WELL_READ_MM = 0.3


def calibrate(views: list[View]) -> Calibration:
    """Constants for each energy and panel distance among the views."""
    settings: dict[str, list[View]] = {}
    for view in views:
        settings.setdefault(setting_of(view.beam, view.image), []).append(view)
    return {setting: _constants(setting, own) for setting, own in settings.items()}


def _constants(setting: str, views: list[View]) -> Constants:
    mlc, dosimetric = views[0].beam.mlc, all(view.image.unit == "CU" and not view.inverted for view in views)
    nominal = nominal_constants(mlc, views[0].image)
    trial = replace(
        nominal,
        panel_shift_sigma_mm=_SEARCH_SHIFT_SIGMA_MM,
        output_per_mu=nominal.output_per_mu if dosimetric else None,
    )
    fits = [fit_images([view], [trial]) for view in views]
    if dosimetric:
        # Where a beam cannot tell output from gap, the other images' output must settle it.
        outputs, sigmas = np.array(
            [(each.images[0].output * each.images[0].output_per_mu, each.images[0].output_sigma) for each in fits]
        ).T
        trial = replace(
            trial,
            output_per_mu=_healthy_output(np.average(outputs, weights=sigmas**-2), views[0], setting),
            images=len(views),
        )
        fits = [fit_images([view], [trial]) for view in views]
    readings = [(fit, banks_mm) for fit in fits if (banks_mm := _banks_mm(fit)) is not None]
    if not readings:
        raise Refusal(f"no image of {setting} shows the leaves well enough; add a picket fence or a modulated beam")

    gaps_mm = nominal.leaf_gap_mm + np.array([banks_mm.sum() for _, banks_mm in readings])
    # Images without a scale read the gap loosely, and no check that uses their constants can pass.
    if abs(gaps_mm.mean() - nominal.leaf_gap_mm) > MAX_GAP_FROM_NOMINAL_MM * (1 if dosimetric else 1.5):
        raise Refusal(
            f"the leaf gap for {setting} reads {gaps_mm.mean():.2f} mm, "
            f"too far from the nominal {nominal.leaf_gap_mm:g} mm to be healthy"
        )
    shift_mm, shift_sigma_mm = _panel_shift_mm(readings)
    if np.hypot(*shift_mm) > MAX_PANEL_SHIFT_MM:
        raise Refusal(f"the panel for {setting} reads {np.hypot(*shift_mm):.1f} mm out of place, too far to be healthy")
    gap_sigma_mm = np.hypot(gaps_mm.std(), _ONE_IMAGE_SIGMA_MM / len(readings))
    return Constants(
        float(gaps_mm.mean()),
        float(gap_sigma_mm),
        nominal.transmission,
        trial.output_per_mu,
        tuple(shift_mm.tolist()),
        tuple(shift_sigma_mm.tolist()),
        len(views),
    )


def _healthy_output(output_per_mu: float, view: View, setting: str) -> float:
    """Clinics set 1 CU to 100 MU or to 1 MU, at the isocentre or at the panel."""
    usual = np.outer([NOMINAL_CU_PER_MU, 1], [1, (1000 / view.image.distance_mm) ** 2])
    if np.abs(output_per_mu / usual - 1).min() > MAX_OUTPUT_FROM_NOMINAL:
        raise Refusal(
            f"the output for {setting} reads {output_per_mu:.3g} CU per MU, too far from nominal to be healthy"
        )
    return float(output_per_mu)


def _banks_mm(fit: Fit) -> Array | None:
    """Each bank's common offset in one good image; None if it shows no leaves, as an open field does."""
    (fitted,), pairs = fit.images, np.arange(len(fit.offset_mm))
    view = fitted.view
    differing = [*image_findings.mu_disagreements(fitted), *image_findings.axis_disagreements(fitted)]
    if faults := image_findings.unexplained_pairs(fitted)[1] + differing:
        raise Refusal(f"{view.image.source} is not a good image: {faults[0]}")
    if not (counted := exposure([view.beam], [view.panel_mm]).counted).all(axis=1).any():
        return None
    # Doubt that all leaves share is what calibration removes; only a leaf's own says how well it is read.
    own_sigma_mm = np.diag(np.linalg.inv(fit.covariance_mm2)).reshape(-1, 2) ** -0.5
    if not len(pairs := pairs[(counted & (own_sigma_mm < _WELL_READ_MM)).all(axis=1)]):
        return None
    banks_mm = np.median(fit.offset_mm[pairs], axis=0)
    strays_mm = np.abs(fit.offset_mm[pairs] - banks_mm).max(axis=1)
    if strays_mm.max() > MAX_LEAF_FROM_BANK_MM:
        leaf = view.beam.mlc.label(pairs[strays_mm.argmax()])
        raise Refusal(f"{view.image.source} is not a good image: leaf {leaf} is {strays_mm.max():.1f} mm from its bank")
    if (shift_mm := abs(banks_mm[0] - banks_mm[1]) / 2) > MAX_BANKS_FROM_JAWS_MM:
        raise Refusal(
            f"{view.image.source} is not a good image: both banks are shifted by {shift_mm:.1f} mm, and no jaw edge is"
        )
    return banks_mm


def _panel_shift_mm(readings: list[tuple[Fit, Array]]) -> tuple[Array, Array]:
    """In the gantry's X and Y, with sigmas. A direction in which no image's leaves travel stays in doubt."""
    weights, count = np.array([[1], [_ACROSS_WEIGHT]]), len(readings)
    directions = np.vstack([weights * fit.images[0].view.axes for fit, _ in readings])
    seen_mm = np.concatenate(
        [
            weights[:, 0] * (fit.images[0].unknowns["shift_mm"] + [(a_mm - b_mm) / 2, 0])
            for fit, (a_mm, b_mm) in readings
        ]
    )
    shift_mm = np.linalg.lstsq(directions, seen_mm)[0]
    scatter_mm = np.sqrt(np.mean((directions @ shift_mm - seen_mm)[::2] ** 2))
    sigma_mm = np.hypot(scatter_mm, _ONE_IMAGE_SIGMA_MM / count)
    leverage = np.diag(np.linalg.inv(directions.T @ directions))
    return shift_mm, (sigma_mm * np.sqrt(np.maximum(1, leverage))).clip(max=0.4)

"""Learning a machine's constants from the fits of images of a sound MLC."""

from dataclasses import replace

import numpy as np

from leafwise.imaging.constants import Constants, setting_of
from leafwise.imaging.fit import fit_image
from leafwise.imaging.fitted import ImageFit
from leafwise.imaging.flat_field import flat_field_of
from leafwise.imaging.offsets import exposed_leaves, measure
from leafwise.imaging.pooling import pool
from leafwise.imaging.reading import on_all_cores
from leafwise.types import Array

_LEAF_SIGMA_MM = 1.0  # far more than sound leaves differ, so that no constant takes up a leaf's own offset
_SHARED_EDGE_SIGMA_MM = 0.4
_WELL_SEEN_MM = 0.3
_LEAST_PANEL_REPEAT_MM = 0.08
_NOMINAL_REPEAT_WEIGHT = 2  # in images


def learn_constants(fits: list[ImageFit]) -> Constants:
    """Return the constants under which both banks read zero in these fits, made with one setting's nominal ones."""
    nominal, setting = fits[0].constants, setting_of(fits[0].view.beam, fits[0].view.image)
    # Other images show where the jaws really are, so what a sweeping gap makes of them can be learnt freely.
    covariance = nominal.covariance.copy()
    covariance[nominal.places["shared_edge_mm"], nominal.places["shared_edge_mm"]] = _SHARED_EDGE_SIGMA_MM**2
    nominal = replace(nominal, covariance=covariance)
    fits = [replace(fit, constants=nominal) for fit in fits]
    leaves_mm2 = _sound_banks_mm2(fits)
    mean, covariance = pool(fits, leaves_mm2).constants[setting]
    if flat_field := flat_field_of(fits, nominal.named(mean)):
        nominal = replace(nominal, flat_field=flat_field)
        fits = on_all_cores(lambda fit: fit_image(fit.view, nominal)[0], fits)
        mean, covariance = pool(fits, leaves_mm2).constants[setting]
    learnt = replace(
        nominal,
        mean=mean,
        covariance=(covariance + covariance.T) / 2,
        images=len(fits),
        absolute=any(fit.scaled for fit in fits),
        leakage_learnt=True,
    )
    return _with_panel_repeat(learnt, fits)


def well_seen(fits: list[ImageFit]) -> Array:
    """Return the leaves (pairs, 2) that these images measure well enough to calibrate on."""
    exposed = exposed_leaves(fits)
    return exposed & (measure(fits).banks(exposed).from_bank_sigma_mm < _WELL_SEEN_MM)


def _sound_banks_mm2(fits: list[ImageFit]) -> Array:
    """Return a covariance of the offsets that leaves each leaf free, but holds each bank's mean at zero."""
    bank_of = fits[0].view.beam.mlc.bank_of_leaf.ravel()
    members = (bank_of == np.unique(bank_of)[:, None]) & well_seen(fits).ravel()
    return _LEAF_SIGMA_MM**2 * (
        np.eye(len(bank_of)) - members.T @ (members / members.sum(axis=1, keepdims=True).clip(1))
    )


def _with_panel_repeat(learnt: Constants, fits: list[ImageFit]) -> Constants:
    """Return the constants with how well this panel keeps its place, as the lines between the leaves show it."""
    errors_mm = []
    for fit in fits:
        if exposed_leaves([fit]).any():
            waves = np.array([each(np.radians(fit.view.beam.gantry_path_deg)) for each in (np.sin, np.cos)]).mean(
                axis=1
            )
            expected_mm = learnt.values["panel_shift_mm"] + waves @ learnt.values["panel_sag_mm"].reshape(2, 2)
            errors_mm.append((fit.placement.shift_mm - expected_mm) @ fit.view.axes[1])
    places, repeat_sigma = learnt.places["panel_shift_mm"], learnt.repeat_sigma.copy()
    squares_mm2 = np.sum(np.square(errors_mm)) + _NOMINAL_REPEAT_WEIGHT * repeat_sigma[places] ** 2
    repeat_sigma[places] = np.sqrt(squares_mm2 / (len(errors_mm) - 1 + _NOMINAL_REPEAT_WEIGHT)).clip(
        _LEAST_PANEL_REPEAT_MM
    )
    return replace(learnt, repeat_sigma=repeat_sigma)

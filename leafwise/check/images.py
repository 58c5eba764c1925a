"""Portal images as evidence: one fit of every leaf to all of them."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import shift

from leafwise.check import image_findings
from leafwise.check.evidence import Evidence, Picture, select_beams, unchecked_beams
from leafwise.check.matching import match_beam
from leafwise.errors import Refusal
from leafwise.exposure import Exposure, exposure
from leafwise.fluence import ALONG_EDGES_MM, across_edges_mm
from leafwise.leaf_errors.fit.constants import Calibration, constants_for, setting_of
from leafwise.leaf_errors.fit.solve import Fit, ImageFit, fit_images
from leafwise.leaf_errors.fit.views import View, make_view
from leafwise.offsets import offset_beam
from leafwise.types import Array, Beam, Image, Plan

MAX_IMAGES = 20
MAX_SIGMA_MM = 1.5  # past this, the images say nothing useful of a leaf
_FOREIGN_MISFIT_SHARE = 0.15


def image_evidence(plan: Plan, images: list[Image], beam_numbers: list[int], calibration: Calibration) -> Evidence:
    """For the beams asked for, or all if none is."""
    asked = select_beams(plan, beam_numbers)
    views = _views(plan, asked, images)
    fit = fit_images(views, [constants_for(view.beam, view.image, calibration) for view in views])
    disagreements, gaps = [], []
    unexplained = np.zeros(fit.offset_mm.shape, dtype=bool)
    for fitted in fit.images:
        beam, image = fitted.view.beam, fitted.view.image
        pairs, seen = image_findings.unexplained_pairs(fitted)
        of_mu, of_axes = list(image_findings.mu_disagreements(fitted)), list(image_findings.axis_disagreements(fitted))
        if _is_foreign(fitted, pairs.sum() > image_findings.FEW_PAIRS, bool(of_mu), bool(of_axes)):
            raise Refusal(
                f"{image.source}: it is nearest to beam {beam.number}, but does not show it; "
                f"is it of another plan, or a cine frame?"
            )
        unexplained |= pairs[:, None]
        disagreements += [f"beam {beam.number}: {each}" for each in of_mu + of_axes]
        gaps += [f"beam {beam.number}: {each}" for each in (*seen, *image_findings.gaps(fitted))]

    beams, panels_mm = [view.beam for view in views], [view.panel_mm for view in views]
    offset_mm = np.where(fit.sigma_mm <= MAX_SIGMA_MM, fit.offset_mm, np.nan)
    # A leaf that should be under a jaw may have come out from it.
    clear_mm = np.where(np.abs(offset_mm) > 4 * fit.sigma_mm, offset_mm, 0)
    meant, found = exposure(beams, panels_mm), exposure([offset_beam(beam, clear_mm) for beam in beams], panels_mm)
    return Evidence(
        basis="simulated" if any(view.image.simulated for view in views) else "measured",
        beams=beams,
        delivered=[
            replace(
                offset_beam(view.beam, np.nan_to_num(offset_mm)), mu=view.beam.mu and (view.image.mu or view.beam.mu)
            )
            for view in views
        ],
        exposure=Exposure(np.maximum(meant.share, found.share), meant.opens),
        offset_mm=offset_mm,
        covariance_mm2=fit.covariance_mm2,
        unexplained=unexplained,
        in_field_mm=np.abs(clear_mm),
        by_beam={each.view.beam.number: _alone(each) for each in fit.images if len(views) > 1},
        positions=None,
        disagreements=disagreements,
        gaps=gaps,
        fluences=lambda: _fluences(fit),
        pictures=lambda: [_picture(fitted) for fitted in fit.images],
        unchecked=unchecked_beams(asked, [view.beam.number for view in views]),
        uncalibrated=tuple(sorted({setting_of(view.beam, view.image) for view in views} - set(calibration))),
    )


def _views(plan: Plan, asked: Plan, images: list[Image]) -> list[View]:
    if len(images) > MAX_IMAGES:
        raise Refusal(f"more than the limit of {MAX_IMAGES} images; check the beams in groups, with --beam")
    matched: dict[Beam, Image] = {}
    for image in images:
        beam = match_beam(image, sorted(plan.beams, key=lambda each: (each not in asked.beams, each in matched)))
        if beam in matched:
            raise Refusal(
                f"{matched[beam].source} and {image.source} both show beam {beam.number}; give one image of each beam"
            )
        matched[beam] = image
    if not any(beam in matched for beam in asked.beams):
        raise Refusal(
            f"the images show beam {', '.join(str(beam.number) for beam in matched)}, which was not asked for"
        )
    return [make_view(matched[beam], beam) for beam in asked.beams if beam in matched]


def _alone(fitted: ImageFit) -> tuple[Array, Array]:
    counted = exposure([fitted.view.beam], [fitted.view.panel_mm]).counted
    return np.where(counted & (fitted.own_sigma_mm <= MAX_SIGMA_MM), fitted.own_offset_mm, np.nan), fitted.own_sigma_mm


def _is_foreign(fitted: ImageFit, widely_unexplained: bool, mu_differ: bool, axes_differ: bool) -> bool:
    """An interrupted beam is unlike the plan too, but differs from it in its MU alone."""
    stated_mu, planned_mu = fitted.view.image.mu, fitted.view.beam.mu
    if stated_mu and planned_mu and stated_mu < 0.99 * planned_mu and not axes_differ:
        return False
    return fitted.misfit_share > _FOREIGN_MISFIT_SHARE or (widely_unexplained and mu_differ and axes_differ)


def _fluences(fit: Fit) -> tuple[list[Beam], Array]:
    """For a network: the plan with the machine's leaf gap, and the images without leakage, scatter or shift."""
    beams, rows_mm = [], across_edges_mm(fit.images[0].view.beam.mlc)
    total_mu = np.zeros((len(rows_mm) - 1, len(ALONG_EDGES_MM) - 1))
    for fitted in fit.images:
        view = fitted.view
        beams.append(offset_beam(view.beam, np.zeros(fit.offset_mm.shape), fitted.constants.leaf_gap_mm))
        window = np.ix_((view.across_mm - rows_mm[0]).astype(int), (view.along_mm - ALONG_EDGES_MM[0]).astype(int))
        total_mu[window] += shift(fitted.primary_mu, -fitted.unknowns["shift_mm"][::-1], mode="nearest")
    return beams, total_mu


def _picture(fitted: ImageFit) -> Picture:
    view = fitted.view
    measured_mu = np.where(view.on_panel, fitted.measured_mu, np.nan)
    return Picture(f"Beam {view.beam.number}", view.along_mm, view.across_mm, fitted.as_planned_mu(), measured_mu)

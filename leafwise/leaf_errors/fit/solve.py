"""Gauss-Newton over all leaves and every image's unknowns.

The leaves' prior is all but flat and the unknowns' is not. So whatever an image cannot tell apart,
such as a bank's offset and a panel shift, is put down to the leaves, with a wider sigma.
"""

import os
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from scipy.linalg import block_diag
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from threadpoolctl import threadpool_limits

from leafwise.leaf_errors.fit.constants import Constants
from leafwise.leaf_errors.fit.image_model import ImageModel, Linearised
from leafwise.leaf_errors.fit.unknowns import CORE, OUTPUT_OF_BLUR
from leafwise.leaf_errors.fit.views import View
from leafwise.memory import keep_freed_memory
from leafwise.types import Array

_LEAF_PRIOR_MM = 10.0
_MAX_STEP_MM = 3.0
_DAMPING_MM, _DAMPING_OUTPUT = 2.0, 0.03
_GEOMETRY = ("jaws_mm", "shift_mm", "turn_and_zoom", "leaf_end_blur_mm2", "stripes_mu")  # held while images are blurred
_SMOOTHINGS_MM = (5.0, 4.0, 2.0)  # the first steps see blurred images, so that a far edge is still found
_UNSCALED_DOUBT = 4.0  # sigmas of the output
_MAX_STEPS = 14
_SETTLED_CHI2_PER_LEAF = 0.2
_NOISE_SCALE_MM = (1.0, 3.0)  # across and along: about the patch that a leaf is read from
_PLAUSIBLE_OUTPUT = (0.6, 1.5)  # outside this, the image's unit is not what was assumed


@dataclass(frozen=True, eq=False)
class ImageFit:
    view: View
    constants: Constants
    scale: str  # what the output was held to: calibrated, nominal or unscaled
    output_per_mu: float  # what an output of 1 stands for
    unknowns: dict[str, Array]
    output: float
    output_sigma: float
    measured_mu: Array
    modelled_mu: Array
    log_profile: Array  # its cone, bowl and two tilts, each as an image
    own_offset_mm: Array  # (pairs, 2) by this image alone, so that one beam's fault is not averaged away
    own_sigma_mm: Array
    primary_mu: Array  # the measured image less all but the beam through the openings
    as_planned_mu: Callable[[], Array]  # what this detector would have seen with no offsets

    @property
    def residual_mu(self) -> Array:
        return (self.measured_mu - self.modelled_mu) * self.view.on_panel

    @property
    def misfit_share(self) -> float:
        """What the model leaves unexplained, as a share of the image's contrast."""
        return float(
            np.std(gaussian_filter(self.residual_mu, 1)[self.view.on_panel])
            / np.std(self.measured_mu[self.view.on_panel])
        )


@dataclass(frozen=True, eq=False)
class Fit:
    offset_mm: Array  # (pairs, 2)
    covariance_mm2: Array  # of the flattened offsets, the leaf gap's doubt included
    images: list[ImageFit]

    @property
    def sigma_mm(self) -> Array:
        return np.sqrt(np.diag(self.covariance_mm2)).reshape(-1, 2)


def fit_images(views: list[View], constants: list[Constants]) -> Fit:
    """One offset per leaf for all the views, each of which has its own constants."""
    keep_freed_memory()
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as threads:  # an image to a core
        models = list(threads.map(_model, views, constants, repeat(len(views))))
        problem = _Problem(models)
        leaves, values, last_step, pace = problem.leaves, problem.mean, np.zeros(len(problem.mean)), 1.0
        with_slack = False
        for count in range(_MAX_STEPS):
            smoothing_mm = _SMOOTHINGS_MM[count] if count < len(_SMOOTHINGS_MM) else 0.0
            hessian, gradient, terms = problem.linearise(values, smoothing_mm, with_slack, threads)
            step = problem.step(values, hessian, gradient, hold_geometry=smoothing_mm > 0)
            # A step matters if it would change the fit by more than the noise does.
            negligible = _SETTLED_CHI2_PER_LEAF * np.sum(np.diag(hessian)[:leaves] > 1) + 1
            if (not smoothing_mm and pace**2 * step @ gradient < negligible) or count == _MAX_STEPS - 1:
                break
            # A fit that turns back is astride a kink, such as the point where a pair shuts.
            if count > len(_SMOOTHINGS_MM) and -last_step @ gradient > 0.3 * last_step @ hessian @ last_step:
                pace /= 2
            last_step = pace * step
            values = values + last_step
            if count == len(_SMOOTHINGS_MM) - 1:
                seen = (np.diag(hessian)[:leaves] > 1).reshape(-1, 2).all(axis=1)
                with_slack = _may_be_leaf_gap(values[:leaves].reshape(-1, 2)[seen].sum(axis=1), constants)

    covariance = np.linalg.inv(hessian)
    images = [
        _image_fit(model, term.state, values[own], covariance[np.ix_(own, own)], *problem.alone(values, term))
        for model, term, own in zip(models, terms, problem.places, strict=True)
    ]
    gap_sigma_mm = max(each.leaf_gap_sigma_mm for each in constants)
    # What is left of the last step is doubt too.
    covariance_mm2 = covariance[:leaves, :leaves] + (gap_sigma_mm / 2) ** 2 + np.diag(step[:leaves] ** 2)
    for model, own in zip(models, problem.places, strict=True):
        if model.scale == "unscaled":
            # Only fine detail then tells narrow gaps from a high output, and the model is least true there.
            blur = own[model.unknowns.places["blur_weights"]]
            with_output = covariance[:, blur] @ OUTPUT_OF_BLUR
            leaf_moves_mm = _UNSCALED_DOUBT * with_output[:leaves] / np.sqrt(with_output[blur] @ OUTPUT_OF_BLUR)
            covariance_mm2 += np.outer(leaf_moves_mm, leaf_moves_mm)
    return Fit(values[:leaves].reshape(-1, 2), covariance_mm2, images)


@dataclass(frozen=True, eq=False)
class _Term:
    """One image's part in the normal equations."""

    state: Linearised
    places: Array
    hessian: Array
    gradient: Array


class _Problem:
    """One vector: the leaves' offsets, then each image's unknowns."""

    def __init__(self, models: list[ImageModel]) -> None:
        unknowns, leaves = [model.unknowns for model in models], 2 * models[0].view.beam.mlc.pair_count
        self._models, self.leaves = models, leaves
        self.mean = np.concatenate([np.zeros(leaves), *(each.mean for each in unknowns)])
        self.places = np.split(np.arange(len(self.mean)), np.cumsum([leaves, *(len(each.mean) for each in unknowns)]))[
            1:-1
        ]
        self._precision = block_diag(np.eye(leaves) / _LEAF_PRIOR_MM**2, *(each.precision for each in unknowns))
        self._limits = np.vstack([np.tile([-np.inf, np.inf], (leaves, 1)), *(each.limits for each in unknowns)])
        # Damping slows what the images barely show, so that it stays in the nearest valley. It biases nothing.
        self._damping = np.diag(np.arange(len(self.mean)) < leaves) / _DAMPING_MM**2
        self._geometry = np.zeros(len(self.mean), dtype=bool)
        for each, own in zip(unknowns, self.places, strict=True):
            blur = own[each.places["blur_weights"]]
            self._damping[np.ix_(blur, blur)] = np.outer(OUTPUT_OF_BLUR, OUTPUT_OF_BLUR) / _DAMPING_OUTPUT**2
            self._geometry[own[np.concatenate([each.places[name] for name in _GEOMETRY])]] = True

    def linearise(
        self, values: Array, smoothing_mm: float, with_slack: bool, threads: Executor
    ) -> tuple[Array, Array, list["_Term"]]:
        """The Hessian and gradient, and each image's part in them."""

        def one(model: ImageModel, own: Array) -> tuple[Linearised, float, Array, Array]:
            state = model.linearise(values[: self.leaves].reshape(-1, 2), values[own], with_slack)
            residual, valid = state.measured - state.modelled - state.stripes, model.view.on_panel
            smoothing = gaussian_filter1d(np.eye(residual.shape[1]), smoothing_mm) if smoothing_mm else None
            return (
                state,
                _noise_mu(residual * valid, model.view),
                *state.jacobian.normal_equations(residual, valid, smoothing),
            )

        hessian, gradient, terms = self._precision.copy(), self._precision @ (self.mean - values), []
        for own, (state, noise_mu, gram, pull) in zip(
            self.places, threads.map(one, self._models, self.places), strict=True
        ):
            places = np.r_[: self.leaves, own]
            hessian[np.ix_(places, places)] += gram / noise_mu**2
            gradient[places] += pull / noise_mu**2
            terms.append(_Term(state, places, gram / noise_mu**2, pull / noise_mu**2))
        return hessian, gradient, terms

    def alone(self, values: Array, term: _Term) -> tuple[Array, Array]:
        """Offsets and sigmas from one image, by one step from the common solution."""
        precision = self._precision[np.ix_(term.places, term.places)]
        rows = np.linalg.solve(term.hessian + precision, np.eye(len(precision), self.leaves)).T
        step_mm = rows @ (term.gradient + precision @ (self.mean - values)[term.places])
        return (values[: self.leaves] + step_mm).reshape(-1, 2), np.sqrt(np.diag(rows)).reshape(-1, 2)

    def step(self, values: Array, hessian: Array, gradient: Array, hold_geometry: bool) -> Array:
        """Whatever would pass a limit stops there, and the rest is solved again around it."""
        low, high = self._limits.T - values
        low[: self.leaves], high[: self.leaves] = -_MAX_STEP_MM, _MAX_STEP_MM
        damped, step, free = hessian + self._damping, np.zeros(len(values)), ~(self._geometry & hold_geometry)
        while True:
            step[free] = np.linalg.solve(damped[free][:, free], gradient[free] - damped[free][:, ~free] @ step[~free])
            if not (past := (step < low - 1e-12) | (step > high + 1e-12)).any():
                return step
            step, free = step.clip(low, high), free & ~past


def _may_be_leaf_gap(gaps_mm: Array, constants: list[Constants]) -> bool:
    """Whether the pairs' widenings are alike, and no narrower than a wrong leaf gap would make them."""
    if not len(gaps_mm):
        return False
    low_mm, middle_mm, high_mm = np.quantile(gaps_mm, [0.25, 0.5, 0.75])
    return bool(high_mm - low_mm < 1.5 and middle_mm > -max(each.slack_mm for each in constants) - 0.3)


def _model(view: View, constants: Constants, images: int) -> ImageModel:
    """Scales the image to MU by the constants, or by itself if they plainly do not apply."""
    trial = ImageModel(view, constants, 1.0, "unscaled", images)
    expected_mu = trial.linearise(np.zeros((view.beam.mlc.pair_count, 2)), trial.unknowns.mean).modelled
    blurred = [gaussian_filter(each, 4)[view.on_panel] for each in (expected_mu, view.signal())]
    apparent_per_mu = blurred[1].std() / blurred[0].std()
    known = constants.output_per_mu
    if known and not view.inverted and _PLAUSIBLE_OUTPUT[0] < apparent_per_mu / known < _PLAUSIBLE_OUTPUT[1]:
        return ImageModel(view, constants, known, "calibrated" if constants.calibrated else "nominal", images)
    return ImageModel(view, constants, apparent_per_mu, "unscaled", images)


def _noise_mu(residual: Array, view: View) -> float:
    """The white noise that would disturb a leaf as much as this residual, whose pixels are not independent."""
    field = view.on_panel & (gaussian_filter(view.planned_mu, 3) > 0.02 * view.planned_mu.max())
    smoothed = gaussian_filter(residual, _NOISE_SCALE_MM)[field if field.any() else view.on_panel]
    return float(np.sqrt(4 * np.pi * np.prod(_NOISE_SCALE_MM) * np.mean(smoothed**2)) + 1e-4 * view.planned_mu.max())


def _image_fit(
    model: ImageModel, state: Linearised, values: Array, covariance: Array, own_offset_mm: Array, own_sigma_mm: Array
) -> ImageFit:
    unknowns = {name: values[places] for name, places in model.unknowns.places.items()}
    blur = model.unknowns.places["blur_weights"]
    return ImageFit(
        model.view,
        model.constants,
        model.scale,
        model.output_per_mu,
        unknowns,
        output=float(values[blur] @ OUTPUT_OF_BLUR),
        output_sigma=float(np.sqrt(OUTPUT_OF_BLUR @ covariance[np.ix_(blur, blur)] @ OUTPUT_OF_BLUR)),
        measured_mu=state.measured,
        modelled_mu=state.modelled,
        log_profile=model.profile_terms * unknowns["profile"][:, None, None],
        own_offset_mm=own_offset_mm,
        own_sigma_mm=np.hypot(own_sigma_mm, model.constants.leaf_gap_sigma_mm / 2),
        primary_mu=(state.primary() + (state.measured - state.modelled) * model.view.on_panel)
        / values[blur][CORE].sum(),
        as_planned_mu=lambda: model.linearise(np.zeros((model.view.beam.mlc.pair_count, 2)), values).modelled,
    )

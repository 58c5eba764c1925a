"""Reading images: the fit of each, and what the fit leaves unexplained."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_gradient_magnitude
from threadpoolctl import threadpool_limits

from leafwise.imaging.brief_faults import BriefFault, find_brief_faults
from leafwise.imaging.constants import Constants
from leafwise.imaging.fit import fit_image
from leafwise.imaging.fitted import ImageFit
from leafwise.imaging.header import stated_share
from leafwise.imaging.matching import Match
from leafwise.imaging.stretches import as_stated
from leafwise.imaging.views import View, make_view
from leafwise.memory import keep_freed_memory
from leafwise.types import Array, Beam

FEW_PAIRS = 5  # more unexplained ones may point to the beam, not to its leaves
_MISFIT_OF_PEAK, _MISFIT_OF_MU = 0.04, 0.01  # summed; the second covers leakage, which rules a picket fence
_MISFIT_SCALE_MM = 1.2
_EDGE_MM = 0.3  # how far a jaw's edge may be from straight and square
_MOST_THREADS = 4  # each holds a fit in memory

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class ImageReading:
    beam: Beam  # as planned; the fit's own is as much of it as the header says was delivered
    fit: ImageFit
    brief_faults: list[BriefFault]
    missed: Array  # the pixels at which the model plainly misses the image

    @property
    def unexplained(self) -> Array:
        """The pairs whose rows no constant offsets explain."""
        mlc = self.beam.mlc
        pairs = mlc.pairs_at(self.fit.view.across_mm[self.missed.any(axis=1)]).ravel()
        return np.isin(np.arange(mlc.pair_count), [*pairs, *(each.pair for each in self.brief_faults)])

    @property
    def widely_unexplained(self) -> bool:
        """The beam as a whole is not the plan's, so its offsets mean nothing."""
        view = self.fit.view
        lit_pairs = np.unique(self.beam.mlc.pairs_at(view.across_mm[view.planned_mu.any(axis=1)])).size
        return bool(self.unexplained.sum() > max(FEW_PAIRS, lit_pairs / 3))


def read_view(view: View, planned: Beam, constants: Constants) -> ImageReading:
    fit, trial = fit_image(view, constants)
    limit_mu = _MISFIT_OF_PEAK * fit.modelled_mu.max() + _MISFIT_OF_MU * view.beam.weight_mu
    limit_mu += _EDGE_MM * gaussian_gradient_magnitude(fit.modelled_mu, _MISFIT_SCALE_MM)
    missed = np.abs(gaussian_filter(fit.residual_mu, _MISFIT_SCALE_MM)) > limit_mu
    return ImageReading(planned, fit, find_brief_faults(fit, trial), missed)


def read_match(match: Match, constants: Constants) -> ImageReading:
    """Return the reading of an image. One that states other MU than the plan's is fitted to what they would give."""
    readings = []
    for beam in as_stated(match.beam, stated_share(match.image, match.beam)):
        readings.append(read_view(make_view(match.image, beam, match.inverted), match.beam, constants))
        if not readings[-1].unexplained.any():
            return readings[-1]
    return min(readings, key=lambda each: each.fit.misfit_share)


def on_all_cores(function: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """Return the result of each job, with one image to a core."""
    keep_freed_memory()
    with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        return list(threads.map(function, jobs))

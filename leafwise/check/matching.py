"""Finding the beam that a portal image shows, by its header and by its content."""

from collections.abc import Sequence

import numpy as np

from leafwise.check.evidence import ANGLE_TOLERANCE_DEG
from leafwise.errors import Refusal
from leafwise.fluence import fluence
from leafwise.frames import angle_between_deg
from leafwise.leaf_errors.fit.constants import nominal_constants
from leafwise.leaf_errors.fit.solve import fit_images
from leafwise.leaf_errors.fit.views import likeness, make_view
from leafwise.types import Beam, Image

_MIN_LIKENESS = 0.7
CLOSE_LIKENESS = 0.02  # beams this near the best are told apart by fitting each
_MIN_MU_SHARE = 0.05  # less than this is a frame, not an interrupted beam


def match_beam(image: Image, beams: Sequence[Beam]) -> Beam:
    """Of beams that fit equally, the first. The plan's UID plays no part, since exports change it.

    The beam that the header names is taken if the image is at all like it: were another beam
    delivered in its place, checking that other one would pass a wrong delivery.
    """
    named = [beam for beam in beams if beam.number == image.beam_number]
    for candidates in (named, beams):
        if image.mu and candidates and all(image.mu < _MIN_MU_SHARE * (beam.mu or 0) for beam in candidates):
            raise Refusal(
                f"{image.source}: it holds only {image.mu:.1f} MU, so is a single frame; export the integrated image"
            )
        scores = [abs(likeness(image, beam)) for beam in candidates]
        if max(scores, default=0) >= _MIN_LIKENESS:
            break
    else:
        raise Refusal(
            f"{image.source}: it is like none of the plan's beams; is it of another plan, or a single cine frame?"
        )
    close = [beam for beam, score in zip(candidates, scores, strict=True) if score >= max(scores) - CLOSE_LIKENESS]
    if len({beam.number for beam in named}) == 1 and candidates is not named:
        raise Refusal(f"{image.source}: it names beam {image.beam_number}, but is like beam {close[0].number} instead")
    close = [beam for beam in close if gantry_error_deg(image, beam) <= ANGLE_TOLERANCE_DEG] or close
    if len(close) == 1:
        return close[0]
    distinct: dict[bytes, Beam] = {}
    for beam in close:
        distinct.setdefault(fluence([beam]).tobytes(), beam)
    return close[0] if len(distinct) == 1 else min(distinct.values(), key=lambda beam: _misfit(image, beam))


def gantry_error_deg(image: Image, beam: Beam) -> float:
    """From the nearest angle that the beam passes through, since a header gives one moment of an arc."""
    if image.gantry_deg is None:
        return 0.0
    path_deg = beam.gantry_path_deg
    return max(
        float(angle_between_deg(image.gantry_deg, (path_deg.min() + path_deg.max()) / 2) - np.ptp(path_deg) / 2), 0
    )


def _misfit(image: Image, beam: Beam) -> tuple[bool, float]:
    """An open field and a sweep across it differ in level alone, so a plausible output comes first."""
    (fitted,) = fit_images([make_view(image, beam)], [nominal_constants(beam.mlc, image)]).images
    return fitted.scale == "unscaled", fitted.misfit_share

"""Where an image's header departs from a planned beam."""

from collections.abc import Iterator

import numpy as np

from leafwise.frames import angle_between_deg
from leafwise.tolerances import ANGLE_TOLERANCE_DEG, JAW_TOLERANCE_MM, mu_disagreement
from leafwise.types import Beam, Image, Settings

_ENERGY_TOLERANCE_MV = 0.25
_WIDEST_JAW_MM = 200


def header_disagreements(image: Image, beam: Beam) -> list[str]:
    """Return each stated value that is not the plan's, in any of the image's exposures."""
    cause = "the beam was interrupted: " if stated_share(image, beam) < 1 else ""
    found = [cause + each for each in mu_disagreement(beam.mu, image.mu)]
    for settings in (image, *image.later_exposures):
        found += _settings_disagreements(settings, beam)
    return list(dict.fromkeys(found))


def stated_share(image: Image, beam: Beam) -> float:
    """Return the stated MU over the planned MU; exactly 1 where they agree or either is unknown."""
    return image.mu / beam.mu if image.mu and beam.mu and mu_disagreement(beam.mu, image.mu) else 1.0


def _settings_disagreements(stated: Settings, beam: Beam) -> Iterator[str]:
    if stated.energy_mv and beam.energy_mv and abs(stated.energy_mv - beam.energy_mv) > _ENERGY_TOLERANCE_MV:
        yield f"the energy was {stated.energy_mv:g} MV, not {beam.energy_mv:g} MV"
    if stated.unflattened is not None and stated.unflattened != (beam.fluence_mode == "FFF"):
        yield "the beam was FFF, not flattened" if stated.unflattened else "the beam was flattened, not FFF"
    if stated.gantry_deg is not None:
        # From the nearest angle that the beam passes through, since a header gives one moment of an arc.
        path_deg = beam.gantry_path_deg
        error_deg = angle_between_deg(stated.gantry_deg, (path_deg.min() + path_deg.max()) / 2) - np.ptp(path_deg) / 2
        if error_deg > ANGLE_TOLERANCE_DEG:
            yield f"the gantry was {error_deg:.1f}° off"
    if stated.collimator_deg is not None:
        error_deg = angle_between_deg(stated.collimator_deg, beam.collimator_deg[0])
        if error_deg > ANGLE_TOLERANCE_DEG:
            yield f"the collimator was {error_deg:.1f}° off"
    for axis, track_mm in zip(beam.mlc.axes, (beam.jaws_along_mm, beam.jaws_across_mm), strict=True):
        track_mm = track_mm.clip(-_WIDEST_JAW_MM, _WIDEST_JAW_MM)
        stated_mm = stated.jaws_mm.get(axis, track_mm[0]).clip(-_WIDEST_JAW_MM, _WIDEST_JAW_MM)
        nearest_mm = stated_mm.clip(track_mm.min(axis=0), track_mm.max(axis=0))
        for side in np.flatnonzero(np.abs(stated_mm - nearest_mm) > JAW_TOLERANCE_MM):
            yield f"jaw {axis}{side + 1} was at {stated_mm[side]:.1f} mm, not {nearest_mm[side]:.1f} mm"

"""What one image says beyond the leaves' offsets: where it departs from the plan, and what it leaves in doubt."""

from collections.abc import Iterator

import numpy as np

from leafwise.imaging.constants import PROFILE_RADII_MM, nominal_transmission
from leafwise.imaging.fitted import ImageFit
from leafwise.imaging.header import header_disagreements
from leafwise.imaging.model import jaw_moves_mm
from leafwise.imaging.reading import ImageReading
from leafwise.imaging.registration import REACH_MM
from leafwise.tolerances import ANGLE_TOLERANCE_DEG

OUTPUT_LIMITS = {True: 0.03, False: 0.05}  # by whether the machine's own output is known
OUTPUT_SIGMAS = 3.5  # a looser reading must also be this far off
_CHECKED_OUTPUT_SIGMA = 0.012  # above this, the output is more assumed than measured
_MAX_JAW_EDGE_MM = 2.5  # radiation edges of healthy jaws read up to 1.6 mm off
_MAX_OFF_PANEL_SHARE = 0.01  # of the fluence
_MAX_TILT, _MAX_BOWL = 0.1, 0.15  # of the beam's profile, across the field
_WEDGE_TILT = 0.08  # per 100 mm; small fields far apart can mimic a gentler one
_MAX_ZOOM, _MAX_STRETCH_MM = 0.015, 1.0  # the second is of the whole field, and rules small ones
_MAX_SAG_MM = 1.0
_STRAY_OF_PEAK, _STRAY_OF_MU = 0.08, 0.03  # summed: scatter and leakage


def disagreements(reading: ImageReading) -> list[str]:
    """Return how the image contradicts the plan. Each of these fails a check."""
    fit, beam = reading.fit, reading.beam
    found = header_disagreements(fit.view.image, beam)
    if reading.stopped_at:
        return [*found, _interruption(reading.stopped_at)]
    if _output_is_off(fit) and _output_speaks_for_mu(fit):
        found.append(f"the image shows {fit.output:.1%} of the {'stated' if found else 'planned'} MU")
    return found if reading.widely_unexplained else [*found, *_misplaced_jaws(fit)]


def doubts(reading: ImageReading) -> list[str]:
    """Return what is odd about the image, or missing from it. Each of these bars a pass."""
    if reading.stopped_at:
        return []
    others = [] if reading.widely_unexplained else [*_beam_doubts(reading.fit), *_panel_doubts(reading.fit)]
    return [*_unexplained(reading), *_output_doubts(reading.fit), *others]


def flaws(reading: ImageReading) -> list[str]:
    """Return all that the pixels show to be amiss, apart from the offsets and the output."""
    fit = reading.fit
    if reading.stopped_at:
        return [_interruption(reading.stopped_at)]
    return [*_unexplained(reading), *_misplaced_jaws(fit), *_beam_doubts(fit), *_panel_doubts(fit)]


def not_checked(reading: ImageReading) -> list[str]:
    """Return what the image cannot show."""
    fit, image = reading.fit, reading.fit.view.image
    output_checked = fit.scaled and fit.output_sigma <= _CHECKED_OUTPUT_SIGMA
    checked = {
        "mu": reading.beam.mu and (image.mu or output_checked),
        "output": output_checked,
        "energy": image.energy_mv,
        "gantry": image.gantry_deg is not None,
    }
    return [name for name, shown in checked.items() if not shown]


def _interruption(share: float) -> str:
    return f"the beam was interrupted: the image shows only its first {share:.0%}"


def _unexplained(reading: ImageReading) -> Iterator[str]:
    fit, mlc = reading.fit, reading.beam.mlc
    if not reading.widely_unexplained:
        for fault in reading.brief_faults:
            yield (
                f"leaf {mlc.label(fault.pair)} {fault.moved} seems about {fault.size_mm:+.0f} mm off from "
                f"{fault.start:.0%} to {fault.end:.0%} of the MU, as with a stuck or stalling leaf"
            )
    if reading.widely_unexplained or (reading.missed.any() and not reading.brief_faults):
        row, column = np.unravel_index(np.abs(fit.residual_mu).argmax(), reading.missed.shape)
        worst, pair = (
            fit.residual_mu[row, column] / fit.modelled_mu.max(),
            mlc.pairs_at(fit.view.across_mm[[row]])[0, 0],
        )
        cause = (
            "an interrupted delivery or the wrong beam" if reading.widely_unexplained else "a stuck or stalling leaf"
        )
        leaf = f"leaf {mlc.label(pair)}" if pair >= 0 else "the edge of the MLC"
        yield (
            f"no leaf offsets explain the image over {reading.unexplained.sum()} pair(s), as with {cause}; it is "
            f"{abs(worst):.0%} of the peak too {'high' if worst > 0 else 'low'} at {leaf}, "
            f"{fit.view.along_mm[column]:+.0f} mm along"
        )


def _misplaced_jaws(fit: ImageFit) -> Iterator[str]:
    for (axis, side), move_mm in np.ndenumerate(jaw_moves_mm(fit.values)):
        if abs(move_mm) > _MAX_JAW_EDGE_MM:
            yield f"the edge of jaw {fit.view.beam.mlc.axes[axis]}{side + 1} is {abs(move_mm):.1f} mm from the plan's"


def _output_doubts(fit: ImageFit) -> Iterator[str]:
    if fit.view.beam.mu is None:
        yield "the plan gives no MU, so they were not checked"
    elif not (fit.view.absolute or fit.constants.calibrated):
        yield "the image has no absolute scale (CU), so it cannot pass until the machine is calibrated"
    elif _output_is_off(fit) and not _output_speaks_for_mu(fit):
        yield f"the image shows {fit.output:.1%} of the nominal output; if so always, calibrate"


def _beam_doubts(fit: ImageFit) -> Iterator[str]:
    view, beam, values = fit.view, fit.view.beam, fit.values
    stray_mu = view.stray_signal / np.exp(values["output"][0])
    if stray_mu > _STRAY_OF_PEAK * fit.modelled_mu.max() + _STRAY_OF_MU * beam.weight_mu:
        yield f"{stray_mu:.0f} MU reached the panel well outside the planned field, as through a stray leaf"
    field_mm = view.positions_mm(fit.placement)[view.planned_mu > 0.2 * view.planned_mu.max()]
    tilts = values["profile_tilts"][:2]
    # Off the axis, an unflattened beam's own fall looks like a tilt.
    wedged = not beam.fluence_mode and np.hypot(*tilts) > _WEDGE_TILT
    if wedged and (tilt := np.ptp(field_mm @ tilts / 100)) > _MAX_TILT:
        yield f"the beam tilts by {tilt:.0%} across the field, as with a wedge"
    rises = np.cumsum(np.r_[0, values["profile_slopes"] * np.diff(PROFILE_RADII_MM) / 100])
    # An unflattened beam falls off the axis, and so does what passes a slit.
    may_fall = beam.fluence_mode or view.planned_mu.max() < 0.15 * beam.weight_mu
    if not may_fall and (bowl := np.ptp(np.interp(np.hypot(*field_mm.T), PROFILE_RADII_MM, rises))) > _MAX_BOWL:
        yield f"the beam varies by {bowl:.0%} from the axis outwards, as with the wrong fluence mode"
    if (transmission := values["transmission"].max()) > 2 * nominal_transmission(beam.mlc) + 0.01:
        yield f"the leaves seem to transmit {transmission:.1%}"
    # The image cannot tell the leaves' sag from the panel's along them.
    sag_mm = values["panel_sag_mm"].reshape(2, 2) @ view.axes[0] + [values["leaf_sag_mm"][0] * view.axes[0, 0], 0]
    if np.hypot(*sag_mm) > _MAX_SAG_MM:
        yield f"the banks or the panel move by {np.hypot(*sag_mm):.1f} mm either way as the gantry turns"


def _panel_doubts(fit: ImageFit) -> Iterator[str]:
    view, values, expected = fit.view, fit.values, fit.constants.values
    if (share := view.planned_mu[~fit.on_panel].sum() / view.planned_mu.sum()) > _MAX_OFF_PANEL_SHARE:
        yield f"{share:.0%} of the fluence misses the panel"
    if (shift_mm := np.abs(values["panel_shift_mm"] - expected["panel_shift_mm"]).max()) > REACH_MM - 1:
        yield f"the panel seems {shift_mm:.1f} mm out of place"
    if (turn_deg := abs(values["panel_turn_deg"] - expected["panel_turn_deg"])[0]) > ANGLE_TOLERANCE_DEG:
        yield f"the collimator or the panel is turned by {turn_deg:.1f}°"
    field_mm = np.array([view.planned_mu.any(axis=axis).sum() for axis in (0, 1)])
    if (np.abs(values["panel_zoom"]) > np.maximum(_MAX_ZOOM, _MAX_STRETCH_MM / field_mm)).any():
        yield "the image's scale does not agree with its stated distance"


def _output_speaks_for_mu(fit: ImageFit) -> bool:
    """Uncalibrated, an odd output may be the panel's own: if the header has the MU, or the scale is quite another."""
    return fit.constants.output_learnt or (fit.view.image.mu is None and fit.scaled)


def _output_is_off(fit: ImageFit) -> bool:
    if not (fit.view.beam.mu and fit.view.absolute):
        return False
    limit = max(OUTPUT_LIMITS[fit.constants.output_learnt], OUTPUT_SIGMAS * fit.output_sigma)
    return not fit.scaled or abs(np.log(fit.output)) > limit

"""Where a beam stopped, for an image whose header does not give its MU."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize_scalar

from leafwise.imaging.fitted import ImageFit
from leafwise.imaging.stretches import stretch_of
from leafwise.imaging.views import with_leakage_mu

_SHARES = np.linspace(0.1, 1, 19)
_BLUR_MM = 2.5  # so that the plain fluence will do
_CLEARLY_BETTER = 0.8


def likely_stop(fit: ImageFit) -> float | None:
    """Return the share of the MU after which the beam seems to have stopped; None if the whole beam fits as well."""
    view, seen = fit.view, fit.on_panel
    signal = gaussian_filter(view.signal(fit.placement), _BLUR_MM)[seen]

    def misfit(share: float) -> float:
        fluence_mu = with_leakage_mu(stretch_of(view.beam, 0, share), *view.edges_mm)
        expected_mu = (gaussian_filter(fluence_mu, _BLUR_MM) + 0.15 * gaussian_filter(fluence_mu, 6 * _BLUR_MM))[seen]
        return float(1 - np.corrcoef(signal, expected_mu)[0, 1] ** 2) if expected_mu.any() else 1.0

    misfits, step = list(map(misfit, _SHARES)), _SHARES[1] - _SHARES[0]
    near = _SHARES[np.argmin(misfits)]
    best = minimize_scalar(misfit, bounds=(near - step, min(near + step, 1)), options={"xatol": 0.001})
    return float(best.x) if best.fun < _CLEARLY_BETTER * misfits[-1] else None

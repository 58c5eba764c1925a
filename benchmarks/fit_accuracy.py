"""The fit on simulated images of the real VMAT plans: with every leaf up to 5 mm off, and with none."""

import numpy as np
import pandas as pd
from machines import NOMINAL_GAP_AND_TRANSMISSION, images_of, random_panel, real_plans

from leafwise.check.calibration import calibrate
from leafwise.check.images import image_evidence
from leafwise.check.leaves import check
from leafwise.exposure import moments, visibility
from leafwise.leaf_errors.fit.views import make_view
from leafwise.mlcs import KNOWN_MLCS
from leafwise.offsets import with_offsets
from leafwise.simulation.cohorts import synthetic_cohort
from leafwise.types import Array, Plan

OFF_NOMINAL = {"gap_change_mm": 0.3, "shift_mm": (0.4, -0.3)}
CALIBRATION_PLANS = 6


def well_exposed(plan: Plan) -> Array:
    """Leaves that are exposed, with their pair open, for 30% of the MU."""
    open_mu = 0.0
    for beam in plan.beams:
        fractions, shares = moments(beam.fraction)
        visible, gap_mm = visibility(beam, fractions)
        open_mu += beam.weight_mu * np.tensordot(shares, visible & (gap_mm > 0.5)[..., None], 1)
    return np.asarray(open_mu >= 0.3 * sum(beam.weight_mu for beam in plan.beams))


def main() -> None:
    rng, tables = np.random.default_rng(2), []
    for mlc in NOMINAL_GAP_AND_TRANSMISSION:
        good = [
            beam
            for plan in synthetic_cohort("prostate", CALIBRATION_PLANS, KNOWN_MLCS[mlc], 0, "calibration")
            for beam in plan.beams
        ]
        (constants,) = calibrate(
            [make_view(random_panel(mlc, rng, **OFF_NOMINAL).image_of(beam, rng), beam) for beam in good]
        ).values()
        print(mlc, constants, flush=True)
        for plan in real_plans(mlc):
            true_mm = rng.uniform(-5, 5, (plan.mlc.pair_count, 2))
            delivered = with_offsets(plan, true_mm)
            nominal, shifted = (images_of(delivered, random_panel(mlc, rng, **each), rng) for each in ({}, OFF_NOMINAL))
            cases = {
                "off nominal, calibrated": (shifted, {f"{beam.energy} at 100 cm": constants for beam in plan.beams}),
                "off nominal, uncalibrated": (shifted, {}),
                "nominal, uncalibrated": (nominal, {}),
            }
            for case, (images, calibration) in cases.items():
                evidence, counted = image_evidence(plan, images, [], calibration), well_exposed(delivered)
                error_mm = np.abs(np.nan_to_num(evidence.offset_mm) - true_mm)[counted]
                sigma_mm = np.sqrt(np.diag(evidence.covariance_mm2)).reshape(-1, 2)[counted]
                tables.append(pd.DataFrame({"case": case, "mlc": mlc, "error_mm": error_mm, "sigma_mm": sigma_mm}))
                if findings := evidence.disagreements + evidence.gaps:
                    print(" ", plan.geometry_hash, case, findings, flush=True)
            healthy = images_of(plan, random_panel(mlc, rng, **OFF_NOMINAL), rng)
            result = check(image_evidence(plan, healthy, [], cases["off nominal, calibrated"][1]))
            print(" ", plan.geometry_hash, "without faults:", result.verdict, result.reasons, flush=True)
    leaves = pd.concat(tables).eval("covered = error_mm <= 2 * sigma_mm")
    summary = (
        pd.concat([leaves, leaves.assign(mlc="all")])
        .groupby(["case", "mlc"])
        .agg(
            leaves=("error_mm", "size"),
            mean_error_mm=("error_mm", "mean"),
            largest_mm=("error_mm", "max"),
            median_sigma_mm=("sigma_mm", "median"),
            within_two_sigma=("covered", "mean"),
        )
    )
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()

"""Checking a delivery with a machine's network."""

import numpy as np

from leafwise.check.evidence import Evidence
from leafwise.check.positions import LIMITS_MM
from leafwise.check.verdict import CheckResult, LeafResult, judge, leaf_status
from leafwise.leaf_errors.classes import MAX_OFFSET_MM
from leafwise.leaf_errors.model import LeafModel, Reading, read_offsets
from leafwise.leaf_errors.response import PlanResponse
from leafwise.types import BANKS, Array

_FIGURE_NAMES = {"mean_mm": "mean", "rms_mm": "RMS", "p95_mm": "95th-percentile", "peak_mm": "peak"}


def check_with_cnn(evidence: Evidence, model: LeafModel, tolerance_mm: float) -> CheckResult:
    mlc, exposure, positions = evidence.beams[0].mlc, evidence.exposure, evidence.positions
    reading = _scan(evidence, model)
    statuses = leaf_status(reading.offset_mm, reading.sigma_mm, reading.sure, tolerance_mm)
    past_limits = positions.past_limits(tolerance_mm)
    leaves, gaps = [], list(evidence.gaps)
    for pair, side in np.ndindex(mlc.pair_count, len(BANKS)):
        leaf = (pair, side)
        number, layer = (
            int(mlc.leaf_numbers[pair]),
            mlc.layers[mlc.layer_of_pair[pair]].name if len(mlc.layers) > 1 else None,
        )
        if not exposure.exposed[leaf]:
            leaves.append(LeafResult(number, BANKS[side], "unseen", layer))
            if (peak_mm := positions.peak_in_field_mm[leaf]) > max(LIMITS_MM["peak_mm"], tolerance_mm):
                gaps.append(
                    f"leaf {mlc.label(pair)} {BANKS[side]} is barely exposed, but was {peak_mm:.1f} mm off in the field"
                )
            continue
        status, note = str(statuses[leaf]), ""
        if exceeded := [name for name, past in past_limits.items() if past[leaf]]:
            status, note = (
                "out",
                f"{_FIGURE_NAMES[exceeded[0]]} position error {getattr(positions, exceeded[0])[leaf]:.1f} mm",
            )
        elif status == "out":
            status, note = "doubtful", "its recorded positions do not bear this offset out"
        elif not exposure.opens[pair]:
            note = "its pair never opens, so the fluence says nothing of it"
        elif np.isnan(reading.offset_mm[leaf]):
            note = f"no offsets within ±{MAX_OFFSET_MM} mm explain its pair"
        elif not reading.sure[leaf]:
            note = "the network is unsure"
        figures = vars(reading) | {name: getattr(positions, name) for name in _FIGURE_NAMES}
        values = {name: _number(each[leaf]) for name, each in figures.items()}
        leaves.append(LeafResult(number, BANKS[side], status, layer, note=note, **values))
    verdict, reasons = judge(leaves, evidence.disagreements, gaps)
    return CheckResult(verdict, reasons, evidence.basis, [beam.number for beam in evidence.beams], tolerance_mm, leaves)


def _scan(evidence: Evidence, model: LeafModel) -> Reading:
    """For every pair of the MLC; NaN for those not scanned."""
    counted, response = evidence.exposure.counted, PlanResponse(evidence.beams)
    whole = {name: np.full(counted.shape, np.nan) for name in ("offset_mm", "sigma_mm", "confidence")}
    if len(pairs := np.flatnonzero(counted.any(axis=1))) and response.planned.any():
        for name, values in vars(read_offsets(model.scan(response, evidence.image, pairs))).items():
            whole[name][pairs] = values
    return Reading(**whole)


def _number(value: Array) -> float | None:
    return None if np.isnan(value) else round(float(value), 3)

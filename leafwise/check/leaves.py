"""From evidence to each leaf's result, by least squares or with a machine's network."""

from typing import TYPE_CHECKING, Any

import numpy as np

from leafwise.banks import GAP_AND_SHIFT, Banks, banks_of
from leafwise.check.evidence import Evidence
from leafwise.check.positions import LIMITS_MM
from leafwise.check.verdict import (
    DEFAULT_TOLERANCE_MM,
    STANDS_OUT_MM,
    STANDS_OUT_SIGMAS,
    BankResult,
    CheckResult,
    LeafResult,
    PairResult,
    judge,
    leaf_status,
)
from leafwise.leaf_errors.classes import MAX_OFFSET_MM
from leafwise.leaf_errors.reading import Reading, read_offsets
from leafwise.leaf_errors.response import PlanResponse
from leafwise.types import BANKS, Array, Mlc

if TYPE_CHECKING:
    from leafwise.leaf_errors.model import LeafModel

_OUT_SIGMAS = 4.0
_FIGURE_NAMES = {"mean_mm": "mean", "rms_mm": "RMS", "p95_mm": "95th-percentile", "peak_mm": "peak"}


def check(
    evidence: Evidence, tolerance_mm: float = DEFAULT_TOLERANCE_MM, network: "LeafModel | None" = None
) -> CheckResult:
    """With a network the offsets are its own, but it cannot clear a leaf that least squares does not."""
    mlc, exposed = evidence.beams[0].mlc, evidence.exposure.exposed
    offset_mm, covariance_mm2 = evidence.offset_mm, evidence.covariance_mm2
    figures = {"offset_mm": offset_mm, "sigma_mm": np.sqrt(np.diag(covariance_mm2)).reshape(-1, 2)}
    statuses = leaf_status(offset_mm, figures["sigma_mm"], ~evidence.unexplained, tolerance_mm)
    banks = banks_of(mlc, np.where(exposed, offset_mm, np.nan), covariance_mm2)
    stands_out = np.abs(banks.from_bank_mm) >= np.maximum(STANDS_OUT_MM, STANDS_OUT_SIGMAS * banks.from_bank_sigma_mm)
    # Where the panel may be what has moved, an offset blames its leaf only if it is clear of that doubt.
    blamed = (np.abs(offset_mm) > _OUT_SIGMAS * figures["sigma_mm"]) | (
        stands_out & (np.abs(banks.from_bank_mm) > tolerance_mm)
    )
    uncertain = (statuses == "out") & ~blamed
    statuses[uncertain] = "doubtful"
    remarks = {
        "no offset explains its row of the image": evidence.unexplained,
        "too little of this leaf is in the image to measure it": np.isnan(offset_mm),
        "past the tolerance, but too uncertain to be called out": uncertain,
    }
    notes = np.select(list(remarks.values()), list(remarks), "").astype(object)
    figures["from_bank_mm"] = banks.from_bank_mm
    for number, (own_mm, own_sigma_mm) in evidence.by_beam.items():
        # One beam says less than all, and there are many such readings, so each must stand clear of its noise.
        past = (np.abs(own_mm) > np.maximum(tolerance_mm, 2.5 * own_sigma_mm)) & (statuses != "out")
        statuses[past] = np.where(np.abs(own_mm) > 4 * own_sigma_mm, "out", "doubtful")[past]
        notes[past] = [f"{each:+.1f} mm in beam {number} alone" for each in own_mm[past]]
    if evidence.positions:
        figures |= {name: getattr(evidence.positions, name) for name in _FIGURE_NAMES}
        for name, past in reversed(evidence.positions.past_limits(tolerance_mm).items()):
            statuses[past] = "out"
            notes[past] = [f"{_FIGURE_NAMES[name]} position error {each:.1f} mm" for each in figures[name][past]]
    if network:
        reading = _scan(evidence, network)
        statuses, notes = _with_network(reading, statuses, notes, evidence, tolerance_mm)
        figures |= vars(reading)
        offset_mm, covariance_mm2 = reading.offset_mm, np.diag(np.nan_to_num(reading.sigma_mm).ravel() ** 2)
        banks = banks_of(mlc, np.where(exposed, offset_mm, np.nan), covariance_mm2)

    leaves, gaps = [], [*evidence.unchecked, *evidence.gaps]
    for leaf in np.ndindex(exposed.shape):
        number, bank, layer = int(mlc.leaf_numbers[leaf[0]]), BANKS[leaf[1]], _layer(mlc, leaf[0])
        if exposed[leaf]:
            values: dict[str, Any] = {
                name: None if np.isnan(each[leaf]) else _rounded(each[leaf]) for name, each in figures.items()
            }
            values |= {"note": str(notes[leaf]), "stands_out": bool(stands_out[leaf])}
            leaves.append(LeafResult(number, bank, str(statuses[leaf]), layer, **values))
            continue
        leaves.append(LeafResult(number, bank, "unseen", layer))
        if (error_mm := evidence.in_field_mm[leaf]) > max(LIMITS_MM["peak_mm"], tolerance_mm):
            gaps.append(
                f"leaf {mlc.label(leaf[0])} {bank} is barely exposed, but was {error_mm:.1f} mm off in the field"
            )
    offset_mm = np.where(exposed, offset_mm, np.nan)
    return CheckResult(
        *judge(leaves, evidence.disagreements, gaps, open_field="leaves" in evidence.not_checked),
        not_checked=list(evidence.not_checked),
        basis=evidence.basis,
        beams=[beam.number for beam in evidence.beams],
        tolerance_mm=tolerance_mm,
        method="cnn" if network else "fit",
        leaves=leaves,
        pairs=_pairs(mlc, offset_mm, covariance_mm2),
        banks=_banks(mlc, banks),
    )


def _scan(evidence: Evidence, network: "LeafModel") -> Reading:
    """For every pair of the MLC; NaN for those not scanned."""
    beams, image = evidence.fluences()
    counted, response = evidence.exposure.counted, PlanResponse(beams)
    whole = {name: np.full(counted.shape, np.nan) for name in ("offset_mm", "sigma_mm", "confidence")}
    if len(pairs := np.flatnonzero(counted.any(axis=1))) and response.planned.any():
        for name, values in vars(read_offsets(network.scan(response, image, pairs))).items():
            whole[name][pairs] = values
    return Reading(**whole)


def _with_network(
    reading: Reading, statuses: Array, notes: Array, evidence: Evidence, tolerance_mm: float
) -> tuple[Array, Array]:
    own = leaf_status(reading.offset_mm, reading.sigma_mm, reading.sure, tolerance_mm)
    remarks = {
        "its pair never opens, so the fluence says nothing of it": ~evidence.exposure.opens[:, None],
        f"no offsets within ±{MAX_OFFSET_MM} mm explain its pair": np.isnan(reading.offset_mm),
        "the network is unsure": ~reading.sure,
        "least squares reads it otherwise": (own != statuses) & (own != "doubtful"),
    }
    notes = np.where(notes != "", notes, np.select(list(remarks.values()), list(remarks), ""))
    return np.where((statuses == "out") | (statuses == own), statuses, "doubtful"), notes


def _pairs(mlc: Mlc, offset_mm: Array, covariance_mm2: Array) -> list[PairResult]:
    results = []
    for pair in np.flatnonzero(~np.isnan(offset_mm).any(axis=1)).tolist():
        own = slice(2 * pair, 2 * pair + 2)
        sigmas_mm = np.sqrt(np.diag(GAP_AND_SHIFT @ covariance_mm2[own, own] @ GAP_AND_SHIFT.T))
        figures = np.column_stack([GAP_AND_SHIFT @ offset_mm[pair], sigmas_mm]).ravel()
        results.append(PairResult(int(mlc.leaf_numbers[pair]), _layer(mlc, pair), *map(_rounded, figures)))
    return results


def _banks(mlc: Mlc, banks: Banks) -> list[BankResult]:
    layers = [layer.name if len(mlc.layers) > 1 else None for layer in mlc.layers]
    return [
        BankResult(
            BANKS[bank % 2], layers[bank // 2], _rounded(offset_mm), _rounded(banks.covariance_mm2[bank, bank] ** 0.5)
        )
        for bank, offset_mm in enumerate(banks.offset_mm)
        if not np.isnan(offset_mm)
    ]


def _layer(mlc: Mlc, pair: int) -> str | None:
    return mlc.layers[mlc.layer_of_pair[pair]].name if len(mlc.layers) > 1 else None


def _rounded(value: Array | np.floating) -> float:
    return round(float(value), 3) + 0.0

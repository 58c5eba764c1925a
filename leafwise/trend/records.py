"""What is kept of a check, for trends. It names no patient, UID or file."""

import gzip
import json
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from leafwise.check.evidence import Evidence
from leafwise.check.machine_models import MachineModels
from leafwise.check.verdict import CheckResult
from leafwise.errors import require_known_format
from leafwise.mlcs import describe_mlc
from leafwise.prediction.folder import MIN_COVERAGE
from leafwise.prediction.motion import MOVING_MM_PER_S, paper_velocity_mm_per_s
from leafwise.prediction.pairing import pair_delivery
from leafwise.types import Image, Log, Plan

FORMAT = 1
MAX_SIGMA_MM = 0.75  # a looser reading would only add noise
_EVIDENCE = {Image: "images", Log: "positions", Plan: "plans"}
_MIN_MOVING = 100  # leaf positions


@dataclass(frozen=True)
class ModelFit:
    """Mean absolute errors of the logged moving leaves."""

    version: str
    predicted_mm: float
    planned_mm: float


@dataclass(frozen=True)
class Record:
    machine: str
    deliveries: list[str]  # a hash of each file, with each beam checked
    time: datetime
    plan: str  # its geometry hash
    mlc: str
    evidence: str  # 'measured images', 'logged positions', ...
    verdict: str
    calibration: str | None
    offsets_mm: dict[str, float]  # by leaf and bank: '30 A', 'MLCX2 14 B'
    model_fit: ModelFit | None


_RECORDS = TypeAdapter(list[Record])


def record_of(
    machine: str,
    plan: Plan,
    deliveries: Sequence[Plan | Image | Log],
    digests: list[str],
    time: datetime,
    evidence: Evidence,
    result: CheckResult,
    models: MachineModels,
) -> Record:
    offsets_mm = {
        leaf.name: leaf.offset_mm
        for leaf in result.leaves
        if leaf.offset_mm is not None and (leaf.sigma_mm or 0) <= MAX_SIGMA_MM
    }
    return Record(
        machine,
        sorted({f"{digest} {beam}" for digest in digests for beam in result.beams}),
        time,
        plan.geometry_hash,
        describe_mlc(plan.mlc),
        f"{evidence.basis} {_EVIDENCE[type(deliveries[0])]}",
        result.verdict,
        models.calibration_version,
        offsets_mm,
        _model_fit(plan, [each for each in deliveries if isinstance(each, Log)], models),
    )


def current(records: Iterable[Record]) -> list[Record]:
    """In order of time. Of records that share a delivery, only the last given stands."""
    standing, seen = deque[Record](), set[str]()
    for record in reversed(list(records)):
        if seen.isdisjoint(record.deliveries):
            standing.appendleft(record)
            seen.update(record.deliveries)
    return sorted(standing, key=lambda record: record.time)


def save_records(records: list[Record], path: Path) -> None:
    content = {"format": FORMAT, "records": _RECORDS.dump_python(records, mode="json")}
    path.write_bytes(gzip.compress(json.dumps(content).encode()))


def load_records(path: Path) -> list[Record]:
    content = json.loads(gzip.decompress(path.read_bytes()))
    require_known_format("a record of checks", content["format"], FORMAT)
    return _RECORDS.validate_python(content["records"])


def _model_fit(plan: Plan, logs: list[Log], models: MachineModels) -> ModelFit | None:
    """As the model was scored when it was learnt: at the control points of whole beams."""
    if not (models.delivery and models.delivery_version):
        return None
    logged_mm, predicted_mm = [np.zeros(0)], [np.zeros(0)]
    for delivery in (delivery for log in logs for delivery in log.deliveries):
        if (paired := pair_delivery(delivery, [plan])) and paired.coverage >= MIN_COVERAGE:
            counted = (np.abs(paper_velocity_mm_per_s(paired.beam)) > MOVING_MM_PER_S) & np.isfinite(paired.error_mm)
            logged_mm.append(paired.error_mm[counted])
            predicted_mm.append(models.delivery.beam_error_mm(plan, paired.beam)[counted])
    error_mm, explained_mm = np.concatenate(logged_mm), np.concatenate(predicted_mm)
    if len(error_mm) < _MIN_MOVING:
        return None
    sizes_mm = (round(float(np.abs(each).mean()), 4) for each in (error_mm - explained_mm, error_mm))
    return ModelFit(models.delivery_version, *sizes_mm)

"""The little that pairing needs of each file, so that a folder never has to fit in memory."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from leafwise.batch.sources import Source, load
from leafwise.formats.dicom import OtherModality
from leafwise.formats.labels import Label, read_label
from leafwise.prediction.motion import tips_mm
from leafwise.prediction.synchronisation import LEAF_END_RANGE, shadows_mm
from leafwise.types import Array, Delivery, Image, Plan


@dataclass(frozen=True)
class Summary:
    kind: Literal["plan", "image", "log", "other"]
    label: Label = field(default_factory=Label)
    machine: str = ""
    mu: list[float] = field(default_factory=list)  # of each beam, where it is stated
    ranges_mm: list[list[float]] = field(default_factory=list)  # of each beam: all tips' least, then their most
    # Of plans.
    content: str = ""  # a hash of all that a check compares
    mlc: dict[str, list[float]] = field(default_factory=dict)
    simulated: bool = False
    why_other: str = ""


def summarise(source: Source) -> Summary:
    try:
        found, label = load(source), read_label(source.path)
    except OtherModality:
        return Summary("other", why_other="an RT Image that is not a measured portal image")
    if isinstance(found, Image):
        return Summary("image", label, found.machine, [found.mu] if found.mu else [])
    if isinstance(found, Plan):
        if label.rewritten:
            return Summary("other", why_other="a plan that Leafwise predicted or exported")
        mu, ranges_mm = [beam.mu for beam in found.beams if beam.mu], [_range_mm(tips_mm(b)) for b in found.beams]
        return Summary(
            "plan", label, found.machine, mu, ranges_mm, _content(found), found.mlc.to_json(), found.simulated
        )
    if not found.deliveries:
        return Summary("other", why_other="a log without a treatment beam")
    return Summary("log", label, ranges_mm=[_range_mm(_expected_mm(each)) for each in found.deliveries])


def _expected_mm(delivery: Delivery) -> Array:
    expected_mm = delivery.expected_mm[delivery.beam_on]
    return expected_mm if delivery.leaf_ends_corrected else shadows_mm(expected_mm, float(np.mean(LEAF_END_RANGE)))


def _range_mm(track_mm: Array) -> list[float]:
    return np.array([track_mm.min(axis=0), track_mm.max(axis=0)], dtype=float).round(1).ravel().tolist()


def _content(plan: Plan) -> str:
    digest = hashlib.sha256(repr((plan.mlc, plan.machine, plan.skipped_beams, plan.simulated)).encode())
    for beam in plan.beams:
        digest.update(repr((beam.number, beam.mu, beam.energy, beam.modifiers, beam.long_turns)).encode())
        for values in beam.arrays().values():
            digest.update((values.round(5) + 0.0).tobytes())
    return digest.hexdigest()[:24]

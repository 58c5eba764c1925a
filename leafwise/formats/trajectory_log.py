"""Reading a Varian trajectory log, versions 2.1, 3.0 and 4.0."""

import struct
from binascii import crc_hqx
from itertools import pairwise
from pathlib import Path

import numpy as np

from leafwise.errors import Refusal
from leafwise.formats.files import read_bytes
from leafwise.mlcs import KNOWN_MLCS
from leafwise.types import Array, Delivery, Log, Mlc

SIGNATURE = b"VOSTL"
HEADER_BYTES = 1024
_SUB_BEAM_BYTES = {"2.1": 80, "3.0": 560, "4.0": 560}
_AXES = {
    "collimator": 0,
    "gantry": 1,
    "y1": 2,
    "y2": 3,
    "x1": 4,
    "x2": 5,
    "couch": 9,
    "mu": 40,
    "hold": 41,
    "control_point": 42,
    "mlc": 50,
}
_MLC_MODELS = {2: KNOWN_MLCS["millennium"], 3: KNOWN_MLCS["hd120"]}
_MAX_AXES = 64
_DRIFT_MU = 0.05  # the meter creeps while the beam is off
_EXPECTED, _ACTUAL = 0, 1


def read_trajectory_log(path: Path) -> Log:
    data = read_bytes(path)
    try:
        return _parse(data, str(path))
    except Refusal as refusal:
        raise Refusal(f"{path}: {refusal}") from None


def _parse(data: bytes, source: str) -> Log:
    if len(data) < HEADER_BYTES:
        raise Refusal("cut off inside its header")
    version = data[16:32].partition(b"\0")[0].decode("ascii", "replace")
    if version not in _SUB_BEAM_BYTES:
        raise Refusal(f"trajectory log version {version} is not one of {', '.join(_SUB_BEAM_BYTES)}")
    interval_ms, axis_count = struct.unpack_from("<2i", data, 36)
    if not 0 < axis_count <= _MAX_AXES or interval_ms <= 0:
        raise Refusal("its header is damaged")
    ids, widths = np.frombuffer(data, "<i4", 2 * axis_count, 44).reshape(2, -1).tolist()
    _, sub_beams, truncated, samples, mlc_model = struct.unpack_from("<5i", data, 44 + 8 * axis_count)
    start = HEADER_BYTES + sub_beams * _SUB_BEAM_BYTES[version]
    if min(sub_beams, samples, *widths) < 0 or len(data) != start + 8 * samples * sum(widths) + 2:
        raise Refusal(f"cut off or damaged: its {len(data):,} bytes do not hold the {samples:,} samples that it claims")
    if crc_hqx(data[:-2], 0xFFFF) != int.from_bytes(data[-2:], "little"):
        raise Refusal("its checksum is wrong, so the file is damaged")
    if truncated:
        raise Refusal("the linac cut this log off before the delivery ended")
    if missing := [name for name, number in _AXES.items() if number not in ids]:
        raise Refusal(f"it has no {missing[0]} axis")

    values = np.frombuffer(data, "<f4", 2 * samples * sum(widths), start).reshape(samples, sum(widths), 2).astype(float)
    by_id = dict(zip(ids, np.split(values, np.cumsum(widths)[:-1], axis=1), strict=True))
    axes = {name: by_id[number] for name, number in _AXES.items()}
    if not all(np.isfinite(each).all() for each in axes.values()):
        raise Refusal("it holds values that are not finite")
    firsts = [
        struct.unpack_from("<i", data, HEADER_BYTES + index * _SUB_BEAM_BYTES[version])[0] for index in range(sub_beams)
    ]
    points = axes["control_point"][:, 0, _ACTUAL]
    deliveries = []
    for first, following in pairwise([*(firsts or [0]), np.inf]):
        rows = (first <= points) & (points < following)
        # A later sub-beam may be listed from the last point of the one before, with the move between them.
        between = rows & (points < first + 1)
        if first and between.any() and np.ptp(axes["mu"][between, 0, _ACTUAL]) < _DRIFT_MU:
            first, rows = first + 1, rows & ~between
        if rows.sum() > 1 and np.ptp(axes["mu"][rows, 0, _ACTUAL]) > 0:
            own = {name: each[rows] for name, each in axes.items()}
            deliveries.append(_delivery(own, first, interval_ms / 1000, _MLC_MODELS.get(mlc_model)))
    return Log("trajectory-log", version, samples, tuple(deliveries), source)


def _delivery(axes: dict[str, Array], first_point: float, interval_s: float, mlc: Mlc | None) -> Delivery:
    actual = {name: each[:, 0, _ACTUAL] for name, each in axes.items()}
    # After the two carriages come bank A and bank B, each positive when retracted, in centimetres.
    tips_mm = 10 * np.stack(np.split(axes["mlc"][:, 2:], 2, axis=1), axis=2) * np.array([[1], [-1]])
    mu = actual["mu"] - (actual["mu"][0] if first_point else 0)
    return Delivery(
        interval_s,
        beam_on=np.diff(mu, prepend=mu[0]) > 0,
        expected_mm=tips_mm[..., _EXPECTED],
        actual_mm=tips_mm[..., _ACTUAL],
        jaws_along_mm=10 * np.column_stack([-actual["x1"], actual["x2"]]),
        jaws_across_mm=10 * np.column_stack([-actual["y1"], actual["y2"]]),
        gantry_deg=(180 - actual["gantry"]) % 360,
        collimator_deg=(180 - actual["collimator"]) % 360,
        couch_deg=(180 - actual["couch"]) % 360,
        control_point=actual["control_point"] - first_point,
        mu=mu,
        mlc=mlc,
    )

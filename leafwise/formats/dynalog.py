"""Reading a Varian DynaLog: an A file and a B file for one beam."""

import re
from pathlib import Path

import numpy as np

from leafwise.errors import Refusal
from leafwise.formats.dicom import SIMULATED_ID
from leafwise.formats.files import read_bytes
from leafwise.types import MAX_PAIRS, Array, Delivery, Log

_HEADER_LINES, _COMMON_COLUMNS = 6, 14
INTERVAL_S = 0.05
MM_PER_COUNT = 1.96078 / 100  # from the leaf plane to the isocentre
_FULL_DOSE = 25000


def is_dynalog(start: bytes) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?[AB][ \t]*[\r\n]", start))


def halves(path: Path) -> tuple[Path, Path]:
    """The A and the B file, from either. Only its name says which bank a file holds, so that must start with A or B."""
    letter = path.name[:1]
    if letter not in ("A", "B", "a", "b"):
        raise Refusal(f"{path}: a DynaLog's name must start with A or B, for its bank")
    a_path, b_path = (path.with_name(each + path.name[1:]) for each in ("AB" if letter.isupper() else "ab"))
    for each in (a_path, b_path):
        if not each.is_file():
            raise Refusal(f"{path}: its other half, {each.name}, is missing")
    return a_path, b_path


def read_dynalog(path: Path) -> Log:
    a_path, b_path = halves(path)
    (header, a_rows), (_, b_rows) = _read_half(a_path), _read_half(b_path)
    if a_rows.shape != b_rows.shape or (a_rows[:, :4] != b_rows[:, :4]).any():
        raise Refusal(f"{a_path} and {b_path.name} do not have the same rows: one is cut off, or of another delivery")
    if a_rows[-1, 3] == 1:
        raise Refusal(f"{a_path}: cut off: it ends with the beam still on")

    expected_mm, actual_mm = (
        MM_PER_COUNT * np.stack([a_rows[:, first::4], -b_rows[:, first::4]], axis=-1)
        for first in (_COMMON_COLUMNS, _COMMON_COLUMNS + 1)
    )
    dose, gantry = a_rows[:, 0], a_rows[:, 6]
    dose_is_gantry = np.ptp(gantry) > 20 and np.abs((dose - gantry + 1800) % 3600 - 1800).max() < 50
    simulated = header[1].strip().endswith(f",{SIMULATED_ID}")
    delivery = Delivery(
        INTERVAL_S,
        a_rows[:, 3] == 1,
        expected_mm,
        actual_mm,
        jaws_along_mm=a_rows[:, 10:12] * [-1.0, 1.0],
        jaws_across_mm=a_rows[:, 8:10] * [-1.0, 1.0],
        gantry_deg=(180 - gantry / 10) % 360,
        collimator_deg=(180 - a_rows[:, 7] / 10) % 360,
        dose_fraction=None if dose_is_gantry else dose / _FULL_DOSE,
        segment=a_rows[:, 1],
        leaf_ends_corrected=False,
    )
    return Log(
        "dynalog", header[0].strip(), len(a_rows), (delivery,) if delivery.beam_on.any() else (), str(a_path), simulated
    )


def _read_half(path: Path) -> tuple[list[str], Array]:
    # Only the patient's name can be other than ASCII, and it is not used.
    lines = read_bytes(path).decode("utf-8-sig", "replace").splitlines()
    header, rows = lines[:_HEADER_LINES], [line for line in lines[_HEADER_LINES:] if line.strip()]
    if len(rows) < 2 or not header[4].strip().isdecimal():
        raise Refusal(f"{path}: cut off, or not a DynaLog: it has no whole header and rows")
    if not 0 < float(header[4]) <= MAX_PAIRS:
        raise Refusal(f"{path}: its header is outside the limit of 1 to {MAX_PAIRS} pairs")
    columns = _COMMON_COLUMNS + 4 * int(float(header[4]))
    try:
        values = np.loadtxt(rows, dtype=np.int32, delimiter=",", usecols=range(columns))
    except ValueError:
        raise Refusal(f"{path}: cut off or damaged: a row does not hold {columns} whole numbers") from None
    return header, values

"""Reading a file whose kind is not known beforehand."""

import hashlib
from pathlib import Path

from leafwise.formats.dicom import OtherModality, modality_of
from leafwise.formats.dynalog import halves, is_dynalog, read_dynalog
from leafwise.formats.files import read_bytes
from leafwise.formats.rt_image import read_image
from leafwise.formats.rt_plan import read_plan
from leafwise.formats.trajectory_log import SIGNATURE, read_trajectory_log
from leafwise.types import Image, Log, Plan


def log_kind(path: Path) -> str:
    """By its first bytes: 'dynalog', 'trajectory-log' or nothing."""
    start = read_bytes(path, 16)
    return "trajectory-log" if start.startswith(SIGNATURE) else "dynalog" if is_dynalog(start) else ""


def is_log(path: Path) -> bool:
    """Or is named as one, whatever it holds."""
    return bool(log_kind(path)) or path.suffix.lower() in (".dlg", ".bin")


def files_of(path: Path) -> tuple[Path, ...]:
    """Both halves of a DynaLog; any other file alone."""
    return halves(path) if log_kind(path) == "dynalog" else (path,)


def digest_of(path: Path) -> str:
    return hashlib.sha256(b"".join(map(read_bytes, files_of(path)))).hexdigest()[:24]


def read_any(path: Path) -> Plan | Image | Log:
    if kind := log_kind(path):
        return read_dynalog(path) if kind == "dynalog" else read_trajectory_log(path)
    modality = modality_of(path)
    if modality not in ("RTPLAN", "RTIMAGE"):
        raise OtherModality(f"{path}: a DICOM {modality} file, not an RT Plan or an RT Image")
    return read_plan(path) if modality == "RTPLAN" else read_image(path)

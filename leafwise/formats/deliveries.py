"""Reading a file whose kind is not known beforehand."""

from pathlib import Path

from leafwise.formats.dicom import OtherModality, modality_of
from leafwise.formats.dynalog import is_dynalog, read_dynalog
from leafwise.formats.files import read_bytes
from leafwise.formats.rt_image import read_image
from leafwise.formats.rt_plan import read_plan
from leafwise.formats.trajectory_log import SIGNATURE, read_trajectory_log
from leafwise.types import Image, Log, Plan


def is_log(path: Path) -> bool:
    start = read_bytes(path, 16)
    return start.startswith(SIGNATURE) or is_dynalog(start) or path.suffix.lower() in (".dlg", ".bin")


def read_any(path: Path) -> Plan | Image | Log:
    start = read_bytes(path, 16)
    if start.startswith(SIGNATURE):
        return read_trajectory_log(path)
    if is_dynalog(start):
        return read_dynalog(path)
    modality = modality_of(path)
    if modality not in ("RTPLAN", "RTIMAGE"):
        raise OtherModality(f"{path}: a DICOM {modality} file, not an RT Plan or an RT Image")
    return read_plan(path) if modality == "RTPLAN" else read_image(path)

"""Reading a file whose kind is not known beforehand."""

from pathlib import Path

from leafwise.formats.dicom import OtherModality, modality_of
from leafwise.formats.rt_image import read_image
from leafwise.formats.rt_plan import read_plan
from leafwise.types import Image, Plan


def read_any(path: Path) -> Plan | Image:
    modality = modality_of(path)
    if modality not in ("RTPLAN", "RTIMAGE"):
        raise OtherModality(f"{path}: a DICOM {modality} file, not an RT Plan or an RT Image")
    return read_plan(path) if modality == "RTPLAN" else read_image(path)

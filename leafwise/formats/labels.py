"""What a file says of its patient, its plan and its time. Only the time is ever stored."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydicom.dataset import Dataset
from pydicom.valuerep import DA, TM

from leafwise.formats.deliveries import log_kind
from leafwise.formats.dicom import EXPORTED_MODEL_NAME, PREDICTED_MODEL_NAME, modality_of, open_dicom
from leafwise.formats.files import read_bytes
from leafwise.formats.trajectory_log import HEADER_BYTES

_YEARS = range(2001, 2100)


@dataclass(frozen=True)
class Label:
    patient: str = ""  # the ID
    plan_uid: str = ""  # a plan's own, or that of the plan that a delivery names
    stated_time: datetime | None = None
    rewritten: bool = False  # by `leafwise predict` or `export`


def read_label(path: Path) -> Label:
    start, kind = read_bytes(path, HEADER_BYTES), log_kind(path)
    if kind == "trajectory-log":
        patient, uid = (re.search(name + rb":\t([^\r\n\0]*)", start) for name in (b"Patient ID", b"Plan UID"))
        return Label(_text(patient[1]) if patient else "", _text(uid[1]) if uid else "")
    if kind == "dynalog":
        _, patient_line, plan_line, *_ = [*start.splitlines(), b"", b""]
        return Label(_text(patient_line.rpartition(b",")[2]), _text(plan_line.partition(b",")[0]))
    with open_dicom(path, modality := modality_of(path)) as dataset:
        references = dataset.get("ReferencedRTPlanSequence") or [Dataset()]
        named = dataset.get("SOPInstanceUID") if modality == "RTPLAN" else references[0].get("ReferencedSOPInstanceUID")
        rewritten = dataset.get("ManufacturerModelName") in (PREDICTED_MODEL_NAME, EXPORTED_MODEL_NAME)
        return Label(str(dataset.get("PatientID") or "").strip(), str(named or ""), _stated_time(dataset), rewritten)


def time_of(path: Path, label: Label) -> tuple[datetime, bool]:
    """The header's time, or the one that a linac puts in a log's name; or else the file's own, and False."""
    if label.stated_time:
        return label.stated_time, True
    for digits in re.findall(r"(?<!\d)20\d{12}(?!\d)", path.name):
        with suppress(ValueError):  # an ID may have as many digits
            return datetime.strptime(digits, "%Y%m%d%H%M%S"), True
    return datetime.fromtimestamp(int(path.stat().st_mtime)), False


def without_patient(texts: list[str], path: Path) -> list[str]:
    """Free text from a DICOM file, with its patient's names and ID blanked."""
    with open_dicom(path, modality_of(path)) as dataset:
        words = [str(dataset.get("PatientID") or ""), *re.split(r"[\^=\s]+", str(dataset.get("PatientName") or ""))]
    for word in (each.strip() for each in words if len(each.strip()) > 1):
        whole = re.compile(rf"(?<![^\W\d_]){re.escape(word)}(?![^\W\d_])", re.IGNORECASE)  # not inside a word
        texts = [whole.sub("…", text) for text in texts]
    return texts


def _stated_time(dataset: Dataset) -> datetime | None:
    for event in ("Acquisition", "Content", "InstanceCreation"):
        with suppress(ValueError):  # anonymisers leave such values as 00000000 and 19000101
            if (day := DA(dataset.get(f"{event}Date") or "")) and day.year in _YEARS:
                return datetime.combine(day, TM(dataset.get(f"{event}Time") or "00"))
    return None


def _text(field: bytes) -> str:
    return field.decode("utf-8", "replace").strip()

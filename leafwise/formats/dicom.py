"""Opening a DICOM file, and refusing one that is empty, foreign or cut short."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.filereader import read_file_meta_info, read_partial
from pydicom.tag import Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian, ImplicitVRLittleEndian

from leafwise.errors import Refusal
from leafwise.formats.files import MAX_FILE_MB, require_plain_file
from leafwise.types import Array

PREDICTED_MODEL_NAME = "Leafwise prediction"  # the ManufacturerModelName of a predicted plan
EXPORTED_MODEL_NAME = "Leafwise export"
SIMULATED_ID = "SIMULATED"  # the patient ID of every file that the simulation writes
_UNDEFINED_LENGTH = 0xFFFFFFFF
_START_BYTES, _MAX_BYTES = 2**16, MAX_FILE_MB * 2**20


class OtherModality(Refusal):
    """A DICOM file of another kind than the one asked for."""


class NotDicom(Refusal):
    """A file that does not even start as DICOM."""


@contextmanager
def open_dicom(path: Path, modality: str) -> Iterator[Dataset]:
    """The file's dataset. pydicom parses lazily, so any fault inside the block becomes a refusal too."""
    with _refusing(path):
        yield _read(path, modality)


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # Planning systems break small rules that pydicom warns of; what is used here is checked.
            warnings.simplefilter("ignore")
            yield
    except Refusal as refusal:
        raise type(refusal)(f"{path}: {refusal}") from None
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"damaged or truncated DICOM ({str(error)[:100]})"
        raise Refusal(f"{path}: {cause}") from error


def modality_of(path: Path) -> str:
    """'RTPLAN', 'RTIMAGE', 'CT', ..., from the start of the file alone."""
    with _refusing(path):
        return _modality(path)


def _modality(path: Path) -> str:
    require_plain_file(path)
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not start:
        raise NotDicom("the file is empty")
    # Monaco and XiO write no preamble: their files open with a tag of group 2 or 8.
    if start[128:132] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
        raise NotDicom("not a DICOM file")
    if DeflatedExplicitVRLittleEndian.encode() in start[:1024]:
        start = _whole(path)
        meta_bytes = 144 + read_file_meta_info(path).FileMetaInformationGroupLength
        _require_small(len(zlib.decompressobj(-zlib.MAX_WBITS).decompress(start[meta_bytes:], _MAX_BYTES + 1)))
    header = read_partial(BytesIO(start), stop_when=lambda tag, *_: tag > Tag("Modality"), force=True)
    if not header.get("Modality"):
        raise Refusal("truncated, or not a DICOM object: it has no modality")
    return str(header.Modality)


def _whole(path: Path) -> bytes:
    _require_small(path.stat().st_size)
    return path.read_bytes()


def _require_small(size_bytes: int) -> None:
    if size_bytes > _MAX_BYTES:
        raise Refusal(f"larger than the limit of {MAX_FILE_MB} MB")


def _read(path: Path, modality: str) -> Dataset:
    if (found := _modality(path)) != modality:
        raise OtherModality(f"a DICOM {found} file, not {modality}")
    # A failed copy leaves zeros, which would be read as millions of empty elements.
    dataset = read_partial(BytesIO(_whole(path)), stop_when=lambda tag, *_: tag == 0, force=True)
    for element in dataset.elements():
        if isinstance(element, RawDataElement) and len(element.value or b"") < element.length < _UNDEFINED_LENGTH:
            raise Refusal("truncated: the file ends inside a DICOM element")
    return dataset


def pixels_of(dataset: Dataset) -> Array:
    if "TransferSyntaxUID" not in dataset.file_meta:  # Monaco and XiO write none
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset.pixel_array


def decimals(dataset: Dataset, keyword: str) -> Array:
    """A decimal-string element as floats; empty if absent. Skips pydicom's object per number, for speed."""
    element = dataset.get_item(keyword) if keyword in dataset else None
    text = (element.value or b"").strip(b" \0") if element is not None else b""
    try:
        values = np.array(text.split(b"\\") if text else [], dtype=float)
    except ValueError:
        raise Refusal(f"{keyword} holds something that is not a number") from None
    if not np.isfinite(values).all():
        raise Refusal(f"{keyword} holds a value that is not finite")
    return values

"""The files of an export folder that a check can use, known by their content."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal, cast

from leafwise.errors import Refusal
from leafwise.formats.deliveries import digest_of, files_of, is_log, log_kind, read_any
from leafwise.formats.dicom import NotDicom, modality_of
from leafwise.formats.files import is_clutter, read_bytes
from leafwise.types import Image, Log, Plan

MAX_FILES = 200_000


@dataclass(frozen=True)
class Source:
    path: Path  # of a DynaLog, its A file
    digest: str


@dataclass(frozen=True)
class Unchecked:
    """A file that is in no check, and why. All but an ignored file and an undelivered plan need a look."""

    path: Path
    state: Literal["ambiguous", "unpaired", "refused", "undelivered", "ignored"]
    reason: str

    @property
    def needs_attention(self) -> bool:
        return self.state not in ("undelivered", "ignored")


class Changed(Exception):
    """A file is not what it was when the folder was listed, so nothing about it may be kept."""


def find_sources(folder: Path, own: set[Path]) -> tuple[list[Source], list[Unchecked]]:
    """Without `own`, the files and folders that Leafwise itself keeps there."""
    if not folder.is_dir():
        raise Refusal(f"{folder}: not a folder")
    if len(paths := list(islice(_walk(folder, own), MAX_FILES + 1))) > MAX_FILES:
        raise Refusal(f"{folder}: more than the limit of {MAX_FILES:,} files")
    sources: dict[str, Source] = {}
    unchecked = []
    for path in paths:
        try:
            if unrelated := _why_unrelated(path):
                unchecked.append(Unchecked(path, "ignored", unrelated))
                continue
            source = Source(files_of(path)[0], digest_of(path))
            if sources.setdefault(source.digest, source) != source:
                unchecked.append(Unchecked(path, "ignored", "a copy of another file"))
        except Refusal as refusal:
            unchecked.append(Unchecked(path, "refused", str(refusal)))
    return list(sources.values()), unchecked


def load(source: Source) -> Plan | Image | Log:
    try:
        if digest_of(source.path) != source.digest:
            raise Changed(f"{source.path} changed while it was being checked")
    except Refusal as refusal:
        raise Changed(f"it has gone, or a worker cannot see it ({refusal})") from None
    return read_any(source.path)


@lru_cache(32)
def load_plan(source: Source) -> Plan:
    return cast(Plan, load(source))


def _walk(folder: Path, own: set[Path]) -> Iterator[Path]:
    """Files, and the folders that are not entered, so that nothing goes missing in silence."""
    failures: list[OSError] = []
    entered = set()
    for parent, folders, names in os.walk(folder, onerror=failures.append, followlinks=True):
        if (real := Path(parent).resolve()) in entered or real in own:  # links can form a loop
            folders.clear()
            continue
        entered.add(real)
        names += filter(is_clutter, folders)
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        yield from (Path(parent, name) for name in sorted(names) if real / name not in own)
    yield from (Path(each.filename) for each in failures)


def _why_unrelated(path: Path) -> str:
    if is_clutter(path.name) and (path.is_dir() or path.name.startswith("._") or not path.name.startswith(".")):
        return "a hidden folder, or clutter from a file manager"
    if log_kind(path):
        return ""
    try:
        modality = modality_of(path)
    except NotDicom:
        # A failed copy leaves nothing or zeros, and an export's files often have no extension.
        blank = not any(read_bytes(path, 1024)) and not path.suffix[1:].isalpha() and not is_clutter(path.name)
        if blank or is_log(path) or path.suffix.lower() == ".dcm":
            raise Refusal(f"{path}: empty or damaged: it is neither DICOM nor a log") from None
        return "neither DICOM nor a log"
    return "" if modality in ("RTPLAN", "RTIMAGE") else f"DICOM {modality}"

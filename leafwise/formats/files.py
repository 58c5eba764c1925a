"""Listing a folder's files, and reading one's bytes within the size limit."""

import errno
from collections.abc import Iterator
from pathlib import Path

from leafwise.errors import Refusal

MAX_FILE_MB = 64
_CLUTTER = {"thumbs.db", "desktop.ini", "dicomdir", "__macosx"}  # left by file managers and exports


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def files_in(folder: Path) -> Iterator[Path]:
    """Every file of a folder tree, but for hidden ones and clutter."""
    if not folder.is_dir():
        raise Refusal(f"{folder.absolute()}: not a folder")
    for path in sorted(folder.rglob("*")):
        if not path.is_dir() and not any(map(is_clutter, path.relative_to(folder).parts)):
            yield path


def require_plain_file(path: Path) -> None:
    """Opening a pipe would wait for ever."""
    if path.is_fifo():
        raise OSError(errno.EINVAL, "a pipe, not a file")


def read_bytes(path: Path, count: int = -1) -> bytes:
    """The first `count` bytes, or all of them."""
    try:
        require_plain_file(path)
        if count < 0 and path.stat().st_size > MAX_FILE_MB * 2**20:
            raise Refusal(f"{path}: larger than the limit of {MAX_FILE_MB} MB")
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from error

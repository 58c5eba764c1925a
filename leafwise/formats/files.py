"""Reading a file's bytes, within the size limit."""

from pathlib import Path

from leafwise.errors import Refusal

MAX_FILE_MB = 64


def read_bytes(path: Path, count: int = -1) -> bytes:
    """The first `count` bytes, or all of them."""
    try:
        if count < 0 and path.stat().st_size > MAX_FILE_MB * 2**20:
            raise Refusal(f"{path}: larger than the limit of {MAX_FILE_MB} MB")
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from error

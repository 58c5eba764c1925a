"""A hash of Leafwise's own source, so that a result is never taken for that of other code."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path

COMPUTING = ("check", "fluence", "formats", "imaging", "leaf_errors", "prediction", "simulation")
WORKING = (*COMPUTING, "batch", "profiles", "report", "steps", "trend")  # all that a worker may run


@cache
def source_version(*packages: str) -> str:
    """Of these subpackages, and of the modules at the top."""
    paths = sorted(Path(__file__).parent.glob("*.py"))
    for package in packages:
        folder = Path(str(files(f"leafwise.{package}")))
        paths += sorted([*folder.rglob("*.py"), *folder.glob("*.html")])
    return hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in paths).encode()).hexdigest()[:12]

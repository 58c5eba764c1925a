"""Install Leafwise into .venv, then run it or its tests. Needs only Python 3.11 or later, with pip.

python bootstrap.py run [arguments of mlflow run]
python bootstrap.py test [arguments of pytest]
python bootstrap.py install
"""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(BIN / "python")
COMMANDS = {
    "install": ["-c", "import leafwise"],
    "run": ["-m", "mlflow", "run", ".", "--env-manager", "local"],
    "test": ["-m", "pytest"],
}


def install() -> None:
    """Skipped if the same pins and project settings are already installed from this folder."""
    wanted = bytes(ROOT) + (ROOT / "requirements.txt").read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    record = VENV / "leafwise-installed"
    if record.exists() and record.read_bytes() == wanted:
        return
    print("Installing into .venv; the first time, this takes a few minutes.", flush=True)
    subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    subprocess.run(
        [PYTHON, "-m", "pip", "install", "--quiet", "-r", "requirements.txt", "-e", "."], cwd=ROOT, check=True
    )
    record.write_bytes(wanted)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this file runs before anything can check the version)
        sys.exit("Leafwise needs Python 3.11 or later.")
    if not arguments or arguments[0] not in COMMANDS:
        sys.exit(__doc__)
    VENV.mkdir(exist_ok=True)
    try:
        # One installation at a time: SQLite is the standard library's only portable lock that a kill releases.
        with closing(sqlite3.connect(VENV / "installing", timeout=3600)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            install()
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; the cause is above.")
    # `mlflow run` starts whichever python is first on PATH.
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ.get('PATH', '')}"}
    return subprocess.run([PYTHON, *COMMANDS[arguments[0]], *arguments[1:]], cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

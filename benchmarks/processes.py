"""Time and peak memory of whole commands, for the benchmarks."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

LEAFWISE = Path(sys.executable).with_name("leafwise")
STEP = [sys.executable, "-m", "leafwise.steps"]


def measure(label: str, folder: Path, *commands: list[str | Path]) -> float:
    """Prints the commands' median time, which it returns, and the most memory that one held with its workers."""
    seconds, peak_bytes = [], 0
    for command in commands:
        started = time.perf_counter()
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):  # a worker may end meanwhile
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
            time.sleep(0.05)
        if process.returncode not in (0, 1 if command[0] == LEAFWISE else 0):
            raise RuntimeError(f"{label} failed")
        seconds.append(time.perf_counter() - started)
    print(f"{label}: {median(seconds):.1f} s, {peak_bytes / 2**30:.2f} GB", flush=True)
    return median(seconds)

"""Seconds that pylinac takes to read a log and make its fluence. Run by side_by_side.py, with pylinac's Python."""

import sys
import time
from statistics import median

import numpy as np
from pylinac.log_analyzer import load_log

path, out = sys.argv[1:]
seconds = []
for _ in range(5):
    started = time.perf_counter()
    image = load_log(path).fluence.actual.calc_map(resolution=1)
    seconds.append(time.perf_counter() - started)
np.save(out, image)
print(median(seconds))

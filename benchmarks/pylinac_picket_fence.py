"""Each leaf's mean error by pylinac's picket fence, as JSON. Run by measured_images.py, with pylinac's Python."""

import json
import sys
import time
from collections import defaultdict
from statistics import mean

from pylinac.picketfence import MLC, PicketFence

start = time.perf_counter()
fence = PicketFence(sys.argv[1], mlc={"hd120": MLC.HD_MILLENNIUM, "millennium": MLC.MILLENNIUM}[sys.argv[2]])
fence.analyze(separate_leaves=True, nominal_gap_mm=1, orientation="Up-Down", num_pickets=int(sys.argv[3]))
seconds = time.perf_counter() - start
offsets_mm = defaultdict(list)
for each in fence.mlc_meas:
    left_mm, right_mm = each.error
    offsets_mm[int(each.leaf_num), "A"].append(right_mm)
    offsets_mm[int(each.leaf_num), "B"].append(-left_mm)
leaves = [{"leaf": leaf, "bank": bank, "offset_mm": mean(values)} for (leaf, bank), values in offsets_mm.items()]
print(json.dumps({"leaves": leaves, "seconds": seconds}))

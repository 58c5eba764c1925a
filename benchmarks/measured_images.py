"""The fit, the network and pylinac's picket fence on the measured images.

pylinac needs an older pydicom, so it runs in an environment of its own. The network needs a store
with champions for demo-hd120 and demo-millennium.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from machines import DATA

FAULTS = [(30, "A"), (30, "B"), (35, "B")]  # -0.5, +0.5 and +0.5 mm in the images with known errors
PICKETS = {"hd120-known-errors": "6", "millennium-known-errors": "6", "hd120-static": "10"}
CASES = [
    ("hd120-known-errors", "plan.dcm"),
    ("hd120-known-errors", "plan-with-errors.dcm"),
    ("millennium-known-errors", "plan.dcm"),
    ("millennium-known-errors", "plan-with-errors.dcm"),
    ("hd120-static", "plan.dcm"),
    ("hd120-leaf-speed", "plan.dcm"),
]


def output_of(*command: str | Path) -> dict:
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)


def leafwise(folder: Path, plan: str, *options: str) -> dict[str, object]:
    images = sorted(folder.glob("epid*"))
    result = output_of(Path(sys.executable).with_name("leafwise"), "check", folder / plan, *images, "--json", *options)
    leaves = pd.DataFrame(result["leaves"]).set_index(["leaf", "bank"]).query("status != 'unseen'")
    from_bank_mm = leaves["offset_mm"] - leaves.groupby("bank")["offset_mm"].transform("median")
    return {
        **{f"{leaf} {bank}": from_bank_mm[leaf, bank] for leaf, bank in FAULTS},
        "largest other": from_bank_mm.drop(FAULTS).abs().max(),
        **{f"bank {each['bank']}": each["offset_mm"] for each in result["banks"]},
        **{status: (leaves["status"] == status).sum() for status in ("ok", "doubtful", "out")},
        "no offset": leaves["offset_mm"].isna().sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pylinac", metavar="PYTHON", help="the python of an environment with pylinac")
    parser.add_argument("--cnn", action="store_true")
    options, rows = parser.parse_args(), {}
    for name, plan in CASES:
        folder, mlc = DATA / "images" / name, name.split("-")[0]
        rows[name, plan, "fit"] = leafwise(folder, plan)
        if options.cnn:
            rows[name, plan, "cnn"] = leafwise(folder, plan, "--method", "cnn", "--machine", f"demo-{mlc}")
        if options.pylinac and plan == "plan.dcm" and name in PICKETS:
            script = Path(__file__).with_name("pylinac_picket_fence.py")
            errors = pd.DataFrame(
                output_of(options.pylinac, script, folder / "epid.dcm", mlc, PICKETS[name])
            ).set_index(["leaf", "bank"])["offset_mm"]
            errors -= errors.groupby("bank").transform("median")
            rows[name, plan, "pylinac"] = {f"{leaf} {bank}": errors[leaf, bank] for leaf, bank in FAULTS} | {
                "largest other": errors.drop(FAULTS).abs().max()
            }
    print(pd.DataFrame(rows).T.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()

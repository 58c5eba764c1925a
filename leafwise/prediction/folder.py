"""Finding the plans and deliveries in a folder tree, and which belong together."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

from leafwise.errors import Refusal
from leafwise.formats.deliveries import is_log, read_any
from leafwise.formats.files import read_bytes
from leafwise.formats.plan_folder import files_in
from leafwise.prediction.pairing import PairedBeam, pair_delivery, pair_plans
from leafwise.types import Log, Plan

MAX_FILES = 500
SITE_FILE = "site.txt"


def read_deliveries(folder: Path) -> tuple[list[PairedBeam], list[str]]:
    """The paired beams, and a line for each file that found no partner. A damaged log stops the work."""
    if len(paths := [path for path in files_in(folder) if path.name != SITE_FILE]) > MAX_FILES:
        raise Refusal(f"{folder}: more than the limit of {MAX_FILES} files")
    plans: dict[Plan, Path] = {}
    logs: dict[str, Log] = {}
    unpaired = []
    for path in paths:
        try:
            found = read_any(path)
        except Refusal as refusal:
            if is_log(path):
                raise
            unpaired.append(str(refusal))
            continue
        if isinstance(found, Log):
            logs[found.source] = found
        elif isinstance(found, Plan) and not found.predicted:
            if found.geometry_hash not in {plan.geometry_hash for plan in plans}:
                plans[found] = path
        else:
            unpaired.append(f"{path}: neither a plan nor a record of its delivery")

    paired, delivered = [], set()
    for planned, other in permutations(plans, 2):
        if beams := pair_plans(planned, other):
            paired += beams
            delivered.add(other)
    for log in logs.values():
        matches = [
            pair_delivery(delivery, [plan for plan in plans if plan not in delivered]) for delivery in log.deliveries
        ]
        paired += [replace(each, simulated=log.simulated) for each in matches if each]
        if not matches or None in matches:
            unpaired.append(f"{log.source}: {'a log of none of these plans' if matches else 'no treatment beam'}")
    used = delivered | {each.plan for each in paired}
    unpaired += [f"{path}: a plan without a delivery" for plan, path in plans.items() if plan not in used]
    if not paired:
        raise Refusal(
            f"{folder}: no log or delivered plan here belongs to a plan "
            f"here{''.join(f' ({each})' for each in unpaired[:1])}"
        )
    paired.sort(key=lambda each: (each.plan.geometry_hash, each.beam.number))
    return [replace(each, site=_site(plans[each.plan], folder)) for each in paired], unpaired


def _site(plan: Path, folder: Path) -> str:
    """From the nearest site file. A folder's own name is never used, since it may be a patient's."""
    files = [parent / SITE_FILE for parent in plan.parents if parent.is_relative_to(folder)]
    text = next((read_bytes(path, 200) for path in files if path.is_file()), b"").decode("utf-8-sig", "replace")
    return " ".join(text.split()).lower()[:40]

"""Finding the plans and deliveries in a folder tree, and which belong together."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

from leafwise.errors import Refusal
from leafwise.formats.deliveries import files_of, is_log, read_any
from leafwise.formats.files import files_in, read_bytes
from leafwise.prediction.pairing import PairedBeam, pair_delivery, pair_plans
from leafwise.types import Log, Plan

MAX_FILES = 500
MIN_COVERAGE = 0.9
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
            if str(files_of(path)[0]) in logs:
                continue
            found = read_any(path)
        except Refusal as refusal:
            if is_log(path):
                raise
            unpaired.append(str(refusal))
            continue
        if isinstance(found, Log):
            logs[found.source] = found
        elif isinstance(found, Plan) and not found.predicted:
            twin = next((plan for plan in plans if plan.geometry_hash == found.geometry_hash), None)
            if twin is None:
                plans[found] = path
            elif _settings(twin) != _settings(found):
                raise Refusal(f"{path} has the leaves of {plans[twin]}, but another machine, MU or gantry")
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
        for each in filter(None, matches):
            if each.coverage < MIN_COVERAGE:
                unpaired.append(f"{log.source}: only part of a beam")
            else:
                paired.append(replace(each, simulated=log.simulated))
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
    return [replace(each, site=site_of(plans[each.plan], folder)) for each in paired], unpaired


def _settings(plan: Plan) -> tuple[object, ...]:
    return plan.machine, [(beam.mu, beam.dose_rate_mu_per_min, beam.gantry_deg.tolist()) for beam in plan.beams]


def site_of(plan: Path, folder: Path) -> str:
    """From the nearest site file. A folder's own name is never used, since it may be a patient's."""
    files = [parent / SITE_FILE for parent in plan.parents if parent.is_relative_to(folder)]
    text = next((read_bytes(path, 200) for path in files if path.is_file()), b"").decode("utf-8-sig", "replace")
    return " ".join(text.split()).lower()[:40]

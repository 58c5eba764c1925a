"""`generate`: the paper's grid of leaf errors, from a machine's plans or from synthetic ones."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

import mlflow

from leafwise.errors import Refusal
from leafwise.formats.plan_archive import save_cohorts
from leafwise.formats.plan_folder import read_plan_folder
from leafwise.formats.rt_plan_writer import write_and_read
from leafwise.leaf_errors.grid import build_grid, save_grid
from leafwise.leaf_errors.roi import select_pairs
from leafwise.leaf_errors.splits import MIN_PATIENTS, SPLITS, assign_splits
from leafwise.mlcs import KNOWN_MLCS, describe_mlc
from leafwise.profiles import Profile, load_profile, parse_profile
from leafwise.registry.names import require_machine_name
from leafwise.simulation.cohorts import synthetic_cohort
from leafwise.steps.datasets import Cohorts, Dataset, log_dataset
from leafwise.steps.runs import active_run_id, run_once, say, write_json
from leafwise.types import Mlc, Plan
from leafwise.workers import Workers

SYNTHETIC = "synthetic"
DEMO_MACHINES = ("demo-hd120", "demo-millennium")
MAX_GRID_ROWS = 10_000  # plans × pairs; each takes 0.6 MB

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """What a dataset is made from. Where there are no plans, synthetic ones stand in."""

    machine: str
    mlc: Mlc
    plans: list[Plan]
    external: Cohorts


def entry(
    profile: str = "quick",
    machine: str = "auto",
    plans: str = SYNTHETIC,
    external: str = SYNTHETIC,
    mlc: str = "auto",
    leaves: str = "auto",
    split: str = "auto",
) -> None:
    values = load_profile(profile).model_dump()
    values["data"] |= {name: value for name, value in {"leaves": leaves, "split": split}.items() if value != "auto"}
    run(read_source(machine, plans, external, mlc), parse_profile(values, "parameters"))


def read_source(machine: str, plans: str, external: str, mlc: str) -> Source:
    if mlc not in ("auto", *KNOWN_MLCS):
        raise Refusal(f"mlc must be one of {', '.join(KNOWN_MLCS)}; got '{mlc}'")
    geometry = KNOWN_MLCS.get(mlc)
    own = [] if plans == SYNTHETIC else read_plan_folder(folder_of(plans), geometry)
    cohorts = {} if external == SYNTHETIC else read_external(external, own[0].mlc if own else geometry)
    given = own or next(iter(cohorts.values()), [])
    if machine == "auto":
        names = {plan.machine for plan in given} or {f"demo-{mlc}" if geometry else DEMO_MACHINES[0]}
        if len(names) > 1 or "" in names:
            raise Refusal("the plans do not all name one treatment machine; say which with the machine parameter")
        machine = names.pop()
    require_machine_name(machine)
    geometry = (
        given[0].mlc if given else geometry or {f"demo-{name}": each for name, each in KNOWN_MLCS.items()}.get(machine)
    )
    if geometry is None:
        raise Refusal(f"the MLC of '{machine}' is not known: give its plans, or mlc={'|'.join(KNOWN_MLCS)}")
    patients = {plan.frame_of_reference for plan in own} - {""}
    if shared := sum(plan.frame_of_reference in patients for cohort in cohorts.values() for plan in cohort):
        log.warning("%d external plan(s) share a patient or phantom with the training plans", shared)
    return Source(machine, geometry, own, cohorts)


def read_external(folders: str, mlc: Mlc | None) -> Cohorts:
    """One cohort per folder. They are numbered, since a folder's name may be a patient's."""
    cohorts = {}
    for number, folder in enumerate(folders.split(os.pathsep), start=1):
        cohorts[f"external-{number}"] = plans = read_plan_folder(folder_of(folder), mlc)
        mlc = plans[0].mlc
    return cohorts


def describe_plans(plans: list[Plan]) -> list[str]:
    """All that a grid depends on: the geometry hash leaves out the MU."""
    patients = [plan.frame_of_reference or plan.geometry_hash for plan in plans]
    return [
        f"{plan.geometry_hash} patient {patients.index(patient)} MU {[beam.mu for beam in plan.beams]}"
        for plan, patient in zip(plans, patients, strict=True)
    ]


def run(source: Source, profile: Profile) -> Dataset:
    data, pairs = profile.data, select_pairs(source.mlc, profile.data.leaves)
    patients = len({plan.frame_of_reference or plan.geometry_hash for plan in source.plans})
    synthetic_count = 0 if patients >= MIN_PATIENTS else max(data.synthetic_plans - patients, MIN_PATIENTS)
    if source.plans and synthetic_count:
        log.warning(
            "%d patient(s) cannot fill three splits, so %d synthetic plans are added", patients, synthetic_count
        )
    if (len(source.plans) + synthetic_count) * len(pairs) > MAX_GRID_ROWS:
        raise Refusal(f"plans × leaf pairs is past the limit of {MAX_GRID_ROWS}; choose fewer plans or leaves")

    def synthetic(folder: Path, site: str, count: int, purpose: str) -> list[Plan]:
        """Through DICOM and the real reader, so that they are plans like any other."""
        (folder := folder / "synthetic_plans" / purpose).mkdir(parents=True, exist_ok=True)
        paths = [folder / f"{site}-{number + 1:02}.dcm" for number in range(count)]
        plans = [
            replace(plan, machine=source.machine)
            for plan in synthetic_cohort(site, count, source.mlc, profile.seed, purpose)
        ]
        return workers.map(_through_file, list(zip(plans, paths, strict=True)), f"  {site} plans")

    def work(folder: Path) -> None:
        grid = build_grid(source.plans + synthetic(folder, "prostate", synthetic_count, "development"), pairs)
        grid.table["split"] = assign_splits(grid.table, data.split, profile.seed)
        if unseen := set(SPLITS) - set(grid.table["split"][grid.counted]):
            raise Refusal(f"the plans of the {min(unseen)} split expose none of the leaves '{data.leaves}'")
        external = source.external or {
            f"synthetic-{site}": synthetic(folder, site, count, "external")
            for site, count in data.synthetic_external.items()
        }
        save_grid(grid, folder)
        save_cohorts(external, folder / "external.npz")
        write_json(folder / "profile.json", profile.model_dump())
        mlflow.set_tag("digest", digest := grid.digest())
        log_dataset(f"{source.machine} grid", digest, active_run_id(), "generated")
        counts = {f"{split}_samples": count for split, count in grid.table["split"].value_counts().items()}
        mlflow.log_metrics(
            {"plans": len(grid.plans), "samples": len(grid.table), "exposed_samples": grid.counted.sum(), **counts}
        )
        say(f"  {len(grid.table):,} samples from {len(grid.plans)} plans, {grid.counted.sum():,} with an exposed leaf")

    settings = {
        **data.model_dump(),
        "seed": profile.seed,
        "profile_settings": profile.model_dump_json(),
        "mlc_boundaries_mm": source.mlc.to_json(),
        "own_plans": describe_plans(source.plans),
        "external_plans": {name: describe_plans(plans) for name, plans in source.external.items()},
    }
    origin = "real" if not synthetic_count else "mixed" if source.plans else SYNTHETIC
    tags = {"mlc": describe_mlc(source.mlc), "plans": origin, "split": data.split}
    with Workers() as workers:
        return Dataset(run_once("generate", source.machine, settings, [], work, **tags), profile)


def _through_file(job: tuple[Plan, Path]) -> Plan:
    return write_and_read(*job)


def folder_of(text: str) -> Path:
    if not text.strip():
        raise Refusal("a folder parameter is empty")
    return Path(text).expanduser()

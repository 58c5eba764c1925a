"""A finished `generate` run, as the later steps use it."""

from dataclasses import dataclass
from functools import cached_property
from zipfile import BadZipFile

import mlflow
import numpy as np
import pandas as pd
from mlflow.data.code_dataset_source import CodeDatasetSource
from mlflow.data.meta_dataset import MetaDataset

from leafwise.errors import Refusal
from leafwise.formats.plan_archive import load_cohorts
from leafwise.leaf_errors.grid import Grid, load_grid
from leafwise.leaf_errors.splits import Partition, spread_leaves, stored_partition
from leafwise.profiles import Profile, load_profile, parse_profile
from leafwise.steps.runs import StepRun, find_run
from leafwise.types import Array, Mlc, Plan

Cohorts = dict[str, list[Plan]]


@dataclass(frozen=True)
class Dataset:
    """The data, and the profile under which it is being used."""

    run: StepRun
    profile: Profile

    @classmethod
    def of(cls, run: StepRun, profile: str = "auto") -> "Dataset":
        """From any run that came from a dataset. The profile 'auto' is the one that `run` was made with."""
        source = run.source("generate")
        if profile != "auto":
            return cls(source, load_profile(profile))
        holder = run if (run.folder / "profile.json").exists() else source
        return cls(source, parse_profile(holder.json("profile.json"), f"the profile of run {holder.id}"))

    @classmethod
    def find(cls, run_id: str, machine: str, profile: str = "auto") -> "Dataset":
        return cls.of(find_run("generate", run_id, machine), profile)

    @property
    def machine(self) -> str:
        return self.run.machine

    @property
    def split_unit(self) -> str:
        return self.run.tags["split"]

    @cached_property
    def grid(self) -> Grid:
        try:
            grid = load_grid(self.run.folder)
        except (OSError, ValueError, EOFError, BadZipFile) as error:
            raise Refusal(f"the dataset of run {self.run.id} cannot be read ({error})") from error
        if grid.digest() != self.run.tags["digest"]:
            raise Refusal(
                f"the dataset of run {self.run.id} no longer matches its digest; delete that run and generate again"
            )
        return grid

    @cached_property
    def samples(self) -> pd.DataFrame:
        """The grid's table alone, without the cost of its ROIs."""
        return pd.read_csv(self.run.folder / "samples.csv", dtype={"plan": str, "leaf": str})

    @property
    def mlc(self) -> Mlc:
        return next(iter(self.external.values()))[0].mlc

    @property
    def pairs(self) -> Array:
        return np.unique(self.samples["pair"])

    @cached_property
    def external(self) -> Cohorts:
        return load_cohorts(self.run.folder / "external.npz")

    @cached_property
    def partition(self) -> Partition:
        return stored_partition(self.samples)

    @cached_property
    def study_samples(self) -> Array:
        """What the paper's network and the baselines are trained and compared on."""
        return spread_leaves(self.samples, self.profile.study_leaves)

    def log_use(self, context: str) -> None:
        log_dataset(f"{self.machine} grid", self.run.tags["digest"], self.run.id, context)


def log_dataset(name: str, digest: str, run_id: str, context: str) -> None:
    source = CodeDatasetSource({"run_id": run_id})
    mlflow.log_input(MetaDataset(source, name=name, digest=digest), context)  # type: ignore[abstract]

"""Steps as MLflow runs: finding finished ones, and doing a piece of work only once."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException

from leafwise.errors import Refusal, printable

LATEST = "latest"
_LINEAGE = "from."  # the tag from.STEP holds the id of the STEP run that a run is, or came from
_COMPUTING_PACKAGES = (
    "",
    ".fluence",
    ".formats",
    ".leaf_errors",
    ".prediction",
    ".simulation",
    ".steps",
    ".validation",
)
_COMPUTING_LIBRARIES = ("catboost", "great", "keras", "numpy", "scikit", "scipy", "tensorflow", "xgboost")


@dataclass(frozen=True)
class StepRun:
    id: str
    tags: dict[str, str]
    metrics: dict[str, float]

    @classmethod
    def of(cls, run_id: str) -> "StepRun":
        data = mlflow.get_run(run_id).data
        return cls(run_id, data.tags, data.metrics)

    @property
    def machine(self) -> str:
        return self.tags["machine"]

    @property
    def lineage(self) -> dict[str, str]:
        return {name: value for name, value in self.tags.items() if name.startswith(_LINEAGE)}

    @cached_property
    def folder(self) -> Path:
        """The run's artifacts: in place in a local store, downloaded from a remote one."""
        try:
            return Path(mlflow.artifacts.download_artifacts(mlflow.get_run(self.id).info.artifact_uri))
        except (MlflowException, OSError) as error:
            raise Refusal(f"the files of run {self.id} are missing; was the store moved?") from error

    def json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes())

    def source(self, step: str) -> "StepRun":
        if _LINEAGE + step not in self.tags:
            raise Refusal(f"run {self.id} is not a finished {step} run, and did not come from one")
        return StepRun.of(self.tags[_LINEAGE + step])


def say(message: str) -> None:
    print(printable(message), flush=True)


def write_json(path: Path, values: Any) -> None:
    path.write_text(json.dumps(values, indent=1), encoding="utf-8")


def find_run(step: str, run_id: str, machine: str, **tags: str) -> StepRun:
    """The `step` run that `run_id` is or came from, or else the machine's latest with these tags."""
    if run_id != LATEST:
        try:
            found = StepRun.of(run_id).source(step)
        except MlflowException:
            raise Refusal(f"there is no run '{run_id}' in this store") from None
        if machine not in ("auto", found.machine):
            raise Refusal(f"run {run_id} is for machine '{found.machine}', not '{machine}'")
        return found
    runs = [run for run in finished_runs(step, **tags) if machine in ("auto", run.machine)]
    if not runs:
        raise Refusal(f"no finished {step} run{'' if machine == 'auto' else f' for {machine!r}'}; run {step} first")
    if len(machines := sorted({run.machine for run in runs})) > 1:
        raise Refusal(f"say which machine is meant: {', '.join(machines)}")
    return runs[0]


def finished_runs(step: str, **tags: str) -> list[StepRun]:
    """Runs that hold a step's results, the one last made or used first. Tag values here are never users' text."""
    wanted = [f"tags.`{name}` = '{value}'" for name, value in {"step": step, **tags}.items()]
    query = " AND ".join(["status = 'FINISHED'", "tags.used_at_ns != ''", *wanted])
    runs = mlflow.search_runs(filter_string=query, search_all_experiments=True, output_format="list")
    found = [StepRun(run.info.run_id, run.data.tags, run.data.metrics) for run in runs]
    return sorted(found, key=lambda run: int(run.tags["used_at_ns"]), reverse=True)


def came_from(run: StepRun) -> dict[str, str]:
    """Tags that select the runs made from `run`."""
    return {_LINEAGE + run.tags["step"]: run.id}


@contextmanager
def step_run(step: str, machine: str, title: str = "") -> Iterator[str]:
    """The top-level run if it was started for this step, or else a nested one. Yields its id."""
    with nullcontext() if _started_for(step) else mlflow.start_run(nested=True):
        name = " ".join(filter(None, [step, title, f"({machine})"]))
        mlflow.set_tags({"step": step, "machine": machine, "mlflow.runName": name})
        yield active_run_id()


def run_once(
    step: str,
    machine: str,
    settings: dict[str, Any],
    inputs: Sequence[StepRun],
    work: Callable[[Path], None],
    title: str = "",
    **tags: str,
) -> StepRun:
    """The finished run for these settings, inputs and code, doing `work` if there is none.

    `work` fills a temporary folder, which is logged only when it returns: a failed or killed step
    leaves nothing that a later one could take for a result.
    """
    identity = [step, machine, settings, [run.id for run in inputs], tags, code_version()]
    key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]
    label = " ".join(filter(None, [step, title]))
    for done in finished_runs(step, key=key):
        say(f"[{machine}] {label}: reusing run {done.id}")
        mlflow.MlflowClient().set_tag(done.id, "used_at_ns", time.time_ns())
        if _started_for(step):
            with step_run(step, machine, title):
                mlflow.set_tags({"reuses": done.id, **tags, **done.lineage})
                mlflow.log_metrics(done.metrics)
        return done

    say(f"[{machine}] {label}")
    with step_run(step, machine, title) as run_id, TemporaryDirectory() as folder:
        mlflow.set_tags({"key": key, "code_version": code_version(), **tags})
        log_params(settings)
        work(Path(folder))
        mlflow.log_artifacts(folder)
        lineage = {name: value for run in inputs for name, value in run.lineage.items()}
        mlflow.set_tags({**lineage, _LINEAGE + step: run_id, "used_at_ns": time.time_ns()})
    return StepRun.of(run_id)


def active_run_id() -> str:
    if (active := mlflow.active_run()) is None:
        raise RuntimeError("no step is running")
    return str(active.info.run_id)


def log_params(values: dict[str, Any]) -> None:
    """`mlflow run` has logged the entry point's own parameters, and logging a key twice raises."""
    logged = mlflow.get_run(active_run_id()).data.params
    mlflow.log_params({name: value for name, value in values.items() if name not in logged})


@cache
def code_version(*more_packages: str) -> str:
    """A hash of the source and library versions that results depend on."""
    digest = hashlib.sha256()
    for package in _COMPUTING_PACKAGES + more_packages:
        for path in sorted(Path(import_module(f"leafwise{package}").__path__[0]).glob("*.*")):
            digest.update(path.read_text(encoding="utf-8").encode())
    libraries = {f"{each.name}=={each.version}".lower() for each in distributions()}
    digest.update(repr(sorted(name for name in libraries if name.startswith(_COMPUTING_LIBRARIES))).encode())
    return digest.hexdigest()[:12]


def _started_for(step: str) -> bool:
    active = mlflow.active_run()
    tags = mlflow.get_run(active.info.run_id).data.tags if active else {}
    return tags.get("step") == step and "machine" not in tags

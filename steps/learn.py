"""`leafwise learn`: `train_delivery`, `register` and `promote` in turn."""

from leafwise.prediction.pairing import PairedBeam
from leafwise.registry.names import DELIVERY
from leafwise.registry.versions import Version, versions
from leafwise.steps import delivery_registry, train_delivery
from leafwise.steps.runs import StepRun


def entry(folder: str, machine: str) -> tuple[Version, StepRun]:
    return run(train_delivery.read(folder), machine, seed=0)


def run(paired: list[PairedBeam], machine: str, seed: int) -> tuple[Version, StepRun]:
    trained = train_delivery.run(paired, machine, seed)
    version = delivery_registry.register(trained)
    if "decision" not in version.tags:  # running again undoes no rejection and no rollback
        delivery_registry.promote(version)
    return next(each for each in versions(DELIVERY, machine) if each.number == version.number), trained

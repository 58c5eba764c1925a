"""The champions that apply to a check on one machine."""

from leafwise.check.machine_models import MachineModels
from leafwise.registry.calibrations import champion_calibration
from leafwise.registry.champions import find_champion
from leafwise.registry.delivery_models import may_not_serve, open_delivery_model
from leafwise.registry.names import DELIVERY
from leafwise.types import Mlc


def models_for_images(machine: str, mlc: Mlc) -> MachineModels:
    calibration, version = champion_calibration(machine, mlc) if machine else ({}, None)
    return MachineModels(version, calibration)


def models_for_logs(machine: str, mlc: Mlc, plan_machine: str, simulated: bool) -> MachineModels:
    """A check of logs needs no model; the delivery champion is only scored on them, if it would serve their plan."""
    champion = find_champion(DELIVERY, machine) if machine else None
    if champion is None or not champion.has_mlc(mlc) or may_not_serve(champion, plan_machine, simulated):
        return MachineModels()
    return MachineModels(delivery_version=champion.name, delivery=open_delivery_model(champion, mlc))

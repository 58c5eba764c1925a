"""Opening a registered delivery model, for the plans that it may serve."""

from leafwise.errors import Refusal
from leafwise.prediction.model import FORMAT, DeliveryModel
from leafwise.registry.champions import Champion
from leafwise.types import Mlc


def open_delivery_model(champion: Champion, mlc: Mlc) -> DeliveryModel:
    champion.require(FORMAT, mlc)
    return DeliveryModel.load(champion.folder / "model.npz")


def require_may_serve(champion: Champion, plan_machine: str, simulated: bool) -> None:
    if champion.tags["basis"] == "simulated" and not simulated:
        raise Refusal(f"{champion.name} was learnt from simulated logs, and never serves a real plan")
    if plan_machine not in ("", champion.tags["machine"], champion.tags["plan_machine"]):
        raise Refusal(f"the plan is for machine '{plan_machine}', but {champion.name} is not")

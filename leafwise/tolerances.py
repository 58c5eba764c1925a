"""How far a delivery's MU, angles and jaws may be from the plan's, whatever recorded them."""

MU_TOLERANCE_SHARE = 0.005
MU_TOLERANCE_FLOOR = 0.1  # a meterset is often rounded to this
ANGLE_TOLERANCE_DEG = 1.0
JAW_TOLERANCE_MM = 1.0


def mu_disagreement(planned_mu: float | None, delivered_mu: float | None) -> list[str]:
    if planned_mu is None or delivered_mu is None:
        return []
    differs = abs(delivered_mu - planned_mu) > max(MU_TOLERANCE_SHARE * planned_mu, MU_TOLERANCE_FLOOR)
    return [f"{delivered_mu:.1f} MU were delivered, not {planned_mu:.1f}"] if differs else []

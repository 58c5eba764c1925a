"""Registered models are called KIND.MACHINE."""

import re

from leafwise.errors import Refusal

LEAF_CNN, CALIBRATION = "leaf-cnn", "calibration"
KINDS = (LEAF_CNN, CALIBRATION)
CHAMPION, CHALLENGER = "champion", "challenger"
MAX_MACHINE_NAME = 64


def require_machine_name(machine: str) -> None:
    if not machine.strip() or not machine.isprintable() or len(machine) > MAX_MACHINE_NAME:
        raise Refusal(f"a machine's name must be 1 to {MAX_MACHINE_NAME} printable characters")


def model_name(kind: str, machine: str) -> str:
    """Characters that MLflow refuses, or that break a model URI, become ~ and their code, as does ~ itself."""
    require_machine_name(machine)
    return f"{kind}." + re.sub(r"[^\w .-]", lambda match: f"~{ord(match[0]):x}~", machine)

"""What a leaf offset means. It is positive when the leaf is retracted, in either bank."""

from dataclasses import replace

import numpy as np

from leafwise.types import Array, Plan


def shift_tips(a_mm: Array, b_mm: Array, offsets_mm: Array) -> tuple[Array, Array]:
    """Tips (points, n) moved by offsets (n, 2) for A and B. Leaves that would cross meet at the midpoint."""
    a_mm, b_mm = a_mm + offsets_mm[:, 0], b_mm - offsets_mm[:, 1]
    midpoint_mm = (a_mm + b_mm) / 2
    return np.maximum(a_mm, midpoint_mm), np.minimum(b_mm, midpoint_mm)


def with_offsets(plan: Plan, offsets_mm: Array) -> Plan:
    """The plan as a machine with these offsets, shape (pairs, 2), would deliver it."""
    beams = []
    for beam in plan.beams:
        a_mm, b_mm = shift_tips(beam.bank_a_mm, beam.bank_b_mm, offsets_mm)
        beams.append(replace(beam, bank_a_mm=a_mm, bank_b_mm=b_mm))
    return plan.with_beams(beams)

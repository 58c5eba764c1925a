"""What an image cannot tell from a leaf error: a machine's leaf gap, panel shift and output."""

from dataclasses import dataclass, replace

from leafwise.mlcs import describe_mlc
from leafwise.types import Beam, Image, Mlc

NOMINAL_CU_PER_MU = 0.01  # at the centre of a 10 cm field, 1 m from the source

# Leaf gap and its sigma in mm, and transmission. Typical of 6 MV; other energies need a calibration.
_NOMINAL = {
    "hd120": (0.9, 0.4, 0.012),
    "millennium": (1.5, 0.4, 0.015),
    "agility": (0.3, 0.4, 0.005),
    "halcyon": (0.2, 0.4, 0.002),
}
_UNKNOWN_MLC = (1.0, 0.8, 0.015)


@dataclass(frozen=True)
class Constants:
    """For one energy and panel distance."""

    leaf_gap_mm: float  # what the rounded leaf ends add to every gap
    leaf_gap_sigma_mm: float
    transmission: float
    output_per_mu: float | None  # at the centre of a 10 cm field; None where images have no absolute scale
    panel_shift_mm: tuple[float, float] = (0.0, 0.0)  # where the beam's axis appears: gantry X and Y
    panel_shift_sigma_mm: tuple[float, float] = (0.4, 0.4)
    images: int = 0  # that the values were learnt from; none for nominal values

    @property
    def slack_mm(self) -> float:
        """How much narrower the leaf gap may really be."""
        return min(3 * self.leaf_gap_sigma_mm, self.leaf_gap_mm)

    @property
    def calibrated(self) -> bool:
        return self.images > 0


Calibration = dict[str, Constants]  # by `setting_of`


def setting_of(beam: Beam, image: Image) -> str:
    return f"{beam.energy} at {round(image.distance_mm / 10)} cm"


def constants_for(beam: Beam, image: Image, calibration: Calibration) -> Constants:
    constants = calibration.get(setting_of(beam, image)) or nominal_constants(beam.mlc, image)
    return constants if image.unit == "CU" else replace(constants, output_per_mu=None)


def nominal_constants(mlc: Mlc, image: Image) -> Constants:
    output_per_mu = NOMINAL_CU_PER_MU * (1000 / image.distance_mm) ** 2 if image.unit == "CU" else None
    return Constants(*_NOMINAL.get(describe_mlc(mlc), _UNKNOWN_MLC), output_per_mu)

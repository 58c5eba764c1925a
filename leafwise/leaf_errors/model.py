"""A trained network, and what its probabilities say about each leaf."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from leafwise.leaf_errors.classes import BEYOND, CLASS_COUNT, CLASS_OFFSETS_MM, MAX_OFFSET_MM
from leafwise.leaf_errors.grid import Grid
from leafwise.leaf_errors.match_maps import MAP_SHAPE, match_maps
from leafwise.leaf_errors.response import PlanResponse
from leafwise.leaf_errors.roi import roi_of, stack_rois
from leafwise.types import Array

MIN_CONFIDENCE = 0.95  # below this a leaf is unsure, and never ok
_ROUNDING_VARIANCE_MM2 = 1 / 12  # of a whole-millimetre answer
_BATCH = 128
_SAMPLES_AT_ONCE = 20 * CLASS_COUNT


@dataclass(frozen=True, eq=False)
class Reading:
    """Each field is (pairs, 2), for banks A and B. Offsets are NaN where none within ±5 mm fits."""

    offset_mm: Array
    sigma_mm: Array
    confidence: Array  # the probability that the offset is right to the nearest millimetre

    @property
    def sure(self) -> Array:
        return self.confidence >= MIN_CONFIDENCE


def read_offsets(probabilities: Array) -> Reading:
    """From (pairs, 122) probabilities. The chance of 'beyond' widens sigma as the nearest such offset would."""
    within, beyond = probabilities[:, :CLASS_COUNT].astype(float), probabilities[:, [BEYOND]]
    offset_mm = CLASS_OFFSETS_MM[within.argmax(axis=1)]
    misses_mm = CLASS_OFFSETS_MM - offset_mm[:, None]
    variance_mm2 = np.einsum("nk,nkb->nb", within, misses_mm**2) + beyond * (MAX_OFFSET_MM + 1 - abs(offset_mm)) ** 2
    unexplained = np.where(probabilities.argmax(axis=1) == BEYOND, np.nan, 0)[:, None]
    return Reading(
        offset_mm + unexplained,
        np.sqrt(variance_mm2 + _ROUNDING_VARIANCE_MM2) + unexplained,
        np.einsum("nk,nkb->nb", within, misses_mm == 0),
    )


@dataclass(frozen=True, eq=False)
class LeafModel:
    network: Any  # a keras.Model of either architecture

    @classmethod
    def load(cls, path: Path) -> "LeafModel":
        import keras  # slow, and not needed to refuse bad input

        return cls(keras.saving.load_model(path, compile=False))

    @property
    def reads_maps(self) -> bool:
        return self.network.input_shape[1:] == MAP_SHAPE

    def probabilities(self, inputs: Array) -> Array:
        """Shape (n, 122). The paper's network has no answer for 'beyond', so that column is zero."""
        probabilities = np.zeros((len(inputs), BEYOND + 1), dtype=np.float32)
        for start in range(0, len(inputs), _BATCH):
            batch = self.network.predict_on_batch(inputs[start : start + _BATCH].astype(np.float32))
            probabilities[start : start + _BATCH, : batch.shape[1]] = batch
        return probabilities

    def classify(self, grid: Grid, samples: Array) -> Array:
        return self._grid_probabilities(grid, samples).argmax(axis=1)

    def loss(self, grid: Grid, samples: Array) -> float:
        """Mean cross-entropy, clipped as Keras clips it."""
        of_label = self._grid_probabilities(grid, samples)[np.arange(len(samples)), grid.labels[samples]]
        return float(-np.log(of_label.clip(1e-7)).mean())

    def _grid_probabilities(self, grid: Grid, samples: Array) -> Array:
        inputs = grid.maps if self.reads_maps else grid.rois
        parts = np.array_split(samples, 1 + len(samples) // _SAMPLES_AT_ONCE)
        return np.concatenate([self.probabilities(inputs(part)) for part in parts])

    def scan(self, response: PlanResponse, image: Array, pairs: Array) -> Array:
        """Probabilities for some pairs, from a whole 1 mm image in which any number of leaves may be off."""
        if not self.reads_maps:
            rois = (
                np.array([roi_of(each, response.mlc, pair) for pair in pairs]) for each in (response.planned, image)
            )
            return self.probabilities(stack_rois(*rois))
        found = response.separate(image)
        maps = [
            match_maps(response.templates(pair), found.profiles[[pair]], found.blur_mm, found.noise_mu)
            for pair in pairs
        ]
        return self.probabilities(np.concatenate(maps))

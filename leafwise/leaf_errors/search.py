"""Keras Tuner's random search over a network's hyperparameters."""

from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import keras_tuner

from leafwise.leaf_errors.hyperparameters import SEARCH_SPACES, Hyperparameters


def random_search(
    network: str, trials: int, seed: int, validation_loss: Callable[[Hyperparameters], float]
) -> Hyperparameters:
    """The best of up to `trials` distinct draws. The same seed draws the same ones in the same order."""
    space = keras_tuner.HyperParameters()
    for name, values in SEARCH_SPACES[network].items():
        space.Choice(name, values)

    class Search(keras_tuner.RandomSearch):
        def run_trial(self, trial: Any, verbose: int) -> dict[str, float]:
            return {"val_loss": validation_loss(dict(trial.hyperparameters.values))}

    with TemporaryDirectory() as folder:
        search = Search(
            objective=keras_tuner.Objective("val_loss", "min"),
            max_trials=trials,
            seed=seed + 1,  # it takes 0 for no seed
            hyperparameters=space,
            max_consecutive_failed_trials=1,
            directory=folder,
        )
        search.search(verbose=0)
        return dict(search.get_best_hyperparameters()[0].values)

"""Keras Tuner's random search over a network's hyperparameters."""

from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import keras_tuner

from leafwise.leaf_errors.hyperparameters import SEARCH_SPACES, Hyperparameters


class _TrialError(keras_tuner.errors.FatalError):
    """Carries a trial's own error out: Keras Tuner would hide any other kind, and go on."""


def random_search(
    network: str, trials: int, seed: int, validation_loss: Callable[[Hyperparameters], float]
) -> Hyperparameters:
    """The best of up to `trials` distinct draws. The same seed draws the same ones in the same order."""
    return dict(run_search(network, trials, seed, validation_loss).get_best_hyperparameters()[0].values)


def run_search(
    network: str, trials: int, seed: int, validation_loss: Callable[[Hyperparameters], float]
) -> keras_tuner.RandomSearch:
    """Alone, or as the chief or the worker that Keras Tuner's environment variables name. The draws are the same."""
    space = keras_tuner.HyperParameters()
    for name, values in SEARCH_SPACES[network].items():
        space.Choice(name, values)

    class Search(keras_tuner.RandomSearch):
        def run_trial(self, trial: Any, verbose: int) -> dict[str, float]:
            try:
                return {"val_loss": validation_loss(dict(trial.hyperparameters.values))}
            except Exception as error:
                raise _TrialError(error) from None

    with TemporaryDirectory() as folder:
        search = Search(
            objective=keras_tuner.Objective("val_loss", "min"),
            max_trials=trials,
            seed=seed + 1,  # it takes 0 for no seed
            hyperparameters=space,
            directory=folder,
        )
        try:
            search.search(verbose=0)
        except _TrialError as failed:
            raise failed.args[0] from None
    return search

"""The two architectures, each built from its hyperparameters."""

import keras
from keras import layers

from leafwise.leaf_errors.classes import CLASS_COUNT
from leafwise.leaf_errors.hyperparameters import Hyperparameters
from leafwise.leaf_errors.match_maps import MAP_SHAPE
from leafwise.leaf_errors.roi import ROI_SHAPE

_PAPER_FILTERS = {1: (16, 32, 32), 2: (64, 64, 64), 3: (128, 128, 128)}  # a third layer repeats the second


def paper_network(hyperparameters: Hyperparameters, dropout: float) -> keras.Model:
    """Section 2.4 of the paper: from a 3×400×2 ROI to 121 probabilities."""
    rois = features = keras.Input(ROI_SHAPE)
    for block, filters in _PAPER_FILTERS.items():
        for count in filters[: hyperparameters[f"block_{block}_layers"]]:
            features = layers.Conv2D(count, (1, 3), padding="same", activation="relu")(features)
            features = layers.Dropout(dropout)(layers.BatchNormalization()(features))
        features = layers.MaxPooling2D((1, 4))(features)
    features = layers.Dense(512, activation="relu")(layers.Flatten()(features))
    return keras.Model(rois, layers.Dense(CLASS_COUNT, activation="softmax")(features))


def default_network(hyperparameters: Hyperparameters) -> keras.Model:
    """From a match map to 122 probabilities. One set of filters scores every cell, so no class is favoured."""
    filters = hyperparameters["filters"]
    maps = keras.Input(MAP_SHAPE)
    features = layers.Conv2D(filters, 1, activation="relu")(maps)
    for _ in range(hyperparameters["blocks"]):
        # Each cell sees its neighbours, and the best that the whole map has to offer.
        best = layers.GlobalMaxPooling2D(keepdims=True)(features)
        change = layers.Conv2D(filters, 3, padding="same")(features) + layers.Conv2D(filters, 1)(best)
        features = features + layers.Conv2D(filters, 1)(layers.ReLU()(change))
    features = layers.ReLU()(features)
    cells = layers.Flatten()(layers.Conv2D(1, 1)(features))
    beyond = layers.Dense(1)(layers.Dense(filters, activation="relu")(layers.GlobalMaxPooling2D()(features)))
    logits = layers.Concatenate(name="logits")([cells, beyond])
    return keras.Model(maps, layers.Softmax()(logits))


def with_temperature(model: keras.Model, temperature: float) -> keras.Model:
    """The default network with its logits divided by `temperature`."""
    logits = layers.Rescaling(1 / temperature)(model.get_layer("logits").output)
    return keras.Model(model.input, layers.Softmax()(logits))

"""A leaf-cnn as an MLflow pyfunc. MLflow stores this file with each model, and runs it to load one."""

from pathlib import Path
from typing import Any

import numpy as np
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from leafwise.leaf_errors.match_maps import match_maps
from leafwise.leaf_errors.model import LeafModel
from leafwise.leaf_errors.reading import read_offsets
from leafwise.leaf_errors.roi import stack_rois


class LeafCnn(PythonModel):
    def load_context(self, context: Any) -> None:
        self._model = LeafModel.load(Path(context.artifacts["network"]))

    def predict(self, context: Any, model_input: Any, params: Any = None) -> Any:
        if not all(np.isfinite(values).all() for values in model_input.values()):
            raise ValueError("the input holds values that are not finite")
        if self._model.reads_maps:
            pairs = zip(model_input["responses"].astype(float), model_input["profile"].astype(float), strict=True)
            inputs = np.concatenate([match_maps(responses, profile[None], **params) for responses, profile in pairs])
        else:
            inputs = stack_rois(*np.moveaxis(model_input["rois"], -1, 0))
        probabilities = self._model.probabilities(inputs)
        return {"probabilities": probabilities, **vars(read_offsets(probabilities))}


set_model(LeafCnn())

"""The registered model, as MLflow calls it."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import PythonModel

from fusion_platform.core.errors import FusionError
from fusion_platform.registry.lookup import load_checked
from fusion_platform.serving.predictor import Predictor
from fusion_platform.serving.reading import under_input_root
from fusion_platform.serving.rest_forms import SWITCHES
from fusion_platform.store.registry_settings import BUNDLE


class ServedModel(PythonModel):
    """Takes a record per sample, with `sample_id` and raw input under any of the modalities' names."""

    def load_context(self, context: Any) -> None:
        # A model cannot tell which server has loaded it, so text is always taken as if it came over the network.
        self.predictor = Predictor(load_checked(Path(context.artifacts[BUNDLE])), under_input_root)

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return self.predictor.predict(model_input, **{name: bool((params or {}).get(name)) for name in SWITCHES})
        except FusionError as error:
            # The only kind of error that MLflow's server sends as a 400 with its message.
            raise MlflowException.invalid_parameter_value(str(error)) from None

"""An MLflow model that does nothing, whose time is the least that any takes behind MLflow's server."""

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel


class Idle(PythonModel):
    def predict(self, context, model_input: pd.DataFrame, params=None):
        return [0] * len(model_input)


set_model(Idle())

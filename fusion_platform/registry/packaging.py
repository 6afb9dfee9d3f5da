"""Makes a run's final model into an MLflow model."""

import re
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from mlflow.models import Model, ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, ParamSchema, ParamSpec, Schema

from fusion_platform import __version__
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.registry.model_file import CARD
from fusion_platform.serving.answer_table import Scored, answer_table
from fusion_platform.serving.bundle import Bundle, Intake
from fusion_platform.serving.correction import summary_of
from fusion_platform.serving.familiarity import FEWEST_PATIENTS, Familiarity
from fusion_platform.serving.fused_model import Answers
from fusion_platform.serving.rest_forms import SWITCHES
from fusion_platform.store.registry_settings import BUNDLE

DISTRIBUTION = "fusion-platform"


def make_bundle(results: Results) -> Bundle:
    run, study, model = results.run, results.run.study, results.final_model()
    intakes, familiarity, summaries = {}, {}, {}
    for name, fitted in model.modalities.items():
        modality, fold = run.modalities[name], run.fold(name, run.splits[-1])
        intakes[name] = Intake(modality.spec.kind, list(modality.suffixes), modality.pools, modality.describes_patient)
        stored = modality.load(fold.features, fold.train)
        if fitted.can_be_corrected and (summary := summary_of(fitted, stored, fold.train.y, run.outcome)):
            summaries[name] = summary
        values = fitted.represent(stored)
        if values is not None and len(set(fold.train.patients)) >= FEWEST_PATIENTS:
            familiarity[name] = Familiarity().fit(values, fold.train.patients)
    blocked = ", ".join(check.name for check in results.checks if check.blocks) or None
    by_patient = study.labels.join == "patient"
    return Bundle(
        study.cancer_type,
        study.synthetic,
        by_patient,
        intakes,
        model,
        familiarity,
        blocked=blocked,
        ids_look_alike=run.cohort.ids_look_alike,
        summaries=summaries,
    )


def save_model(bundle: Bundle, saved: Path, card: str, identity: Model, scratch: Path) -> Path:
    """Write MLflow's model folder under `scratch`, around the folder in which the bundle is `saved`."""
    mlflow.pyfunc.save_model(
        scratch / "model",
        mlflow_model=identity,
        python_model=Path(__file__).with_name("entry.py"),
        artifacts={BUNDLE: str(saved)},
        signature=signature(bundle),
        input_example=[bundle.example()],
        pip_requirements=_requirements(),
    )
    (scratch / "model" / CARD).write_text(card, encoding="utf-8")
    return scratch / "model"


def signature(bundle: Bundle) -> ModelSignature:
    """The answer's columns are read from the table of a made-up answer."""
    modalities, columns = len(bundle.model.modalities), len(bundle.model.classes)
    scores = np.full((modalities, 1, columns), 1 / columns)
    made_up = Scored(Answers(scores[0], scores, scores[:, :, 0]), np.zeros((modalities, 1)), [None])
    outputs = [
        ColSpec(_type_of(column), str(name), required=name in ("sample_id", "model_version", "synthetic"))
        for name, column in answer_table(bundle, [""], [made_up]).items()
    ]
    inputs = [ColSpec(DataType.string, "sample_id", required=False)]
    inputs += [ColSpec(AnyType(), name, required=False) for name in bundle.model.modalities]
    switches = [ParamSpec(name, DataType.boolean, False) for name in SWITCHES]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]), ParamSchema(switches))


def _type_of(column: pd.Series) -> Any:
    if isinstance(column[0], list):
        return Array(DataType.string)
    return {"f": DataType.double, "i": DataType.long, "b": DataType.boolean}.get(column.dtype.kind, DataType.string)


def _requirements() -> list[str]:
    """The platform and its dependencies as installed, less build labels such as `+cpu`, which no index has."""
    names = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires(DISTRIBUTION) or [] if ";" not in line]
    pins = [f"{name}=={metadata.version(name).partition('+')[0]}" for name in names]
    return [f"{DISTRIBUTION}=={__version__}", *pins]

"""What is asked of the stored home, by the release when it was made and by today's code. Only public ways in."""

import io
import json
import os
import tomllib
from unittest import mock

import pandas as pd

from fusion_platform import FeatureStore, load_model
from fusion_platform_tests.support.running import invoke

VERSIONS = [("images", 1), ("tables", 1), *(("rules", number) for number in range(1, 7))]
NEW = ["P39", "P40", "P41"]
SUFFIXES = {"bags": ".h5", "slides": ".svs", "xrays": ".png"}


def answers(root):
    """Each answer is a table, as {column: values}."""
    views = FeatureStore().sql("SELECT schema_name || '.' || view_name FROM duckdb_views() WHERE NOT internal")
    return {
        "views": {name: view(name) for name in views.to_series()},
        "features": {f"{key} {number}": features(key, number) for key, number in VERSIONS},
        "models": models_listed(),
        "predictions": {f"{key} {number}": predictions(root, key, number) for key, number in VERSIONS},
        "served": {f"{key} {number}": served(root, key, number) for key, number in VERSIONS},
    }


def view(name, columns=None):
    chosen = ", ".join(f'"{column}"' for column in columns) if columns else "*"
    return _plain(FeatureStore().sql(f"SELECT {chosen} FROM {name} ORDER BY ALL"))


def features(key, number):
    store = FeatureStore()
    names = store.feature_sets(key, number)["modality"]
    return {name: _plain(store.features(key, name, version=number)) for name in names}


def models_listed():
    return _plain(pd.read_csv(io.StringIO(invoke("models", "list", "--csv"))))


def predictions(root, key, number):
    model = load_model(key, number)
    return _plain(model.predict(_records(root, key, model.modalities)))


def served(root, key, number):
    import mlflow

    uri = f"sqlite:///{root / 'home' / 'mlflow' / 'mlflow.db'}"
    with mock.patch.dict(os.environ, MLFLOW_TRACKING_URI=uri, FUSION_INPUT_ROOT=str(root / "data")):
        model = mlflow.pyfunc.load_model(f"models:/fusion-{key}/{number}")
        names = [name for name in model.metadata.get_input_schema().input_names() if name != "sample_id"]
        return _plain(model.predict(pd.DataFrame(_records(root, key, names)[:1])))


def _records(root, key, names):
    """The new samples with every modality, and then one of them with each modality alone."""
    study = tomllib.loads((root / "data" / f"{key}.toml").read_text())
    paths = {"given": "scores.csv"} | {name: modality["path"] for name, modality in study["modalities"].items()}

    def record(sample, names):
        given = {name: paths[name] for name in names}
        files = {name: f"{path}/{sample}{SUFFIXES[path]}" if path in SUFFIXES else path for name, path in given.items()}
        return {"sample_id": sample} | {name: str(root / "data" / file) for name, file in files.items()}

    return [record(sample, names) for sample in NEW] + [record(NEW[0], [name]) for name in names]


def _plain(frame):
    frame = frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()
    rows = json.loads(frame.to_json(orient="records", date_format="iso"))
    return {column: [row[column] for row in rows] for column in frame.columns}

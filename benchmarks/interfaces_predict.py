"""Prediction, against a scikit-learn pipeline in a joblib file. Part of `benchmarks.interfaces`."""

import io
import json
import os
import shutil
import warnings
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product

import httpx
import joblib
import mlflow
import pandas as pd
from mlflow.models import ModelSignature

from benchmarks.plain.files import read
from benchmarks.plain.predict import predict
from benchmarks.timing import ROOT, plain, row, timed, timed_command
from fusion_platform import load_model
from fusion_platform.registry.packaging import signature
from fusion_platform.store.registry_settings import local_uri
from fusion_platform_tests.support.running import FUSION, free_port
from fusion_platform_tests.support.served import listening, mlflow_process

REST_BATCH = 50


def compare(key, folder):
    counts = read(folder / "rna.tsv")
    from_files(key, folder, counts)
    in_python(key, folder, counts)
    over_rest(key, folder, counts)


def from_files(key, folder, counts):
    counts[:1].T.astype(int).to_csv(folder / "one.tsv", sep="\t", index_label="gene_id")
    bag = next((folder / "slide").glob(f"{counts.index[0]}*"))
    for what, rna, slide, count in (
        ("one sample", "one.tsv", bag, 1),
        ("all samples", "rna.tsv", "slide", len(counts)),
    ):
        inputs = f"rna={folder / rna}", f"slide={folder / slide}"
        ours = timed_command(*FUSION, "predict", key, "--csv", "--input", *inputs, times=3)
        peer = timed_command(*plain("predict"), folder / "model.joblib", *inputs, times=3)
        assert [len(pd.read_csv(io.StringIO(side.result))) for side in (ours, peer)] == [count, count]
        row(f"predict {what} from files", "command", ours, peer)


def in_python(key, folder, counts):
    ours, peer = load_model(key), joblib.load(folder / "model.joblib")
    for what, frame, times in (("one sample", counts[:1], 15), ("all samples", counts, 3)):
        samples = [{"rna": values} for _, values in frame.iterrows()]
        sides = timed(ours.predict, samples, times=times), timed(predict, peer, {"rna": frame}, times=times)
        row(f"predict {what} from counts", "Python", *sides)


def over_rest(key, folder, counts):
    """One client, whose encoding of the request is not timed. The servers' processor time is not counted."""
    records = [{"rna": values} for values in counts[:REST_BATCH].astype(int).to_dict("records")]
    with servers(key, folder) as (peer, ours, by_mlflow), httpx.Client(trust_env=False, timeout=300) as client:
        for what, count, times in (("one sample", 1, 15), (f"{REST_BATCH} samples", REST_BATCH, 5)):
            theirs = ask(client, peer, "inputs", records[:count], times)
            took = ask(client, ours, "inputs", records[:count], times)
            row(f"predict {what}, by `fusion serve`", "REST", took, theirs)
            for form, (server, address) in product(("inputs", "dataframe_records"), by_mlflow.items()):
                took = ask(client, address, form, records[:count], times)
                row(f"predict {what}, by {server}, as `{form}`", "REST", took, theirs)


@contextmanager
def servers(key, folder):
    """The addresses of the plain server, of `fusion serve`, and of MLflow's by what they serve."""
    shutil.rmtree(idle := folder / "idle", ignore_errors=True)
    code, columns = ROOT / "benchmarks" / "idle_model.py", ModelSignature(signature(load_model(key).bundle).inputs)
    with warnings.catch_warnings(action="ignore"):  # MLflow's advice to add an example
        mlflow.pyfunc.save_model(idle, python_model=code, signature=columns, pip_requirements=[])
    models = {"MLflow": f"models:/fusion-{key}@champion", "MLflow with a model that does nothing": idle}
    options = {"log": folder / "servers.log", "cwd": ROOT, "env": os.environ | {"MLFLOW_TRACKING_URI": local_uri()}}
    with ExitStack() as stack:

        def started(*command):
            port = free_port()
            return stack.enter_context(listening([*command, str(port)], port, **options))

        serve = "models", "serve", "--env-manager", "local", "-m"
        yield (
            started(*plain("server"), folder / "model.joblib"),
            started(*FUSION, "serve", key, "--port"),
            {name: stack.enter_context(mlflow_process(*serve, model, **options)) for name, model in models.items()},
        )


def ask(client, address, form, records, times):
    post = partial(client.post, content=json.dumps({form: records}), headers={"Content-Type": "application/json"})
    took = timed(post, f"{address}/invocations", times=times)
    assert len(took.result.raise_for_status().json()["predictions"]) == len(records)
    return took._replace(cpu=None)

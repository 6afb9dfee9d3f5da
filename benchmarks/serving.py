"""How fast a registered model answers: in Python, and over REST to eight clients. Real lung and melanoma RNA.

python -m benchmarks.serving
"""

import os
from concurrent.futures import ThreadPoolExecutor

import httpx
import mlflow
import numpy as np
import pandas as pd

from benchmarks.timing import DATA, SCRATCH, need_reference_data, timed, use_empty_home
from fusion_platform import load_model
from fusion_platform.store import registry_settings as settings
from fusion_platform_tests.support.running import FUSION, free_port
from fusion_platform_tests.support.served import listening, mlflow_process, published

WORK = SCRATCH / "serving"
BATCH, REQUESTS, CLIENTS = 1000, 2000, 8

LUNG = f"""
labels.path = "{DATA}/nsclc/labels.csv"
[modalities.rna]
path = "{DATA}/nsclc/rna_51_genes.csv"
units = "log2"
"""
MELANOMA = f"""
labels = {{ path = "{DATA}/skcm/braf_and_clinical.csv", column = "braf_v600", join = "patient" }}
[modalities.rna]
path = "{DATA}/skcm/rna_counts.parquet"
"""
STUDIES = {
    "lung-signature": LUNG + 'selection = { method = "limma-mrmr", size = 6 }\nlearner = "svm"',
    "melanoma-signature": MELANOMA + 'selection = { method = "f-test", size = 100 }',
    "melanoma-all-genes": MELANOMA,
}


def register(key):
    """Returns the version, and a batch of the study's own samples as they lie in its file."""
    study = WORK / f"{key}.toml"
    design = "evaluation = { folds = 2, by_site = false, resamples = 100 }"
    study.write_text(f'cancer_type = "{key}"\n{design}\n{STUDIES[key]}\nkind = "expression"\n')
    if key.startswith("lung"):
        table = pd.read_csv(DATA / "nsclc/rna_51_genes.csv").select_dtypes("float")
    else:
        table = pd.read_parquet(DATA / "skcm/rna_counts.parquet")
        table = table.set_index(table.columns[0]).T
    rows = table.to_numpy()[np.arange(BATCH) % len(table)]
    return published(study).version, pd.DataFrame(np.ascontiguousarray(rows), columns=table.columns, copy=False)


def answering(model, records, times):
    """Medians, after a first call that matches the genes' names."""
    model.predict(records)
    took = timed(model.predict, records, times=times)
    return f"{1000 * took.wall:6.1f} ms ({1000 * took.cpu:6.1f} of CPU)"


def in_python(key, version, batch):
    ours, theirs = load_model(key, version), mlflow.pyfunc.load_model(f"models:/fusion-{key}/{version}")
    one, many = [{"rna": batch.iloc[0].to_dict()}], [{"rna": row} for _, row in batch.iterrows()]
    needed = len(ours.bundle.model.modalities["rna"].needed)
    print(f"{key}: {batch.shape[1]} genes given, {needed} needed")
    for name, model in (("fusion_platform.load_model", ours), ("mlflow.pyfunc.load_model", theirs)):
        print(f"  {name:27} one sample {answering(model, one, 30)}   {BATCH} samples {answering(model, many, 3)}")


def over_rest(key, version, batch):
    records = [{"sample_id": str(number), "rna": row} for number, row in enumerate(batch.to_dict("records"))]
    expected = load_model(key, version).predict(records).filter(like="probability_")
    arguments = ("models", "serve", "-m", f"models:/fusion-{key}/{version}", "--env-manager", "local")
    port, log = free_port(), WORK / "rest.log"
    with listening([*FUSION, "serve", key, "--version", str(version), "--port", str(port)], port, log) as address:
        under_load("fusion serve", address, records, expected)
    with mlflow_process(*arguments, log=log) as address:
        under_load("mlflow models serve", address, records, expected)


def under_load(server, address, records, expected):
    with httpx.Client(trust_env=False) as client:

        def ask(number):
            body = {"inputs": [records[number % BATCH]]}
            seconds, _, response = timed(lambda: client.post(f"{address}/invocations", json=body, timeout=60))
            if not response.is_success:
                return seconds, False
            given = [response.json()["predictions"][0][name] for name in expected]
            return seconds, np.allclose(given, expected.to_numpy()[number % BATCH], rtol=0, atol=1e-6)

        with ThreadPoolExecutor(CLIENTS) as clients:
            took = timed(lambda: list(clients.map(ask, range(REQUESTS))))
    (seconds, right), rate = zip(*took.result, strict=True), REQUESTS / took.wall
    median, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
    print(f"  {server}, {REQUESTS} requests from {CLIENTS} clients: {REQUESTS - sum(right)} failed or wrong, ", end="")
    print(f"{rate:.0f} a second, median {median:.0f} ms, 99th percentile {slow:.0f} ms")
    assert all(right)


def main():
    need_reference_data()
    use_empty_home(WORK / "home")
    os.environ["MLFLOW_TRACKING_URI"] = settings.local_uri()
    for key in STUDIES:
        version, batch = register(key)
        in_python(key, version, batch)
        if key.startswith("lung"):
            over_rest(key, version, batch)


if __name__ == "__main__":
    main()

"""Synthetic studies of one modality with `kind = "table"`."""

import numpy as np
import pandas as pd

from fusion_platform_tests.support.running import results_of

PATIENTS = 30
IDS = [f"P{number}" for number in range(PATIENTS)]


def features(patients=PATIENTS, seed=0):
    """Three features on scales far apart. Odd patients are larger. A larger cohort starts with the smaller one."""
    values = np.random.default_rng(seed).normal(size=(patients, 3))
    values[1::2, 0] += 3
    table = pd.DataFrame(values * [1000, 0.01, 1], columns=["area [um2]", "roundness", "length"]).round(5)
    return table.assign(sample_id=[f"P{number}" for number in range(patients)]).set_index("sample_id").reset_index()


def write_study(folder, path, settings="", labels="", ids=IDS, folds=2):
    """Odd samples are of class b. `labels` takes the place of that table's settings."""
    table = pd.DataFrame({"sample_id": ids, "label": ["ab"[number % 2] for number in range(len(ids))]})
    table.to_csv(folder / "labels.csv", index=False)
    (folder / "study.toml").write_text(f"""
        cancer_type = "features"
        synthetic = true
        evaluation = {{ folds = {folds}, resamples = 50, by_site = false, coverage = false }}
        [labels]
        {labels or 'path = "labels.csv"'}
        [modalities.x]
        kind = "table"
        path = "{path}"
        {settings}
    """)
    return folder / "study.toml"


def stored(study, name="x"):
    """The stored values as a frame by sample, and the reasons for what is left out."""
    run = results_of(study).run
    found = run.features(name)
    matrix = run.modalities[name].stored(found)
    values = matrix.rows([item.name for item in found.items])
    table = pd.DataFrame(values, [item.source_id for item in found.items], matrix.features()["symbol"].to_list())
    return table, {one.item.removeprefix("column "): one.reason for one in found.left_out}

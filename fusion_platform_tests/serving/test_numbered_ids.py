"""Samples and patients both count from 1, and the clinical table is by patient. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.registry.packaging import make_bundle
from fusion_platform.serving.batch_sheet import read_batch
from fusion_platform.serving.gathering import gather
from fusion_platform.serving.predictor import Predictor
from fusion_platform_tests.support.running import results_of

STUDY = """
cancer_type = "numbered"
labels.path = "labels.csv"
evaluation = { folds = 2, coverage = false }
fusion.rule = "mean"
modalities.rna = { kind = "expression", path = "rna.csv", units = "log2", signature = false }
modalities.clinical = { kind = "clinical", path = "clinical.csv" }
"""
PATIENTS = {str(sample): str(sample * 7 % 24 + 1) for sample in range(1, 25)}
AGES = {sample: str(40 + int(patient)) for sample, patient in PATIENTS.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numbered")
    ids = pd.DataFrame(PATIENTS.items(), columns=["sample_id", "patient_id"])
    genes = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (24, 4))).add_prefix("GENE")
    ids.assign(label=["a", "b"] * 12).to_csv(folder / "labels.csv", index=False)
    ids.join(genes).to_csv(folder / "rna.csv", index=False)
    ids.join(genes).to_parquet(folder / "rna.parquet")
    ids.assign(age=AGES.values()).drop(columns="sample_id").to_csv(folder / "clinical.csv", index=False)
    ids.assign(rna="rna.csv", clinical="clinical.csv").to_csv(folder / "batch.csv", index=False)
    (folder / "study.toml").write_text(STUDY)
    return folder


@pytest.fixture(scope="module")
def predictor(folder):
    return Predictor(make_bundle(results_of(folder / "study.toml")))


def ages(gathered):
    return {case.sample_id: case.inputs["clinical"]["age"] for case in gathered.cases}


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
def test_a_sample_is_scored_with_its_own_patients_row(predictor, folder, form):
    rna = pd.read_csv(folder / "rna.csv") if form == "frame" else folder / f"rna.{form}"
    inputs = {"rna": rna, "clinical": folder / "clinical.csv"}
    with gather(predictor, inputs) as gathered:
        assert ages(gathered) == AGES
    with gather(predictor, inputs, sample_id="3") as gathered:
        assert ages(gathered) == {"3": AGES["3"]}


def test_a_batch_sheet_says_whose_row_to_take(predictor, folder):
    assert ages(read_batch(predictor, folder / "batch.csv")) == AGES


def test_equal_numbers_alone_match_nothing(predictor, folder):
    inputs = {"rna": pd.read_csv(folder / "rna.csv").drop(columns="patient_id"), "clinical": folder / "clinical.csv"}
    with (
        pytest.raises(FusionError, match="name patients in one input and samples in another"),
        gather(predictor, inputs),
    ):
        pass
    pd.read_csv(folder / "batch.csv").drop(columns="patient_id").to_csv(folder / "short.csv", index=False)
    with pytest.raises(FusionError, match="line 2: 1 has no patient"):
        read_batch(predictor, folder / "short.csv")

"""A frame gives what its file gives. These tests need neither Dagster nor MLflow."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import fusion_platform
from fusion_platform.api.dictionaries import study_of
from fusion_platform.core.errors import FusionError
from fusion_platform.core.home import writable_home
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.pipeline.study_run import StudyRun

# More samples than genes, and a lab's own ids: neither the shape nor the names tell which way the matrix lies.
IDS = [f"lab {number}" for number in range(36)]
RANDOM = np.random.default_rng(0)
LABELS = pd.DataFrame({"label": ["a", "b"] * 18}, IDS)
VALUES = pd.DataFrame(RANDOM.normal(8, 1, (36, 12)).round(3), IDS).add_prefix("gene ") + [[0], [0.5]] * 18 * np.ones(12)
QUICK = {"folds": 2, "coverage": False, "by_site": False, "resamples": 20}


def study(labels=LABELS, values=VALUES, kind="expression", **rest):
    modalities = {"data": {"kind": kind, "path": values, **rest.pop("data", {})}}
    labels = {"path": labels, **rest.pop("label_keys", {})}
    return {"cancer_type": "frames", "labels": labels, "modalities": modalities, "evaluation": QUICK} | rest


def predictions(settings):
    writable_home()
    with study_of(settings) as study_file:
        rows = Results(StudyRun(study_file)).predictions
        return rows.select("scheme", "model", "fold", "sample_id", "scores").sort("scheme", "model", "sample_id").rows()


def saved(frame, path, index="sample_id"):
    frame.rename_axis(index).to_csv(path)
    return path


@pytest.fixture(scope="module")
def of_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    return predictions(study(saved(LABELS, folder / "labels.csv"), saved(VALUES, folder / "values.csv")))


def as_polars(frame):
    return pl.from_pandas(frame.reset_index(names="sample_id"))


def as_anndata(sparse=False):
    return anndata.AnnData(scipy.sparse.csr_matrix(VALUES) if sparse else VALUES.to_numpy(), LABELS, VALUES.T[[]])


FORMS = {
    "ids in the index": lambda: (LABELS, VALUES),
    "genes in rows": lambda: (LABELS["label"].astype("category"), VALUES.T),
    "an index of another name": lambda: (LABELS.rename_axis("Specimen code"), VALUES.rename_axis("Specimen code")),
    "ids in a column": lambda: (LABELS.reset_index(names="sample_id")[::-1], VALUES.reset_index(names="sample_id")),
    "ids in both": lambda: (LABELS.assign(sample_id=IDS), VALUES.assign(sample_id=IDS).rename_axis("sample_id")),
    "other types": lambda: (LABELS.convert_dtypes(dtype_backend="pyarrow"), VALUES.astype(object)),
    "nullable": lambda: (pd.Series(LABELS["label"].to_numpy(), IDS), VALUES.astype("Float64")),
    "Polars": lambda: (as_polars(LABELS).cast({"label": pl.Categorical}), as_polars(VALUES).lazy()),
    "AnnData": lambda: (as_anndata(),) * 2,
    "sparse AnnData": lambda: (LABELS, as_anndata(sparse=True)[:, :]),
}


@pytest.mark.parametrize("form", FORMS)
def test_frames_and_files_give_equal_predictions(form, of_files):
    assert len({tuple(scores) for *_, scores in of_files}) > 30
    assert predictions(study(*FORMS[form]())) == of_files


def test_sheets_folds_and_external_cohorts_may_be_frames_too(tmp_path):
    columns = [f"run {number}" for number in range(36)]
    frames = {
        "values": VALUES.set_axis(columns),
        "sheet": pd.DataFrame({"sample_id": IDS}, columns),
        "folds": pd.DataFrame({"fold": np.arange(36) // 12}, IDS),
        "theirs": (VALUES + RANDOM.normal(0, 0.5, VALUES.shape).round(3)).rename("their {}".format),
        "their_labels": LABELS.rename("their {}".format),
    }
    files = {
        name: saved(frame, tmp_path / f"{name}.csv", "file" if name == "sheet" else "sample_id")
        for name, frame in frames.items()
    }

    def of(given):
        return study(
            values=given["values"],
            data={"sheet": given["sheet"], "samples_in": "rows"},
            evaluation=QUICK | {"folds": given["folds"]},
            external={"other": {"labels": given["their_labels"], "modalities": {"data": given["theirs"]}}},
        )

    found = predictions(of(frames))
    assert found == predictions(of(files))
    assert {(scheme, fold) for scheme, _, fold, *_ in found} == {*(("cv", n) for n in "012"), ("external", "other")}


def test_an_index_of_samples_keeps_its_patients_together():
    patients = [f"P{number // 4 * 2 + number % 2}" for number in range(36)]
    in_column = LABELS.assign(patient_id=patients)
    in_index = in_column.rename_axis("sample_id").set_index("patient_id", append=True)
    for labels in (in_column, in_index):
        samples = fusion_platform.check(study(labels)).samples
        assert dict(samples.select("sample_id", "patient_id").rows()) == dict(zip(IDS, patients, strict=True))


def test_one_frame_as_labels_and_features_keeps_the_label_from_the_model():
    table = VALUES.assign(os_months=np.arange(1.5, 37), os_event=[0, 1, 1] * 12)
    checked = fusion_platform.check(study(table, table, "table", label_keys={"outcome": "survival"}))
    assert set(checked.exclusions["item"]) == {"column os_months", "column os_event"}
    with study_of(study(table, table.copy())) as study_file:
        assert study_file.study.labels.path == study_file.study.modalities["data"].path


def test_clinical_columns_of_any_type_are_read_as_their_text():
    clinical = pd.DataFrame(
        {
            "smoker": [True, False, None] * 12,
            "size": pd.array([None, *range(1, 36)], "Int64"),
            "band": pd.cut(np.arange(36), 2),
            "wait": pd.to_timedelta(np.arange(36) % 7 * 10, "D"),
            "seen": pd.date_range("2020-01-01", periods=36),
        },
        IDS,
    )
    checked = fusion_platform.check(study(values=clinical, kind="clinical"))
    assert (
        "smoker: category of 2 levels; size: amount; band: category of 2 levels; wait: amount in days" in checked.text
    )
    assert checked.exclusions.rows() == [
        ("data", "column seen", "it seems to hold dates, phone numbers or e-mail addresses")
    ]


def test_the_users_objects_are_not_changed():
    data, settings = as_anndata(), study()
    before = data.obs.dtypes.copy()
    fusion_platform.check(study(data, data))
    fusion_platform.check(settings)
    assert data.obs.dtypes.equals(before)
    assert settings["labels"]["path"] is LABELS


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (study(values=VALUES.reset_index(drop=True)), r"The frame at modalities.data .* has no ids"),
        (study(values=VALUES.iloc[:0]), "has no rows"),
        (study(values=pd.concat([VALUES.T, VALUES.T], axis=1)), "the frame at modalities.data repeats the samples"),
        (study(values=pd.concat({"x": VALUES}, axis=1)), "several levels"),
        (study(LABELS.rename(columns={"label": "kind"})), "the frame at labels has no column 'label'"),
        (study(title=LABELS), "title takes no frame"),
        (study(seed=object()), "seed holds a object"),
        (study(cancer_type="../up"), "cancer_type: use up to 64"),
        (study(evaluation={"fold": 2}), "did you mean 'folds'"),
        ([LABELS], "not a list"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_frame_behind(settings, message, home):
    with pytest.raises(FusionError, match=message):
        fusion_platform.check(settings)
    assert not list(home.glob("frames/*/"))


def test_a_killed_process_leaves_no_frame_behind(home):
    script = (
        "import os, signal; from fusion_platform.api.scratch import scratch_folder\n"
        "with scratch_folder('key') as folder:\n"
        "    print((folder / 'frame').write_text('a name'), flush=True); os.killpg(0, signal.SIGKILL)"
    )
    home.mkdir()
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, start_new_session=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (-signal.SIGKILL, b"6\n")
    deadline = time.monotonic() + 30
    while (home / "frames/key").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not (home / "frames/key").exists()


def test_importing_the_package_imports_nothing_heavy():
    script = "import sys, fusion_platform; print(*{'numpy', 'pandas', 'polars', 'pydantic', 'rich'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).strip() == b""

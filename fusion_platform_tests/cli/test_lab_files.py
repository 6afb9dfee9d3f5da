"""A study of files as labs have them, through check, run and predict. The data is synthetic."""

import re

import numpy as np
import pandas as pd
import pytest

from fusion_platform.pipeline.results.cohort_checks import _class_size, _shortcut
from fusion_platform_tests.support.formats import WRITERS
from fusion_platform_tests.support.running import invoke, results_of

pytestmark = pytest.mark.usefixtures("home")

STUDY = """
cancer_type = "arrays"
labels.path = "labels.csv"
fusion.rule = "mean"
evaluation = {folds = "splits", coverage = false, by_site = false, resamples = 50}
modalities.rna = {kind = "expression", path = "m.gct", signature = false}
[external.geo]
labels = {path = "GSE1_series_matrix.txt.gz", column = "histology"}
modalities.rna = "GSE1_series_matrix.txt.gz"
"""


def intensities(ids, labels, seed):
    """Less their background, so that a fifth are negative."""
    levels = np.random.default_rng(0).normal(5, 1.5, 80) + np.outer(labels == "LUSC", 0.8 * (np.arange(80) < 20))
    values = np.random.default_rng(seed).lognormal(levels, 0.3) - 40
    return pd.DataFrame(values.round(1), ids, [f"{1000 + number}_at" for number in range(80)])


def test_arrays_with_a_geo_cohort_and_a_label_table_that_covers_far_more(tmp_path):
    """Not marked slow, so that `make test-quick` takes one whole study through Dagster and MLflow."""
    ids, labels = [f"LU-{number:02}" for number in range(24)], np.array(["LUAD", "LUAD", "LUSC"] * 8)
    others = [(f"other {number}", "LUAD" if number % 2 else "") for number in range(300)]
    table = pd.DataFrame([*zip(ids, labels, strict=True), *others, ("LU-24", "")], columns=["sample_id", "label"])
    table.to_csv(tmp_path / "labels.csv", index=False, sep="\t", encoding="utf-16")
    dotted = [name.replace("-", ".") for name in [*ids, "LU-24"]]
    WRITERS["gct"](tmp_path, intensities(dotted, np.append(labels, "LUAD"), 1), pd.DataFrame({"age": ["60"] * 25}))
    (tmp_path / "splits").mkdir()
    for fold in (0, 1):
        pd.DataFrame({"train": ids[1 - fold :: 2], "val": ids[fold::2]}).to_csv(tmp_path / f"splits/splits_{fold}.csv")
    theirs, their_labels = [f"GSM{number}" for number in range(12)], np.array(["LUAD", "LUSC"] * 6)
    values, facts = intensities(theirs, their_labels, 2), pd.DataFrame({"histology": their_labels}, theirs)
    files = [WRITERS[name](tmp_path, values, facts) for name in ("geo", "h5ad")]
    (tmp_path / "study.toml").write_text(STUDY)

    checked = invoke("check", tmp_path / "study.toml")
    assert "arrays: 24 samples" in checked and "external.geo: 12 samples" in checked and "linear values" in checked
    assert "Left out: 2\n" in checked and "without data: 300\n" in checked and checked.count("other ") == 5

    said = invoke("run", tmp_path / "study.toml")
    assert re.search(r"accuracy +baseline", said) and "left out: 2." in said and "without data: 300." in said
    assert re.search(r"fused +24 +0 +1.0000 +0.6667", said) and re.search(r"fused +12 +0 +1.0000 +0.5000", said)

    for file in files:
        answers = invoke("predict", "arrays", "--input", f"rna={file}", "--csv")
        assert re.findall(r"^(GSM\d+),(\w+)", answers, re.MULTILINE) == list(facts["histology"].items())


@pytest.mark.parametrize("name", ["geo", "gct", "h5ad"])
def test_one_file_is_a_table_and_its_labels(tmp_path, name):
    ids, labels = [f"GSM{number}" for number in range(24)], np.array(["LUAD", "LUSC"] * 12)
    path = WRITERS[name](tmp_path, intensities(ids, labels, 1), pd.DataFrame({"label": labels}, ids))
    study = f'cancer_type = "t"\nlabels.path = "{path.name}"\nmodalities.m = {{kind = "table", path = "{path.name}"}}'
    (tmp_path / "study.toml").write_text(study)
    run = results_of(tmp_path / "study.toml").run
    assert (len(run.cohort.rows), run.features("m").dimensions) == (24, 80)


def run_of_two_sites(folder, labels):
    ids = [f"TCGA-Z{number % 2}-{number:04}-01A" for number in range(len(labels))]
    WRITERS["gct"](folder, intensities(ids, np.array(labels), 1), pd.DataFrame({"label": labels}, ids))
    study = 'cancer_type = "t"\nlabels.path = "m.gct"\nmodalities.m = {kind = "expression", path = "m.gct"}'
    (folder / "study.toml").write_text(study)
    return results_of(folder / "study.toml").run


@pytest.mark.parametrize(("classes", "speaks_of_projects"), [(["LUAD", "LUSC"], True), (["low", "high"], False)])
def test_the_site_warning_speaks_of_projects_only_where_there_are_several(tmp_path, classes, speaks_of_projects):
    run = run_of_two_sites(tmp_path, classes * 12)
    finding = _shortcut(run, "site_alone", "site", run.cohort.table["site"]).finding
    assert "alone predicts" in finding and ("project" in finding) == speaks_of_projects


def test_the_audit_names_a_likely_typo(tmp_path):
    assert "typo for high" in _class_size(run_of_two_sites(tmp_path, [*["low", "high"] * 12, "hihg"])).finding

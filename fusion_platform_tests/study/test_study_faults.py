from pathlib import Path

import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.study.loading import load_recorded, load_study, record
from fusion_platform_tests.support.saving import write

STUDY = """cancer_type = "lung"
[labels]
path = "data/labels.csv"
[modalities.rna]
kind = "expression"
path = "data/counts.tsv"
"""


@pytest.fixture
def load(tmp_path):
    write(tmp_path / "data" / "labels.csv", "")
    write(tmp_path / "data" / "counts.tsv", "")
    return lambda text, name="study.toml": load_study(write(tmp_path / name, text))


def test_a_study_saved_on_windows_is_the_same_study(load):
    windows = "\ufeff" + STUDY.replace('"data/labels.csv"', r"'data\labels.csv '").replace("\n", "\r\n")
    assert load(windows).study == load(STUDY).study


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[labels]", '[labels]\ncolum = "x"', "labels.colum: unknown key; did you mean 'column'?"),
        ('"expression"', '"expression"\nunit = "log2"', "modalities.rna.unit: unknown key; did you mean 'units'?"),
        ("[labels]", "[labels]\nfolds = 3", "labels.folds: unknown key; it belongs under [evaluation]"),
        ("[labels]", "[labels]\nseed = 3", "it belongs at the top of the file"),
        ("[labels]", "[label]", "label: unknown key; did you mean 'labels'?"),
        ("[labels]", '[labels]\nexternal = { site = "x" }', "labels.external.site: unknown key; did you mean 'sites'?"),
        ('"expression"', '"Expression"', "unknown kind 'Expression'; did you mean 'expression'?"),
        ('kind = "expression"', "", "modalities.rna: needs a `kind`"),
        ("[labels]", '[labels]\nrule = "survial"', "did you mean 'survival'?"),
        ("[labels]", "[labels]\nyears = 3", '`years` does not apply to rule = "column"'),
        ("[labels]", '[labels]\nrule = "mutation"', "needs a `gene`"),
        ("labels.csv", "Labels.CSV", "does not exist; did you mean 'labels.csv'?"),
        ("data/labels.csv", "", "labels.path: is empty"),
        ("data/labels", "$NO_SUCH_VARIABLE/labels", "$NO_SUCH_VARIABLE is not set"),
        ("data/labels", r"data\labels", "Write paths with forward slashes"),
        ("data/labels", r"data\new", "use forward slashes"),
        ('"lung"', "\u201clung\u201d", "Use straight quotation marks"),
        ("data/labels.csv", "~nobodys/labels.csv", "~nobodys/labels.csv does not exist"),
        ('"lung"', '"lung"\nseed = 20270101120000', "seed: must be less than 2147483648"),
        ('"lung"', "lung", "cancer_type = lung\nPut text in quotation marks"),
        ('"lung"', '"lung"\n' + "#" * 2**20, "so it is no study file"),
    ],
    ids=range(21),
)
def test_a_slip_is_explained(load, old, new, message):
    with pytest.raises(FusionError, match=r"study\.toml") as raised:
        load(STUDY.replace(old, new))
    assert message in str(raised.value)


def test_a_study_path_that_only_looks_like_a_home_is_missing():
    with pytest.raises(FusionError, match="Cannot read the study file"):
        load_study(Path("~$study.toml"))


def test_a_key_belongs_to_one_file_while_that_file_exists(home, load, tmp_path):
    record(load(STUDY))
    with pytest.raises(FusionError, match="The key 'lung' belongs to"):
        record(load(STUDY, "copy.toml"))
    (tmp_path / "study.toml").unlink()
    record(load(STUDY, "copy.toml"))
    assert load_recorded("lung").path.name == "copy.toml"

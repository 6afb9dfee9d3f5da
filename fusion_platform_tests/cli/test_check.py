import re

import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform_tests.support.gdc_data import publish_lung, study_file
from fusion_platform_tests.support.gdc_fixtures import gdc  # noqa: F401
from fusion_platform_tests.support.running import invoke
from fusion_platform_tests.support.saving import as_text, write

STUDY = """cancer_type = "own"
[evaluation]
folds = 3
[labels]
path = "labels.csv"
[modalities.rna]
kind = "expression"
path = "counts.tsv"
sheet = "sheet.csv"
"""


@pytest.fixture
def study(home, tmp_path):
    ids = [f"{number:03}" for number in range(12)]
    write(tmp_path / "labels.csv", as_text([("sample_id", "label"), *zip(ids, [*"ab" * 5, "a", ""], strict=True)]))
    write(tmp_path / "sheet.csv", as_text([("file", "sample_id"), *((f"x{name}.bam", name) for name in ids)]))
    columns = [f"/data/x{name}.bam" for name in ids[1:]] + [f"extra{number}" for number in range(25)]
    write(tmp_path / "counts.tsv", as_text([("Geneid", *columns), ("G1", *range(100, 136))], "\t"))
    return write(tmp_path / "study.toml", STUDY)


def test_check_shows_samples_and_what_is_left_out_but_fixes_nothing(study, home):
    output = invoke("check", study)
    assert re.search(r"a +5 +5\nb +5 +5", output)
    assert "labels: 000: no data in any modality" in output
    assert "labels: 011: no label" in output
    assert "rna: and 6 more like these" in output
    assert "extra24" in invoke("check", study, "--all")
    assert not list(home.glob("studies/*/*.json"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('sheet = "sheet.csv"', "", "no ids in common"),
        ("folds = 3", "folds = 30", "only 10 patients"),
        ("[labels]", '[fusion]\nrule = "median?"\n[labels]', "fusion.rule"),
        ("sheet =", 'learner = "magic"\nsheet =', "modalities.rna.learner"),
    ],
)
def test_check_finds_what_would_stop_a_run(study, old, new, message):
    with pytest.raises(FusionError, match=message):
        invoke("check", write(study, STUDY.replace(old, new)))


def test_check_counts_a_gdc_study_without_downloading(gdc, tmp_path):  # noqa: F811
    publish_lung(gdc, range(24))
    output = invoke("check", study_file(tmp_path))
    assert "of 24 patients" in output
    assert re.search(r"To download from the GDC: \d\d files", output)
    assert not gdc.downloads()

"""A repeated check answers from memory, which must never outlive what it rests on."""

import shutil

import pytest

from fusion_platform import FusionError
from fusion_platform.workflows import checking
from fusion_platform.workflows.last_check import check_lines
from fusion_platform_tests.support.served import write_panel


@pytest.fixture
def study(tmp_path, home):
    return write_panel(tmp_path / "study")


def said(study, everything=False):
    return "\n".join(check_lines(study, everything))


def drop_last_row(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def with_labels_at(study, place):
    """Two folders of labels, of which `new` lacks a sample."""
    for name in ("old", "new"):
        (study.parent / name).mkdir()
        shutil.copy(study.with_name("labels.csv"), study.parent / name)
    drop_last_row(study.parent / "new" / "labels.csv")
    study.write_text(study.read_text().replace('"labels.csv"', f'"{place}/labels.csv"'))


def test_an_unchanged_study_is_not_worked_out_again(study, monkeypatch):
    first = said(study)
    monkeypatch.setattr(checking, "describe", None)
    assert said(study) == first and first.endswith("study.toml is valid.")


@pytest.mark.parametrize("name", ["labels.csv", "genes.csv"])
def test_a_changed_file_shows(study, name):
    first = said(study)
    drop_last_row(study.with_name(name))
    assert said(study) != first


def test_a_changed_setting_shows(study):
    assert "Splits: 2." in said(study)
    study.write_text(study.read_text().replace("folds = 2", "folds = 3"))
    assert "Splits: 3." in said(study)


def test_a_link_that_leads_elsewhere_shows(study):
    with_labels_at(study, "latest")
    (link := study.parent / "latest").symlink_to("old")
    first = said(study)
    link.unlink()
    link.symlink_to("new")
    assert said(study) != first


def test_a_changed_variable_shows(study, monkeypatch):
    with_labels_at(study, "$LABELS")
    monkeypatch.setenv("LABELS", str(study.parent / "old"))
    first = said(study)
    monkeypatch.setenv("LABELS", str(study.parent / "new"))
    assert said(study) != first


def test_a_file_that_is_gone_is_a_fault_each_time(study):
    said(study)
    study.with_name("genes.csv").unlink()
    for _ in range(2):
        with pytest.raises(FusionError, match="does not exist"):
            said(study)


def test_another_study_that_takes_the_key_shows(study, tmp_path):
    from fusion_platform.study.loading import load_study, record

    said(study)
    record(load_study(write_panel(tmp_path / "other")))
    with pytest.raises(FusionError, match="belongs to"):
        said(study)

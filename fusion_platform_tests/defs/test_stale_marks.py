"""Dagster's own stale marks, after a file or a setting of a synthetic study changes."""

import dagster as dg
import pytest

from fusion_platform.definitions import defs
from fusion_platform.defs import refresh
from fusion_platform.defs.launch import launch
from fusion_platform.defs.resources import Studies
from fusion_platform.study.loading import load_study, record
from fusion_platform_tests.support.lineage import NAMES, marks, materializations, materialize, materialize_alone
from fusion_platform_tests.support.small_study import write_counts, write_study

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, dg.instance_for_test() as instance:
        patch.setenv("FUSION_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("FUSION_REFRESH", "off")
        study = write_study(tmp_path_factory.mktemp("data"), slides=False)
        record(load_study(study))
        launch(load_study(study), instance, print)
        yield instance, study


def stale(instance, names=NAMES):
    """After a tick of the sensor."""
    refresh.watch_studies(dg.build_sensor_context(instance, repository_def=defs.get_repository_def()))
    return [name for name, mark in marks(instance, "small", names).items() if mark != "FRESH"]


def follow_the_marks(instance):
    """Materialize each asset that is stale when its turn comes, and nothing else. Returns their names."""
    done, studies = [], Studies()
    for name in NAMES:
        if stale(instance, [name]):
            materialize_alone(instance, "small", name, studies)
            done.append(name)
    assert stale(instance) == []
    return done


@pytest.mark.parametrize(
    ("setting", "changed", "marked", "unmarked"),
    [
        ('"mean"', '"vote"', "fusion_weights", "modality_models"),
        ('"counts.tsv"', '"counts.tsv", learner = "lda"', "modality_models", "raw_files"),
        ("synthetic = true", 'synthetic = true\ntitle = "New"', "evaluation_report", "fold_predictions"),
        ('"labels.csv"', '"labels.csv"\nlabels.column = "label"', "labels", "raw_files"),
    ],
)
def test_a_setting_marks_the_assets_that_read_it_until_it_is_changed_back(launched, setting, changed, marked, unmarked):
    instance, study = launched
    text = study.read_text()
    study.write_text(text.replace(setting, changed))
    found = stale(instance, [marked, unmarked])
    study.write_text(text)
    assert found == [marked]
    assert stale(instance, [marked, unmarked]) == []


def test_a_file_that_is_saved_again_unchanged_goes_no_further(launched):
    instance, study = launched
    (study.parent / "labels.csv").touch()
    assert follow_the_marks(instance) == ["labels"]


def test_new_data_reaches_the_champion_and_passes_the_labels_by(launched):
    instance, study = launched
    write_counts(study.parent)
    assert stale(instance) == ["gdc_manifest", "raw_files"]
    done = set(follow_the_marks(instance))
    assert {"omics_matrices", "modality_models", "fold_predictions", "champion", "unlabelled_predictions"} <= done
    assert not {"labels", "tile_index"} & done
    assert materializations(instance, "registered_model")[0].asset_materialization.metadata["model version"].value == 2


def test_an_asset_brings_its_outdated_upstream_up_to_date_and_is_then_fresh(launched):
    instance, study = launched
    write_counts(study.parent, seed=2)
    materialize(instance, "small", "omics_matrices")
    found = stale(instance)
    assert "normalized_expression" in found and not {"raw_files", "omics_matrices"} & set(found)

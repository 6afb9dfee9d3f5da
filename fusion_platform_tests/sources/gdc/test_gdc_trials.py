"""Whom `max_patients` draws, and that nothing is downloaded for a study that cannot work."""

from collections import Counter

import pytest

from fusion_platform.cli.init import PRESETS
from fusion_platform.core.errors import FusionError
from fusion_platform.learners.bags.histograms import FEWEST_REFERENCE_SLIDES
from fusion_platform.pipeline.preview import Preview
from fusion_platform.sources.gdc.offer import GdcOffer
from fusion_platform.study.loading import load_study
from fusion_platform_tests.support import preset_data
from fusion_platform_tests.support.gdc_data import FROZEN, MAF, STAR, add
from fusion_platform_tests.support.running import invoke, results_of

pytestmark = pytest.mark.slow

LABELS = 'rule = "grade"'


def publish(gdc, project="TCGA-KIRC", unlabelled=12, elsewhere=()):
    """150 patients, of whom 12 have the low grade and the early death, and some more with no label by either rule."""
    for number in range(150 + unlabelled):
        patient, rare = f"TCGA-Z{int(number in elsewhere)}-{number:04}", number < 12
        known = {"tumor_grade": "G1" if rare else "G3", "days_to_last_follow_up": 3000}
        case = {"submitter_id": patient, "project": {"project_id": project}}
        case["diagnoses"] = [known if number < 150 else {"tumor_grade": "GX", "days_to_last_follow_up": 90}]
        case["demographic"] = {"vital_status": "Dead", "days_to_death": 400} if rare else {"vital_status": "Alive"}
        gdc.add_case(case)
        add(gdc, STAR, f"{patient}-01A-11R-A001-07", b"counts %d" % number, project=project)
        add(gdc, FROZEN, f"{patient}-01A-01-TS1", b"slide %d" % number, project=project)


@pytest.fixture
def trial(tmp_path):
    def write(cap, *edits, preset="kirc-grade"):
        text = (PRESETS / f"{preset}.toml").read_text()
        for old, new in [("[gdc]\n", f"[gdc]\nmax_patients = {cap}\n" if cap else "[gdc]\n"), *edits]:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "study.toml").write_text(text)
        return tmp_path / "study.toml"

    return write


def drawn(path):
    """The cohort's classes and the unlabelled, counted, and all who would be downloaded."""
    preview = Preview(load_study(path))
    counts = Counter(row.label for row in preview.cohort.rows)
    counts[None] = len(preview.fold("gene", preview.splits[-1]).unlabelled)
    return counts, {file.patient_id for file in preview.manifest["gene"].files}


@pytest.mark.parametrize("preset", ["kirc-grade", "ov-grade", "kirc-survival", "ov-survival"])
def test_a_trial_has_each_class_and_its_references_and_only_grows(gdc, trial, preset):
    publish(gdc, f"TCGA-{preset.split('-')[0].upper()}")
    earlier = set()
    for cap, fewest, references in ((9, 4, 1), (40, 10, FEWEST_REFERENCE_SLIDES)):
        counts, patients = drawn(trial(cap, preset=preset))
        assert counts.pop(None) == references and len(counts) == 2 and min(counts.values()) >= fewest
        assert len(patients) == cap and earlier < patients
        earlier = patients
    assert not gdc.downloads()


def test_no_place_goes_to_the_unlabelled_where_nothing_uses_them(gdc, trial):
    publish(gdc)
    counts, _ = drawn(trial(100, ('"tmm-reference"', '"tmm"'), ("bins = 10", 'limits = "training"')))
    assert (counts[None], counts.total()) == (0, 100)


def test_labels_from_a_file_guide_the_draw_too(gdc, trial, tmp_path):
    publish(gdc)
    rows = "".join(f"TCGA-Z0-{number:04},G{2 + number % 2}\n" for number in range(21, 31))
    (tmp_path / "grades.csv").write_text(f"patient_id,grade\n{rows}")
    assert drawn(trial(11, (LABELS, f'{LABELS}\npath = "grades.csv"')))[0] == {"low": 5, "high": 5, None: 1}


def test_a_rare_site_is_drawn_where_the_design_needs_it(gdc, trial):
    publish(gdc, elsewhere=(0, 50))
    by_site = Preview(load_study(trial(12, ("holdout = 0.5\nrepeats = 10", 'folds = "site"'), ("stacking", "auto"))))
    assert len({(row.label, row.site) for row in by_site.cohort.rows}) == 4 and len(by_site.splits) == 3
    external = Preview(load_study(trial(12, (LABELS, f'{LABELS}\nexternal = {{ sites = ["Z1"] }}'))))
    assert {row.label for row in external.cohort.rows if row.external} == {"low", "high"}


def test_a_mutation_trial_takes_sequenced_patients(gdc, trial):
    publish(gdc)
    sequenced = {f"TCGA-Z0-{number:04}" for number in range(60, 70)}
    for patient in sequenced:
        add(gdc, MAF, f"{patient}-01A-11D-A001-08", patient.encode(), f"{patient}.maf.gz", "TCGA-KIRC")
    rule = (LABELS, 'rule = "mutation"\ngene = "VHL"'), ("groups =", "# groups =")
    assert {file.patient_id for file in GdcOffer(load_study(trial(11, *rule)).study).maf_listing().files} == sequenced


@pytest.mark.parametrize(
    ("cap", "unlabelled", "message"),
    [
        (None, 0, 'tmm-reference needs .* Use "tmm".$'),
        (1, 12, "needs two classes.*max_patients = 1 "),
        (5, 12, "a class needs 3.*max_patients = 5 "),
        (6, 12, "tmm-reference needs .*max_patients = 6 "),
        (7, 12, "one patient of each class.*max_patients = 7 "),
    ],
)
def test_a_study_that_cannot_work_is_refused_before_any_download(gdc, trial, cap, unlabelled, message):
    publish(gdc, unlabelled=unlabelled)
    with pytest.raises(FusionError, match=message):
        invoke("check", trial(cap))
    with pytest.raises(FusionError, match=message):
        results_of(trial(cap)).run.features("gene")
    assert not gdc.downloads()


def test_the_smallest_trial_that_passes_the_check_trains(gdc, trial, tmp_path):
    preset_data.publish_project(gdc, "TCGA-KIRC", tmp_path)
    cuts = ("sizes = 100", "sizes = [3]"), ("repeats = 10", "repeats = 1"), ("quality =", "tile_size = 128\nquality =")
    results = results_of(trial(8, *cuts))
    assert results.final_model().modalities.keys() == {"gene", "slide"}
    assert results.predictions.filter(model="fused", scheme="cv").height == 4

"""One record from a GDC case's many diagnoses, in each form that the GDC gives them."""

import json

import polars as pl
import pytest

from fusion_platform.cli.init import PRESETS
from fusion_platform.sources.clinical.reading import clinical_from_cases, read_clinical
from fusion_platform.sources.labels.reading import read_labels
from fusion_platform.study.labels import LabelsSpec
from fusion_platform.study.loading import load_study

STAGE, AGE, SITES, SPECIMEN = (
    "ajcc_pathologic_stage",
    "age_at_diagnosis",
    "sites_of_involvement",
    "site_of_resection_or_biopsy",
)
CONTACT = "days_to_last_follow_up"


def diagnosis(kind, day, stage=None, flagged=False, organ="Skin, NOS", **more):
    return {
        "classification_of_tumor": kind,
        "days_to_diagnosis": day,
        AGE: None if day is None else 20000 + day,
        STAGE: stage,
        "diagnosis_is_primary_disease": flagged,
        "tissue_or_organ_of_origin": organ,
    } | more


METASTASIS = diagnosis("Progression", 900, flagged=True, **{SPECIMEN: "Liver", CONTACT: 1200})
# Each patient's diagnoses, and the stage and age that describe them.
PATIENTS = {
    "sampled-later": (
        [
            diagnosis("Prior primary", None, "Stage IV", organ="Prostate gland", **{SITES: ["Bone, NOS"]}),
            METASTASIS,
            diagnosis("recurrence", 0, tumor_of_origin="first"),
            diagnosis("not reported", 0, "Stage IB"),
            diagnosis("primary", None, **{SITES: ["Skin, Trunk", "Skin, Groin"]}),
        ],
        ("Stage IB", "20000"),
    ),
    "sampled-first": (
        [diagnosis("primary", 0, "Stage I", True), diagnosis("Synchronous primary", 0, "Stage III")],
        ("Stage I", "20000"),
    ),
    "only-another-cancer-staged": (
        [diagnosis("primary", None, flagged=True), diagnosis("Prior primary", 0, "Stage II")],
        (None, None),
    ),
    "second-organ": (
        [diagnosis("primary", 300, flagged=True), diagnosis("primary", 0, "Stage IV", organ="Lung, NOS")],
        (None, "20300"),
    ),
    "restaged": (
        [diagnosis("recurrence", 500, "Stage IV", True, "Liver"), diagnosis("primary", 0)],
        (None, "20000"),
    ),
    "counted-from-enrolment": (
        [diagnosis("primary", -400, "Stage II", True), diagnosis("metastasis", 0, "Stage IV")],
        ("Stage II", "19600"),
    ),
    "undated": (
        [diagnosis("metastasis", None, flagged=True), diagnosis("not reported", None, "Stage III")],
        ("Stage III", None),
    ),
    "no-diagnosis": ([], (None, None)),
}


def write_tsv(path, rows):
    cells = [{name: "|".join(v) if isinstance(v, list) else v for name, v in row.items()} for row in rows]
    pl.DataFrame(cells, infer_schema_length=None).write_csv(path, separator="\t", null_value="'--")


def ids(name):
    return {"project.project_id": "P", "cases.case_id": name, "cases.submitter_id": name}


@pytest.mark.parametrize("form", ["api", "cart", "tsv"])
@pytest.mark.parametrize("step", [1, -1])
def test_the_first_diagnosis_describes_the_patient_and_the_flagged_one_the_specimen(tmp_path, form, step):
    cases = [{"submitter_id": name, "diagnoses": found[::step]} for name, (found, _) in PATIENTS.items()]
    (tmp_path / "cart").with_suffix(".json").write_text(json.dumps(cases))
    rows = [
        ids(case["submitter_id"]) | {f"diagnoses.{name}": value for name, value in found.items()}
        for case in cases
        for found in (case["diagnoses"] or [{}]) * 2  # the table repeats a diagnosis for each treatment
    ]
    write_tsv(tmp_path / "clinical.tsv", rows)
    path = tmp_path / ("cart.json" if form == "cart" else "clinical.tsv")
    table = clinical_from_cases(cases) if form == "api" else read_clinical(path)
    assert table.select("patient_id", STAGE, AGE).rows() == [(name, *right) for name, (_, right) in PATIENTS.items()]
    assert table.select(SITES, SPECIMEN, CONTACT).row(0) == ("Skin, Groin|Skin, Trunk", "Liver", "1200.0")


def test_each_patient_has_their_own_last_contact(tmp_path):
    visits = {"brief": [100, 300], "lasting": [50, 4000]}
    alive = {"vital_status": "Alive"}
    cases = [
        {"submitter_id": name, "demographic": alive, "follow_ups": [{"days_to_follow_up": day} for day in days]}
        for name, days in visits.items()
    ]
    write_tsv(tmp_path / "clinical.tsv", [ids(name) | alive for name in visits])
    write_tsv(tmp_path / "follow_up.tsv", [ids(n) | {"days_to_follow_up": day} for n in visits for day in visits[n]])
    for spec in (LabelsSpec(rule="survival"), LabelsSpec(rule="survival", path=tmp_path)):
        labels = read_labels(spec, cases=cases)
        assert [(row.patient_id, row.label) for row in labels.rows] == [("lasting", "long")]
        assert [exclusion.reason for exclusion in labels.left_out] == ["censored before 5 years"]


def test_the_melanoma_export_agrees_with_tcga_cdr(reference):
    export, cdr = reference / "gdc/clinical_2026_skcm.tar.gz", reference / "TCGA-CDR-SupplementalTableS1.xlsx"
    table = read_clinical(export)
    both = table.join(read_clinical(cdr), on="patient_id")
    assert table[STAGE].count() == (both[STAGE] == both["ajcc_pathologic_tumor_stage"]).sum() == 418
    years = both[AGE].cast(float) / 365.25 - both["age_at_initial_pathologic_diagnosis"].cast(float)
    assert (years.abs() > 1.01).sum() == 1
    for column in load_study(PRESETS / "skcm-braf.toml").study.modalities["clinical"].columns:
        assert table[column].count() > 400 and table[column].n_unique() > 5, column
    ours, theirs = (
        {(row.patient_id, row.label) for row in read_labels(LabelsSpec(path=path, rule="survival")).rows}
        for path in (export, cdr)
    )
    assert (len(ours), len(ours & theirs)) == (305, 297)

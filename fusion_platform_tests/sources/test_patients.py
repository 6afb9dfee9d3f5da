"""One person is never taken for several, however a table writes them down. All data are synthetic."""

import re

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from fusion_platform.errors import FusionError
from fusion_platform.sources.clinical import read_clinical
from fusion_platform.sources.folds import read_folds
from fusion_platform.sources.joining import Offer, join, join_unlabelled
from fusion_platform.sources.labels import Labelled, read_labels
from fusion_platform.sources.records import Item
from fusion_platform.sources.sheets import read_sheets
from fusion_platform.sources.tables import read_table
from fusion_platform.study.labels import LabelsSpec
from fusion_platform_tests.support.running import results_of
from fusion_platform_tests.support.saving import as_text, write

PERSON = np.repeat(np.arange(20), 3)
SAMPLES = [f"S{number}" for number in range(60)]
PATIENTS = [f"P{person}" for person in PERSON]
CLASSES = ["ab"[person % 2] for person in PERSON]
FIRST_ONLY = [patient if row % 3 == 0 else "" for row, patient in enumerate(PATIENTS)]


def save(path, columns):
    return write(path, as_text([list(columns), *zip(*columns.values(), strict=True)]))


@pytest.fixture
def patients_of(tmp_path):
    def read(columns, **keys):
        path = save(tmp_path / "labels.csv", {"sample_id": SAMPLES, "label": CLASSES} | columns)
        return [row.patient_id for row in read_labels(LabelsSpec(path=path, **keys)).rows]

    return read


@pytest.fixture
def run_of(tmp_path, home):
    """A study of a matrix with a row per sample, and of a clinical table or a sheet where one is given."""

    def make(labels, matrix=None, clinical=None, sheet=None, keys=""):
        matrix = matrix or {"sample_id": SAMPLES}
        values = np.random.default_rng(0).normal(8, 1, (3, len(next(iter(matrix.values()))))).round(2)
        save(tmp_path / "rna.csv", matrix | {f"GENE{number}": row for number, row in enumerate(values)})
        save(tmp_path / "labels.csv", labels)
        text = f'cancer_type = "ids"\n[labels]\npath = "labels.csv"\n{keys}\n'
        text += '[modalities.rna]\nkind = "expression"\npath = "rna.csv"\nunits = "log2"\nsamples_in = "rows"\n'
        if sheet:
            text += f'sheet = "{save(tmp_path / "sheet.csv", sheet).name}"\n'
        if clinical:
            save(tmp_path / "clinical.csv", clinical | {"bmi": 20 + np.arange(len(next(iter(clinical.values())))) / 8})
            text += '[modalities.clinical]\nkind = "clinical"\npath = "clinical.csv"\ncolumns = ["bmi"]\n'
        return results_of(write(tmp_path / "study.toml", text)).run

    return make


def owners(run):
    return {row.sample_id: row.patient_id for row in run.cohort.rows}


def test_merged_patients_and_labels_hold_for_each_of_their_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "labels.xlsx") as book:
        book.add_worksheet("cover").merge_range("C4:C9", "About")
        sheet = book.add_worksheet("data")
        sheet.merge_range("C2:E2", "A title")
        for column, heading in zip("CDE", ["patient_id", "sample_id", "label"], strict=True):
            sheet.merge_range(f"{column}3:{column}4", heading)
        sheet.write_column("D5", SAMPLES)
        for row in range(0, 60, 3):
            sheet.merge_range(row + 4, 2, row + 6, 2, PATIENTS[row])
            sheet.merge_range(row + 4, 4, row + 6, 4, CLASSES[row])
    rows = read_labels(LabelsSpec(path=tmp_path / "labels.xlsx")).rows
    assert [(row.sample_id, row.patient_id, row.label) for row in rows] == list(
        zip(SAMPLES, PATIENTS, CLASSES, strict=True)
    )


@pytest.mark.parametrize("mark", ["", "NA", "unknown", "-", "?", "??", "n.d.", "unbekannt"])
def test_a_patient_who_is_not_named_stops_the_study_at_that_line(patients_of, mark):
    with pytest.raises(FusionError, match=r"line 3: S1 has no patient in the column 'patient_id', nor have 39 more"):
        patients_of({"patient_id": [patient or mark for patient in FIRST_ONLY]})


@pytest.mark.parametrize("mark", ['"', "''", "\u3003", "Ditto"])
def test_a_ditto_mark_is_the_patient_above(patients_of, mark):
    assert patients_of({"patient_id": [patient or mark for patient in FIRST_ONLY]}) == PATIENTS


@pytest.mark.parametrize("row", ['",{},a', '{},",a', '{},a,"'])
def test_bare_ditto_marks_do_not_swallow_a_row(tmp_path, row):
    header = row.format("sample_id").replace('"', "patient_id").replace(",a", ",label")
    lines = [header, row.format("S1").replace('"', "P1"), row.format("S2"), row.format("S3")]
    with pytest.raises(FusionError, match="ditto mark"):
        read_labels(LabelsSpec(path=write(tmp_path / "labels.csv", "\n".join(lines) + "\n")))


def test_a_blank_patient_is_told_by_a_barcode_or_another_row(tmp_path):
    text = "sample_id,patient_id,label\nS1,,a\nS1,P1,a\nTCGA-05-4244-01A,,b\n* weighed twice,,\n"
    rows = read_labels(LabelsSpec(path=write(tmp_path / "labels.csv", text))).rows
    assert [row.patient_id for row in rows] == ["P1", "TCGA-05-4244"]


def test_unknown_patients_are_not_one_patient(tmp_path):
    path = write(tmp_path / "clinical.csv", "patient_id,age\nP1,50\nunknown,60\nUnknown,70\n")
    assert read_clinical(path)["patient_id"].to_list() == ["P1"]


def test_a_sheet_of_files_and_patients_has_no_blanks(tmp_path):
    with pytest.raises(FusionError, match=r"line 3: b\.svs has no patient in the column 'Donor ID'"):
        read_sheets([write(tmp_path / "sheet.csv", "file,Donor ID\na.svs,P1\nb.svs,\n")])


@pytest.mark.parametrize("heading", ["Patient No.", "Donor", "Pat-Nr", "animal", "SubjectID", "Case #", "ID paciente"])
def test_patients_are_found_under_a_rarer_heading(patients_of, heading):
    assert patients_of({heading: PATIENTS}) == PATIENTS


def test_a_category_under_such_a_heading_is_no_patient(patients_of):
    assert patients_of({"Case": ["case", "control"] * 30, "Donor": ["living", "deceased", "living"] * 20}) == SAMPLES


@pytest.mark.parametrize(
    "columns",
    [
        {"x7": PATIENTS},
        {"x7": PERSON * 7919 % 1000},
        {"x7": PERSON + 1, "label": ["ab"[person // 10] for person in PERSON]},
        {"x7": np.arange(60) // 2, "label": ["tumour", "normal"] * 30},
        {"who": [f"Placeholder {chr(65 + person)}" for person in PERSON]},
        {"MRN": [880001, *range(880001, 880060)]},
        {"Donor": PATIENTS, "patient_id": [f"E{number}" for number in range(60)]},
    ],
)
def test_a_column_that_behaves_as_patients_do_is_asked_about(patients_of, columns):
    heading, cells = next(iter(columns.items()))
    with pytest.raises(FusionError, match=f'set `patient_column = "{heading}"`') as asked:
        patients_of(columns)
    assert not re.search(r"Placeholder|8800|\bP\d", str(asked.value).rpartition("labels.csv")[2])
    assert patients_of(columns, patient_column=heading) == list(map(str, cells))
    assert patients_of(columns, sample_column="sample_id", patient_column="sample_id") == SAMPLES


def test_honest_columns_are_not_asked_about(patients_of):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        size = rng.integers(10, 45, 60)
        columns = {
            "label": np.where(size > 27, "large", "small"),
            "v1": size,
            "v2": size / 10,
            "v3": [f"2021-03-{value % 28 + 1:02}" for value in size],
            "v4": [f"W{value}" for value in rng.integers(0, 20, 60)],
            "seqBatch": [f"B{value}" for value in size // 2],
        }
        assert patients_of(columns) == SAMPLES


@pytest.mark.parametrize("heading", ["patient_id", "Patient No."])
@pytest.mark.parametrize("where", ["clinical", "sheet", "matrix"])
def test_patients_that_only_another_table_names_are_used(run_of, where, heading):
    def run_with(patients):
        table = {"sample_id": SAMPLES, heading: patients} | ({"file": SAMPLES} if where == "sheet" else {})
        return run_of({"sample_id": SAMPLES, "label": CLASSES}, **{where: table})

    assert owners(run_with(PATIENTS)) == dict(zip(SAMPLES, PATIENTS, strict=True))
    for mark in ("", "unknown"):
        with pytest.raises(FusionError, match="Write the patient's id in every row"):
            owners(run_with([patient or mark for patient in FIRST_ONLY]))


@pytest.mark.parametrize("where", ["clinical", "sheet"])
def test_another_table_is_asked_about_only_if_the_labels_leave_it_open(run_of, where):
    table = {where: {"sample_id": SAMPLES, "x7": PATIENTS, "file": SAMPLES}}
    labels = {"sample_id": SAMPLES, "label": CLASSES}
    with pytest.raises(FusionError, match=f"{where}.csv: the column 'x7' puts 60 samples"):
        owners(run_of(labels, **table))
    denied = 'sample_column = "sample_id"\npatient_column = "sample_id"'
    assert len(set(owners(run_of(labels, **table, keys=denied)).values())) == 60
    assert len(set(owners(run_of(labels | {"patient_id": PATIENTS}, **table)).values())) == 20


def test_a_clinical_table_may_show_that_two_of_the_labels_patients_are_one(run_of):
    visits = [f"V{number}" for number in range(60)]
    labels = {"sample_id": SAMPLES, "patient_id": visits, "label": CLASSES}
    clinical = {"patient_id": visits, "MRN": PERSON + 880000}
    with pytest.raises(FusionError, match=r"'MRN' puts 60 samples.* into 20 groups.* copy it into the label table"):
        owners(run_of(labels, clinical=clinical))
    assert set(owners(run_of(labels, clinical=clinical, keys='patient_column = "patient_id"')).values()) == set(visits)


@pytest.mark.parametrize("form", ["{}", "ID-{:03}"])
class TestBothNumbered:
    """Samples 1 to 60 of patients 1 to 20. Sample 1 is patient 1's, and sample 2 patient 8's."""

    @pytest.fixture(autouse=True)
    def _ids(self, form):
        self.samples = [form.format(number + 1) for number in range(60)]
        self.patients = [form.format(number * 7 % 20 + 1) for number in range(60)]
        self.owners = dict(zip(self.samples, self.patients, strict=True))
        self.both = {"sample_id": self.samples, "patient_id": self.patients}
        self.labels = self.both | {"label": ["a", "b"] * 30}

    def test_a_sample_gets_its_own_patients_row(self, run_of):
        run = run_of(self.labels, {"sample_id": self.samples}, {"patient_id": self.patients[:20]})
        assert run.cohort.members == {
            "rna": {sample: [sample] for sample in self.samples},
            "clinical": {sample: [patient] for sample, patient in self.owners.items()},
        }

    def test_a_sample_without_a_row_does_not_get_one_by_its_patients_number(self, run_of):
        some = {"sample_id": self.samples[:10]}
        run = run_of(self.labels, {"sample_id": self.samples[:50]}, some)
        assert run.cohort.members["clinical"] == {sample: [sample] for sample in self.samples[:10]}
        assert len(run.cohort.members["rna"]) == 50

    def test_a_whole_study_keeps_the_two_apart(self, run_of, tmp_path):
        run_of(self.labels, {"sample_id": self.samples})
        folds = [number % 20 % 3 for number in range(60)]
        save(tmp_path / "folds.csv", {"sample_id": self.samples, "fold": folds})
        save(tmp_path / "scores.csv", {"patient_id": self.patients[:20], "a": [0.25] * 20, "b": [0.75] * 20})
        more = '[modalities.given]\nkind = "scores"\npath = "scores.csv"\n[evaluation]\nfolds = "folds.csv"\n'
        results = results_of(write(tmp_path / "study.toml", (tmp_path / "study.toml").read_text() + more))
        assert results.run.cohort.members["given"] == {sample: [patient] for sample, patient in self.owners.items()}
        assert [split.test for split in results.run.splits[:3]] == [
            set(self.patients[start:20:3]) for start in range(3)
        ]
        assert next(check for check in results.cohort_checks if check.name == "patient_overlap").passed

    def test_a_matrix_of_patients_is_joined_by_patient(self, run_of):
        run = run_of(self.labels, {"patient_id": self.patients[:20]})
        assert run.cohort.members["rna"] == {sample: [patient] for sample, patient in self.owners.items()}

    def test_a_patients_label_gets_one_of_their_own_samples(self, run_of):
        labels = {"patient_id": self.patients[:20], "label": ["a", "b"] * 10}
        for members in run_of(labels, {"sample_id": self.samples}, self.both).cohort.members.values():
            assert {patient: self.owners[sample] for patient, [sample] in members.items()} == {
                p: p for p in self.patients
            }

    def test_labelled_samples_get_their_patients_from_the_clinical_table(self, run_of):
        labels = {"sample_id": self.samples, "label": self.labels["label"]}
        assert owners(run_of(labels, {"sample_id": self.samples}, self.both)) == self.owners

    def test_ids_that_fit_the_patients_better_are_asked_about(self, run_of):
        matrix = {"id": self.patients[:20]}
        with pytest.raises(FusionError, match="may be samples' or patients'"):
            owners(run_of(self.labels, matrix))
        run = run_of(self.labels, matrix, sheet={"file": self.patients[:20], "patient_id": self.patients[:20]})
        assert run.cohort.members["rna"] == {sample: [patient] for sample, patient in self.owners.items()}

    @pytest.mark.parametrize("columns", [["sample_id"], ["patient_id"], ["sample_id", "patient_id"]])
    def test_a_fold_file_places_patients_by_either_id(self, tmp_path, columns):
        folds = [number % 20 % 3 for number in range(60)]
        path = save(tmp_path / "folds.csv", {name: self.both[name] for name in columns} | {"fold": folds})
        rows = [Labelled(sample, patient, "a") for sample, patient in self.owners.items()]
        assert read_folds(path, rows) == dict(zip(self.patients, folds, strict=True))

    def test_only_the_samples_of_patients_without_any_label_are_unlabelled(self, run_of):
        labels = self.both | {"label": ["a", "b"] * 9 + [""] * 42}
        run = run_of(labels, {"sample_id": self.samples}, {"patient_id": self.patients[:20]})
        found = join_unlabelled(run.labels, run.offers, normals=False, by_patient=False)
        wanted = {sample: patient for sample, patient in self.owners.items() if patient in self.patients[18:20]}
        assert {row.sample_id: row.patient_id for row in found.samples} == wanted
        assert found.members["clinical"] == {sample: [patient] for sample, patient in wanted.items()}


def test_a_fold_file_cannot_part_a_patients_samples(tmp_path):
    with pytest.raises(FusionError, match="puts patient P1 in two folds"):
        path = write(tmp_path / "folds.csv", "sample_id,fold\nS1,0\nS2,1\n")
        read_folds(path, [Labelled("S1", "P1", "a"), Labelled("S2", "P1", "a")])


def test_numbers_under_the_wrong_heading_are_not_joined():
    labels = [Labelled("1", "P7", "a"), Labelled("2", "P8", "b")]
    with pytest.raises(FusionError, match="one has samples and the other patients"):
        join(labels, {"age": Offer([Item(name, name, name) for name in "12"], False, True)}, False)


def test_one_numbering_for_samples_and_patients_still_joins():
    labels = [Labelled(name, name, "a") for name in "12"]
    offers = {"age": Offer([Item(name, name, name) for name in "12"], False, True)}
    assert join(labels, offers, False).members == {"age": {"1": ["1"], "2": ["2"]}}


def test_samples_that_the_labels_rule_out_are_not_unlabelled(tmp_path):
    text = (
        "sample_id,patient_id,label,sample_type,redaction\n"
        "S1,P1,a,primary,\nS2,P1,,primary,\nS3,P2,a,metastasis,\nS4,P3,a,primary,yes\nS5,P4,,primary,\n"
    )
    labels = read_labels(LabelsSpec(path=write(tmp_path / "labels.csv", text), sample_types=["primary"]))
    offers = {"rna": Offer([Item(name, name) for name in SAMPLES[1:7]], False)}
    found = join_unlabelled(labels, offers, normals=False, by_patient=False)
    assert [(row.sample_id, row.patient_id) for row in found.samples] == [("S5", "P4"), ("S6", "S6")]


def test_a_label_table_may_be_as_wide_as_a_matrix(tmp_path, patients_of):
    genes = {f"GENE{number}": np.arange(60) * number % 97 for number in range(1200)}
    assert patients_of(genes | {"patient_id": PATIENTS}) == PATIENTS
    assert read_table(tmp_path / "labels.csv").width == 1203


@pytest.mark.parametrize(
    ("file", "ids", "keys"),
    [
        ("survival/porpoise_labels.csv", "patient_id", {"column": "os_event"}),
        ("skcm/braf_and_clinical.csv", "patient_id", {"column": "braf_v600"}),
    ],
)
def test_real_tables_without_their_barcodes_are_not_asked_about(reference, tmp_path, file, ids, keys):
    table = read_table(reference / file).drop(ids).with_row_index("sample_id")
    table.with_columns(pl.format("S{}", "sample_id").alias("sample_id")).write_csv(tmp_path / "labels.csv")
    rows = read_labels(LabelsSpec(path=tmp_path / "labels.csv", **keys)).rows
    assert len({row.patient_id for row in rows}) == len(table)


def test_a_matrix_may_have_row_names_beside_its_patients(run_of):
    run = run_of({"sample_id": SAMPLES, "label": CLASSES}, {"": SAMPLES, "Donor": PATIENTS})
    assert owners(run) == dict(zip(SAMPLES, PATIENTS, strict=True))


@pytest.mark.parametrize("shape", ["P{}_T{}", "LAB-{}-{}-RNA", "{}T{}"])
def test_sample_ids_that_begin_with_the_patient_are_asked_about(run_of, shape):
    ids = {"sample_id": [shape.format(person, row % 3) for row, person in enumerate(PERSON)]}

    def people(labels=CLASSES, **more):
        return run_of(ids | {"label": labels}, ids, **more).cohort.table["person"].n_unique()

    with pytest.raises(FusionError, match="beginnings of the sample ids put 60 samples"):
        people()
    assert people(keys='sample_column = "sample_id"\npatient_column = "sample_id"') == 60
    assert people(clinical=ids | {"patient_id": PATIENTS}) == 20
    assert people(["a", "b"] * 30) == 60

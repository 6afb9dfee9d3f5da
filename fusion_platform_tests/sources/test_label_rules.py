import json
from collections import Counter

import polars as pl
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.outcomes.classes.outcome import Classes
from fusion_platform.sources.clinical.reading import read_clinical
from fusion_platform.sources.labels.folds import read_folds
from fusion_platform.sources.labels.reading import read_labels
from fusion_platform.sources.scores import read_scores
from fusion_platform.study.labels import LabelsSpec
from fusion_platform_tests.support.saving import WAYS, write

MAF = "#version gdc-1.0.0\nHugo_Symbol\tVariant_Classification\tTumor_Sample_Barcode\tHGVSp_Short\tt_depth\n"


@pytest.fixture
def labels_of(tmp_path):
    def labels_of(text, **keys):
        spec = LabelsSpec(path=write(tmp_path / "labels.csv", text), **keys)
        return read_labels(spec, most_labels=Classes.most_labels)

    return labels_of


def outcome(labels):
    """Each id's class, or why it has none."""
    found = {row.sample_id or row.patient_id: row.label for row in labels.rows}
    return found | {exclusion.item: exclusion.reason for exclusion in labels.left_out}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_labels(tmp_path, way):
    rows = [["Sample ID", "Patient ID", "LABEL", "Age"], ["007", "p1", "LUAD", 61.5], ["S2", "P1", "luad", 61.5]]
    labels = read_labels(LabelsSpec(path=WAYS[way](tmp_path, rows)))
    assert [(row.sample_id, row.patient_id, row.label, row.age) for row in labels.rows] == [
        ("007", "p1", "LUAD", 61.5),
        ("S2", "p1", "LUAD", 61.5),
    ]


def test_a_mapping_gathers_values_and_lists_the_rest(labels_of):
    labels = labels_of("id,er\na,+\nb,-\nc,Pos\nd,weak\ne,NA\n", column="ER", groups={"yes": ["+", "pos"], "no": "-"})
    assert outcome(labels) == {
        "a": "yes",
        "b": "no",
        "c": "yes",
        "d": "its label, weak, is in no group",
        "e": "no label",
    }
    assert labels.classes == ["yes", "no"]


def test_stages_fall_into_their_finest_group(labels_of):
    text = "patient_id,ajcc_pathologic_stage,clinical_stage\na,Stage IA1,III\nb,stage iia,\nc,,2b\nd,IV,\ne,Stage X,\n"
    assert outcome(labels_of(text, rule="stage", groups={"early": ["I", "IIA"], "late": [2, 3, 4]})) == {
        **{"a": "early", "b": "early", "c": "late", "d": "late"},
        "e": "its stage, Stage X, is in no group",
    }


@pytest.mark.parametrize(
    ("cells", "keys", "numbers"),
    [
        (["IV", "Stage IB", "2", "IA", "IIIC1"], {"rule": "stage"}, [5, 2, 3, 1, 4]),
        (["G3", "Low Grade", "G1", "4"], {"rule": "grade"}, [3, 2, 1, 4]),
        (["10", "6", "7"], {"groups": {"low": [6], "high": [7, 10]}}, [10, 6, 7]),
        (["pT2", "T1b", "T1a"], {"groups": {"small": ["T1a", "T1b"], "large": ["pT2"]}}, [3, 2, 1]),
        (["red", "blue"], {"groups": {"warm": ["red"], "cold": ["blue"]}}, []),
    ],
)
def test_a_label_keeps_the_order_of_the_values_behind_it(labels_of, cells, keys, numbers):
    text = "patient_id,Found\n" + "".join(f"p{row},{cell}\n" for row, cell in enumerate(cells))
    rows = labels_of(text, column="Found", **keys).rows
    assert [pair for row in rows for pair in row.made_from] == [("Found", number) for number in numbers]


def test_a_survival_label_keeps_its_time_and_event(labels_of):
    text = "patient_id,vital_status,days_to_death,days_to_last_follow_up\na,Dead,90,30\nb,Alive,,2000\nc,,,3000\n"
    time = "days_to_death or days_to_last_follow_up"
    assert [dict(row.made_from) for row in labels_of(text, rule="survival").rows] == [
        {time: 90, "vital_status": 1},
        {time: 2000, "vital_status": 0},
        {time: 3000},
    ]


def test_grades_in_any_spelling(labels_of):
    labels = labels_of("patient_id,grade\na,G2\nb,3\nc,Grade IV\nd,Low Grade\ne,[Not Available]\n", rule="grade")
    assert outcome(labels) == {"a": "low", "b": "high", "c": "high", "d": "low", "e": "no grade"}


def test_survival_gives_no_label_to_those_censored_early(labels_of):
    text = "PATIENT_ID,OS_STATUS,OS_MONTHS\na,1:DECEASED,35.9\nb,1:DECEASED,36.1\nc,0:LIVING,36\nd,0:LIVING,35\ne,,2\n"
    assert outcome(labels_of(text, rule="survival", years=3)) == {
        **{"a": "short", "b": "long", "c": "long"},
        **{"d": "censored before 3 years", "e": "no vital status"},
    }


def test_a_survival_time_of_unknown_unit_is_refused(labels_of):
    keys = {"rule": "survival", "time_column": "time", "event_column": "event"}
    with pytest.raises(FusionError, match=r"labels\.time_unit"):
        labels_of("id,time,event\na,6,1\n", **keys)
    assert outcome(labels_of("id,time,event\na,6,1\n", **keys, time_unit="years")) == {"a": "long"}


def test_a_gdc_download_is_read_with_its_follow_ups(tmp_path):
    ids = "project.project_id\tcases.case_id\tcases.submitter_id\t"
    write(
        tmp_path / "clinical.tsv",
        f"{ids}demographic.vital_status\tdiagnoses.days_to_last_follow_up\nP\t1\ta\tAlive\t9\n",
    )
    write(tmp_path / "follow_up.tsv", f"{ids}follow_ups.days_to_follow_up\nP\t1\ta\t2000\nP\t1\ta\t300\nP\t1\ta\t'--\n")
    assert outcome(read_labels(LabelsSpec(path=tmp_path, rule="survival"))) == {"a": "long"}


def test_the_gdcs_records_give_the_primary_diagnosis_and_the_institution():
    diagnoses = [
        {"diagnosis_is_primary_disease": False, "ajcc_pathologic_stage": "Stage IV"},
        {"diagnosis_is_primary_disease": True, "ajcc_pathologic_stage": "Stage IB", "age_at_diagnosis": 21915},
    ]
    case = {"submitter_id": "TCGA-05-4244", "diagnoses": diagnoses, "demographic": {"sex_at_birth": "female"}}
    labels = read_labels(LabelsSpec(rule="stage"), cases=[case | {"tissue_source_site": {"name": "Indivumed"}}])
    [row] = labels.rows
    assert (row.label, row.site, row.sex, row.age, labels.sites_are_codes) == (
        "early",
        "Indivumed",
        "female",
        60,
        False,
    )


def test_normal_tissue_never_takes_a_tumours_stage_or_project(labels_of):
    text = "sample,project_id,stage\nTCGA-05-4244-01A,TCGA-LUAD,I\nTCGA-05-4244-11A,TCGA-LUAD,I\n"
    assert list(outcome(labels_of(text, rule="stage")).values()) == ["early", "not a tumour"]
    assert list(outcome(labels_of(text, rule="project", normal="lung")).values()) == ["LUAD", "lung"]
    assert list(outcome(labels_of(text, rule="sample_type")).values()) == ["tumour", "normal"]
    assert "1 normal sample(s) share a class" in labels_of(text, column="stage").warnings[0]


def test_only_a_sequenced_tumour_is_wild_type(tmp_path, labels_of):
    variants = {
        "0001-01": "BRAF\tMissense_Mutation\t{}\tp.V600K",
        "0002-01": "BRAF\tSilent\t{}\tp.V600=",
        "0003-01": "BRAF\tMissense_Mutation\t{}\tp.V6001E",
        "0004-01": "NRAS\tMissense_Mutation\t{}\tp.V600E",
        "0004-06": "BRAF\tMissense_Mutation\t{}\tp.V600E",
    }
    for name, row in variants.items():
        write(tmp_path / "mafs" / f"{name}.maf.gz", MAF + row.format(f"TCGA-AA-{name}A-11D") + "\t30\n")
    write(tmp_path / "mafs" / "empty.maf.gz", MAF)
    write(
        tmp_path / "mafs" / "gdc_sample_sheet.tsv",
        "File ID\tFile Name\tSample ID\tTissue Type\n"
        "x\tempty.maf.gz\tTCGA-AA-0005-10A, TCGA-AA-0005-01A\tNormal, Tumor\n",
    )
    patients = "patient_id\n" + "".join(f"TCGA-AA-000{number}\n" for number in range(1, 7))
    keys = {"rule": "mutation", "gene": "braf", "mafs": tmp_path / "mafs"}
    assert {name[8:]: found for name, found in outcome(labels_of(patients, **keys, change="V600")).items()} == {
        **{"0001": "mutant", "0002": "wild-type", "0003": "wild-type", "0005": "wild-type"},
        **{"0004-01A": "wild-type", "0004-06A": "mutant", "0006": "no MAF, so not known to be wild type"},
    }
    any_change = outcome(labels_of(patients, **keys))
    assert (any_change["TCGA-AA-0002"], any_change["TCGA-AA-0003"]) == ("wild-type", "mutant")
    listed = labels_of(patients, **keys, sequenced=write(tmp_path / "sequenced.csv", "sample_id\nTCGA-AA-0006-01\n"))
    assert outcome(listed)["TCGA-AA-0006"] == "wild-type"


def test_site_batch_and_external_come_from_named_columns(labels_of):
    text = "mrn,label,clinic,run,cohort,Gender\n1,a,Leeds,r1,A,M\n2,b,leeds,r2,b,Female\n3,b,York,r2,A,\n"
    keys = {"patient_column": "mrn", "site_column": "clinic", "batch_column": "run"}
    rows = labels_of(text, **keys, external={"column": "cohort", "values": ["B"]}).rows
    assert [(row.site, row.batch, row.sex, row.external) for row in rows] == [
        ("Leeds", "r1", "male", False),
        ("Leeds", "r2", "female", True),
        ("York", "r2", None, False),
    ]
    assert [row.external for row in labels_of(text, **keys, external={"sites": "york"}).rows] == [False, False, True]


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("sample_id,label\ns1,a\nS1,b\n", {}, "rows for s1 that disagree: two labels, a and b"),
        ("name,label\ns1,a\n", {}, "no `sample_id` or `patient_id` column"),
        ("id,label\ns1,a\n", {"classes": ["a", "c"]}, "has no c. It has a"),
        ("id,label\ns1,a\n", {"groups": {"x": ["a"], "y": ["A"]}}, "in both x and y"),
        ("id,stage\ns1,I\n", {"rule": "stage", "groups": {"x": ["V"]}}, "'V' is not a stage"),
        ("id,type,label\ns1,LUAD,a\n", {"projects": ["TCGA-KIRC"]}, "has no KIRC"),
        ("id,label,site\ns1,a,York\n", {"external": {"sites": ["Leeds"]}}, "has no Leeds"),
        ("sample,patient,label,out\n1,p,a,1\n2,p,a,0\n", {"external": {"column": "out"}}, "both inside and outside"),
        ("id,label\n" + "".join(f"s{n},{n}\n" for n in range(51)), {}, "51 classes"),
    ],
    ids=range(9),
)
def test_doubtful_labels_are_refused(labels_of, text, keys, message):
    with pytest.raises(FusionError, match=message):
        labels_of(text, **keys)


def test_a_label_that_contradicts_the_project_is_flagged(labels_of):
    [warning] = labels_of("patient_id,project_id,label\na,TCGA-LUAD,LUSC\nb,TCGA-LUSC,LUSC\n").warnings
    assert "a (LUSC, not LUAD)" in warning


def test_a_fold_file_finds_patients_in_any_spelling(tmp_path):
    folds = read_folds(write(tmp_path / "f.csv", "Patient ID;Fold\ntcga.05.4244;0\np1;1,0\n007;fold 2\n"))
    assert folds == {"TCGA-05-4244": 0, "P1": 1, "007": 2}
    with pytest.raises(FusionError, match="in two folds"):
        read_folds(write(tmp_path / "f.csv", "patient_id,fold\np1,0\nP1,1\n"))


def test_scores_must_be_probabilities_of_one_sample_each(tmp_path):
    scores = read_scores(write(tmp_path / "s.csv", "Fold;Part;Sample ID;a;b;label\n0;Test;007;0,25;0,75;b\n"))
    assert (scores.rows.rows(), scores.classes) == ([("007", 0, "test")], ["a", "b"])
    assert scores.probabilities.tolist() == [[0.25, 0.75]]
    for rows, message in (("s,0.5,0.7\n", "sum to 1"), ("s,0.5,0.5\nS,0.5,0.5\n", "scores s twice")):
        with pytest.raises(FusionError, match=message):
            read_scores(write(tmp_path / "s.csv", f"sample_id,a,b\n{rows}"))


def test_real_cases_take_their_primary_diagnosis_not_their_first_row(reference):
    path = reference / "gdc/clinical_2025/clinical.tsv"
    raw = pl.read_csv(path, separator="\t", infer_schema=False, quote_char=None)
    pairs = ("cases.submitter_id", "diagnoses.diagnosis_id")
    primary = dict(raw.filter(pl.col("diagnoses.diagnosis_is_primary_disease") == "true").select(pairs).rows())
    first = dict(raw.unique(pairs[0], keep="first").select(pairs).rows())
    assert dict(read_clinical(path).select("patient_id", "diagnosis_id").rows()) == primary
    assert (len(primary), sum(first[case] != primary[case] for case in primary)) == (458, 79)


def test_every_real_source_agrees_with_tcga_cdr_on_stage(reference):
    cdr = LabelsSpec(path=reference / "TCGA-CDR-SupplementalTableS1.xlsx", rule="stage")
    expected = outcome(read_labels(cdr))
    sources = [
        "gdc/clinical_2018/clinical.tsv",
        "gdc/cart_2020",
        "gdc/clinical_2025",
        "gdc/xena/TCGA-LUAD.clinical.tsv",
    ]
    for source in [*sources, "skcm/cbioportal", "nsclc/mirna/clinical.cart.2024-10-27.json"]:
        rows = read_labels(LabelsSpec(path=reference / source, rule="stage")).rows
        agreement = Counter(row.label == expected.get(row.patient_id) for row in rows)
        assert agreement[True] > 130 and agreement[False] <= 0.03 * len(rows), source


def test_real_api_records_mafs_and_mislabelled_patients(reference):
    cases = [json.loads(line) for line in (reference / "gdc/api_records/cases.ndjson").read_text().splitlines()]
    assert outcome(read_labels(LabelsSpec(rule="project"), cases=cases))["TCGA-D8-A13Y"] == "BRCA"
    mutated = outcome(read_labels(LabelsSpec(rule="mutation", gene="MIB2", mafs=reference / "gdc/maf")))
    assert (mutated["TCGA-A1-A0SO"], Counter(mutated.values())["wild-type"]) == ("mutant", 4)
    [warning] = read_labels(LabelsSpec(path=reference / "nsclc/labels.csv")).warnings
    assert "labels of 8 patient(s) contradict" in warning


def test_a_maf_that_the_gdc_has_redacted_labels_nobody(tmp_path):
    for sample in "ab":
        write(tmp_path / sample / "x.maf", f"{MAF}BRAF\tMissense_Mutation\t{sample}\tp.V600E\t9\n")
    write(tmp_path / "b" / "annotations.txt", "category\tclassification\nGenotype mismatch\tRedaction\n")
    labels = read_labels(LabelsSpec(rule="mutation", gene="BRAF", mafs=tmp_path))
    assert [row.patient_id for row in labels.rows] == ["a"]
    assert [(e.item, e.reason) for e in labels.left_out] == [("b/x.maf", "redacted by the GDC (Genotype mismatch)")]


@pytest.mark.parametrize("change", ["V600", "V600E", "V640E"])
def test_the_gdcs_braf_v640_is_v600(tmp_path, change):
    rows = "BRAF\tMissense_Mutation\ta\tp.V640E\t9\nBRAF\tSilent\tb\tp.V640=\t9\n"
    spec = LabelsSpec(rule="mutation", gene="BRAF", change=change, mafs=write(tmp_path / "all.maf", MAF + rows))
    assert outcome(read_labels(spec)) == {"a": "mutant", "b": "wild-type"}


@pytest.mark.parametrize(
    ("in_maf", "listed"),
    [
        ("TCGA-AA-0001-01A-11D", "sample_id\nTCGA-AA-0001-01\nTCGA-AA-0001-10\nTCGA-AA-0002-01\n"),
        ("TCGA-AA-0001-01A-11D", "patient_id\nTCGA-AA-0001\nTCGA-AA-0002\n"),
        ("s1", "sample_id,patient_id\nS1,p-0001\nS2,p-0002\n"),
    ],
    ids=["cut barcodes", "patients", "a lab's ids"],
)
def test_the_list_of_sequenced_samples_makes_no_mutant_wild_type(tmp_path, in_maf, listed):
    maf = write(tmp_path / "all.maf", f"{MAF}BRAF\tMissense_Mutation\t{in_maf}\tp.V600E\t9\n")
    spec = LabelsSpec(rule="mutation", gene="BRAF", mafs=maf, sequenced=write(tmp_path / "listed.csv", listed))
    assert {name[-4:]: found for name, found in outcome(read_labels(spec)).items()} == {
        "0001": "mutant",
        "0002": "wild-type",
    }


def test_a_column_in_which_one_means_alive_is_not_read_backwards(labels_of):
    keys = {"rule": "survival", "time_column": "days", "event_column": "censorship"}
    with pytest.raises(FusionError, match="may mean alive or dead"):
        labels_of("id,days,censorship\na,6,1\n", **keys)
    assert outcome(labels_of("id,days,censorship\na,6,dead\n", **keys)) == {"a": "short"}


def test_a_gap_in_patient_id_does_not_make_another_column_the_patient(labels_of):
    with pytest.raises(FusionError, match="line 4: s3 has no patient in the column 'patient_id'"):
        labels_of("sample_id,patient_id,case_id,label\ns1,p1,c1,a\ns2,p1,c2,a\ns3,,c3,b\n")


def test_tissue_beside_a_tumour_is_normal_and_abnormal_tissue_is_not(labels_of):
    text = "sample_id,sample_type\na,Tumor-adjacent\nb,abnormal tumour\nc,non-metastatic primary\n"
    assert outcome(labels_of(text, rule="sample_type")) == {"a": "normal", "b": "tumour", "c": "tumour"}


def test_a_tumour_whose_variants_cannot_be_read_is_not_wild_type(tmp_path):
    row = "TP53\t{}\tTCGA-AA-000{}-01A\tp.R175H\t9\n"
    write(tmp_path / "mafs" / "first.maf", MAF + row.format("Missense_Mutation", 1))
    second = write(tmp_path / "mafs" / "second.maf", MAF + row.format("stop_gained", 2))
    keys = {"rule": "mutation", "gene": "TP53", "mafs": tmp_path / "mafs"}
    with pytest.raises(FusionError, match="'stop_gained' is no Variant_Classification"):
        read_labels(LabelsSpec(**keys))

    second.unlink()
    sheet = "".join(f"{name}\t{name}.maf\tTCGA-AA-000{n}-01A\n" for n, name in ((1, "first"), (2, "second")))
    write(tmp_path / "mafs" / "gdc_sample_sheet.tsv", f"File ID\tFile Name\tSample ID\n{sheet}")
    listed = write(tmp_path / "listed.csv", "sample_id\nTCGA-AA-0001-01A\nTCGA-AA-0002-01A\n")
    with pytest.raises(FusionError, match="would pass for wild type"):
        read_labels(LabelsSpec(**keys, sequenced=listed))

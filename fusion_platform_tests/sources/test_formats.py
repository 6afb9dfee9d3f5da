"""Each format gives the values and the facts that were written into it. The data is synthetic."""

import bz2
import gzip
import json
import pickle

import numpy as np
import pandas as pd
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import Item
from fusion_platform.omics.normalizer import LogValues
from fusion_platform.omics.units import settle_units
from fusion_platform.sources.clinical.reading import clinical_rows, read_clinical
from fusion_platform.sources.formats import h5ad
from fusion_platform.sources.identity.joining import Offer, join
from fusion_platform.sources.labels.folds import read_folds
from fusion_platform.sources.labels.reading import Labelled, read_labels
from fusion_platform.sources.omics import matrix_parsing
from fusion_platform.sources.omics.annotations import without_false_features
from fusion_platform.sources.omics.matrices import read_omics
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.sources.tabular import text_files
from fusion_platform.sources.tabular.tables import place_of_row, read_table
from fusion_platform.study.labels import LabelsSpec
from fusion_platform_tests.support.formats import WRITERS, gct_rows, geo_rows, write_h5ad, write_rows
from fusion_platform_tests.support.saving import write

IDS = ["GSM1", "GSM2", "GSM3"]
VALUES = pd.DataFrame({"A1": [1.5, 2.25, 3.0], "B2": [4.0, np.nan, 6.75]}, IDS)
FACTS = pd.DataFrame({"age": ["61", None, "70"], "patient id": ["p1", "p1", "p2"], "responder": ["1", "0", "1"]}, IDS)


def read(path, **options):
    return read_omics([SourceFile(path.name, path, 0, None)], **options)


def labels_in(path, **keys):
    return {row.sample_id or row.patient_id: row.label for row in read_labels(LabelsSpec(path=path, **keys)).rows}


@pytest.mark.parametrize("name", WRITERS)
def test_one_file_gives_the_matrix_the_patients_and_the_labels(tmp_path, name):
    path = WRITERS[name](tmp_path, VALUES, FACTS)
    matrix = read(path)
    np.testing.assert_array_equal(matrix.values, VALUES)
    assert matrix.items == [Item(name, name, patient) for name, patient in FACTS["patient id"].items()]
    assert list(matrix.features) == ["A1", "B2"] and not matrix.left_out
    assert list(matrix.symbols) == (["A1", "B2"] if name == "geo" else ["SA1", "SB2"])
    assert labels_in(path, column="responder") == FACTS["responder"].to_dict()
    assert clinical_rows(path)["age"].to_list() == ["61", None, "70"]
    with pytest.raises(FusionError, match="no column 'label'"):
        labels_in(path)


def test_a_series_matrix_is_read_by_the_fast_parser(tmp_path, monkeypatch):
    results, original = [], matrix_parsing.read_regular
    monkeypatch.setattr(matrix_parsing, "read_regular", lambda *given: results.append(original(*given)))
    read(WRITERS["geo"](tmp_path, VALUES, FACTS))
    assert results[0] is not None


@pytest.mark.parametrize(
    ("cell", "facts"),
    [
        ("Age: 61; Sex: F", {"age": "61", "sex": "F"}),
        ("age=61, sex=F", {"age": "61", "sex": "F"}),
        ("histology: adenocarcinoma, mixed", {"histology": "adenocarcinoma, mixed"}),
        ("death (0=no, 1=yes): 1", {"death (0=no, 1=yes)": "1"}),
        ("status: 0=alive, 1=dead", {"status": "0=alive, 1=dead"}),
        ("age>=60: yes", {"age>=60": "yes"}),
        ("squamous", {"characteristics": "squamous"}),
    ],
)
def test_geo_characteristics_as_submitters_write_them(tmp_path, cell, facts):
    rows = [["!Sample_geo_accession", '"GSM1"'], ["!Sample_characteristics_ch1", f'"{cell}"']]
    assert clinical_rows(write_rows(tmp_path / "s.txt", rows))[:, 2:].to_dicts() == [facts]


def test_a_series_matrix_with_no_values_still_gives_labels(tmp_path):
    path = write_rows(tmp_path / "s.txt", geo_rows(VALUES[[]], FACTS))
    assert labels_in(path, column="responder", sample_column="title")["Tumour 1"] == "0"
    with pytest.raises(FusionError, match="supplementary files"):
        read(path)


@pytest.mark.parametrize("rows", [geo_rows, gct_rows])
def test_a_file_that_ends_early_is_refused(tmp_path, rows):
    with pytest.raises(FusionError, match="cut short"):
        read(write_rows(tmp_path / "m.txt", rows(VALUES, FACTS)[:-1]))


def test_gct_1_2_takes_descriptions_for_symbols_where_they_are_one_word(tmp_path):
    rows = [["#1.2"], [2, 2], ["Name", "Description", "a", "b"], ["g1", "TP53", 1, 2], ["g2", "a control", 3, 4]]
    matrix = read(write_rows(tmp_path / "m.gct", rows))
    assert (matrix.values.tolist(), list(matrix.symbols)) == ([[1, 3], [2, 4]], ["TP53", "g2"])


def test_h5ad_layers_cells_damage_and_size(tmp_path, monkeypatch):
    path = write_h5ad(tmp_path / "m.h5ad", VALUES, FACTS, layers={"counts": np.full((3, 2), 7)})
    assert (read(path, column="counts").values == 7).all()
    with pytest.raises(FusionError, match=r"no layer 'raw'.*counts"):
        read(path, column="raw")
    with pytest.raises(FusionError, match="single cells"):
        read(write_h5ad(tmp_path / "cells.h5ad", VALUES, FACTS.rename(columns={"patient id": "sample"})))
    (tmp_path / "cut.h5ad").write_bytes(path.read_bytes()[:3000])
    with pytest.raises(FusionError, match="as AnnData"):
        read(tmp_path / "cut.h5ad")
    monkeypatch.setattr(h5ad, "MAX_MATRIX_VALUES", 5)
    with pytest.raises(FusionError, match="over 5 values"):
        read(path)


def counts(samples=8, genes=200):
    random = np.random.default_rng(0)
    values = random.poisson(random.lognormal(4, 1.5, (genes, 1)), (genes, samples))
    return pd.DataFrame(values, [f"GENE{n}" for n in range(genes)], ["control", *(f"S{n}" for n in range(1, samples))])


def test_columns_that_describe_genes_are_no_samples_whatever_their_names(tmp_path):
    values, random = counts(), np.random.default_rng(1)
    about = {
        "kind of gene": "protein coding",
        "Chr.": random.choice([*range(1, 23), "X", "Y"], 200),
        "GC": random.uniform(30, 60, 200).round(1),
        "bases": random.integers(300, 3000, 200),
    }
    pd.DataFrame(about, values.index).join(values).assign(baseMean=values.mean(axis=1)).to_csv(tmp_path / "m.csv")
    matrix = read(tmp_path / "m.csv")
    assert [item.name for item in matrix.items] == list(values) and len(matrix.left_out) == 5
    np.testing.assert_array_equal(matrix.values, values.T)


@pytest.mark.parametrize("turned", [False, True])
def test_numbers_that_describe_samples_are_no_genes(tmp_path, turned):
    values = counts().T
    table = pd.DataFrame({"purity": 0.5, "age": 60}, values.index).join(values).assign(responder=[0, 1] * 4)
    (table.T if turned else table).to_csv(tmp_path / "m.csv")
    matrix = without_false_features(read(tmp_path / "m.csv"))
    assert list(matrix.features) == list(values)
    assert [one.item for one in matrix.left_out] == ["purity", "age", "responder"]


def test_mouse_genes_and_samples_named_by_words_are_kept(tmp_path):
    values = counts().set_axis(
        [f"Abc{chr(97 + n % 26)}{chr(97 + n // 26)}" if n % 4 < 1 else f"Gm{n}" for n in range(200)]
    )
    for table in (values, values.sub(values.mean(axis=1), axis=0).div(values.std(axis=1) + 1, axis=0)):
        table.to_csv(tmp_path / "m.csv")
        assert without_false_features(read(tmp_path / "m.csv")).values.shape == (8, 200)


def test_intensities_with_negatives_are_linear_and_no_advice_leads_to_a_refusal():
    intensities = counts().T.to_numpy(np.float32) - 50
    scores = np.random.default_rng(0).normal(size=(8, 200))
    assert settle_units(intensities, None, "m") == "linear"
    assert LogValues().fit(intensities, None).transform(intensities).min() == 0
    for values in (intensities, scores, np.where(scores > 3, 900, scores), scores * 300):
        for declared in (None, "counts", "linear", "log2"):
            try:
                taken = settle_units(values, declared, "m")
            except FusionError as error:
                advised = str(error).split('"')[1::2]
                assert advised and all(settle_units(values, units, "m") == units for units in advised)
            else:
                assert (taken == "linear") == (values is intensities)


def joined_ids(labelled, columns, **more):
    offer = Offer([Item(name, name) for name in columns], False)
    return join([Labelled(name, name, "a", settled=True) for name in labelled], {"m": offer}, False, **more).members[
        "m"
    ]


def test_names_that_r_changed_meet_their_labels_unless_two_could_be_meant():
    found = joined_ids(["LU-00", "7", "LU 01", "LU02"], ["LU.00", "X7", "LU.01", "LU02"])
    assert found == {"LU-00": ["LU.00"], "7": ["X7"], "LU 01": ["LU.01"], "LU02": ["LU02"]}
    assert joined_ids(["LU.00"], ["LU-00"]) == {"LU.00": ["LU-00"]}
    assert joined_ids(["A-1", "A+1", "B-1"], ["A.1", "A.1.1", "B.1"]) == {"B-1": ["B.1"]}
    assert joined_ids(["A-1"], ["A.1"], ids=["A-1", "A+1"]) == {}
    assert joined_ids(["A-1", "A.1"], ["A.1"]) == {"A.1": ["A.1"]}
    assert joined_ids(["A-1", "B-1"], ["A.1", "B-1"]) == {"B-1": ["B-1"]}  # R would have changed both


def test_biotab_has_three_header_rows_and_is_keyed_by_barcode(tmp_path):
    rows = [
        ["bcr_patient_barcode", "histology", "histology", "ajcc_pathologic_tumor_stage", "patient_id"],
        ["bcr_patient_barcode", "diagnosis", "histological_type", "pathologic_stage", "patient_id"],
        ["CDE_ID:2003301", "CDE_ID:1", "CDE_ID:2", "CDE_ID:3", "CDE_ID:"],
        ["TCGA-ZZ-0001", "Lung", "Mixed", "Stage IA", "1"],
        ["TCGA-ZZ-A002", "Lung", "Acinar", "Stage IV", "A002"],
        ["TCGA-ZZ-A003", "Lung", "[Not Available]", "[Discrepancy]", "A003"],
    ]  # fmt: skip
    path = write_rows(tmp_path / "clinical_patient.txt", rows)
    assert labels_in(path, rule="stage") == {"TCGA-ZZ-0001": "early", "TCGA-ZZ-A002": "later"}
    assert labels_in(path, column="histological_type") == {"TCGA-ZZ-0001": "Mixed", "TCGA-ZZ-A002": "Acinar"}
    assert place_of_row(path, None, 0).endswith("line 4")


@pytest.mark.parametrize(
    "kinds", ["redcap_repeat_instrument,redcap_repeat_instance", "Repeat Instrument,Repeat Instance"]
)
def test_redcap_rows_make_one_record_and_a_repeated_value_is_never_picked(tmp_path, kinds):
    rows = "1,,,61,a,,\n1,visit,1,,,70,2\n1,visit,2,,,75,0\n2,,,50,b,,\n"
    path = write(tmp_path / "r.csv", f"record_id,{kinds},age,label,pulse,visit_complete\n{rows}")
    assert read_clinical(path, needed=["age"]).select("patient_id", "age").rows() == [("1", "61"), ("2", "50")]
    assert len(read_clinical(path, unwanted=["pulse"])) == 2 and labels_in(path) == {"1": "a", "2": "b"}
    with pytest.raises(FusionError, match=r"disagree on pulse\."):
        read_clinical(path)
    with pytest.raises(FusionError, match="two labels"):
        labels_in(path, column="pulse")


def test_redcap_specimens_share_their_record_but_not_each_other_s_values(tmp_path):
    text = "study_id,redcap_repeat_instance,age,sample_id,label\n1,,61,,\n1,1,,s1,a\n1,2,,s2,\n2,,50,,\n"
    rows = read_clinical(write(tmp_path / "r.csv", text)).select("sample_id", "patient_id", "age", "label").rows()
    assert rows == [("s1", "1", "61", "a"), ("s2", "1", "61", None), (None, "2", "50", None)]


def test_a_sample_sheet_that_r_saved(tmp_path):
    text = '"","Project.ID","Case.ID","Sample.ID"\n"1","TCGA-LUAD","TCGA-ZZ-0001","TCGA-ZZ-0001-01A"\n'
    assert labels_in(write(tmp_path / "s.csv", text), rule="project") == {"TCGA-ZZ-0001-01A": "LUAD"}


def test_a_cart_s_metadata_labels_samples_by_barcode(tmp_path):
    def cart(**more):
        ids = ("TCGA-ZZ-0001-01A-01R-0001-07", "TCGA-ZZ-0001-11A-01R-0001-07")
        files = [
            {"file_name": f"{n}.tsv", "submitter_id": "uuid", "associated_entities": [{"entity_submitter_id": n}]}
            | more
            for n in ids
        ]
        return write(tmp_path / "metadata.cart.json", json.dumps(files))

    assert labels_in(cart(), rule="sample_type") == {"TCGA-ZZ-0001-01A": "tumour", "TCGA-ZZ-0001-11A": "normal"}
    with pytest.raises(FusionError, match="sample sheet has the projects"):
        labels_in(cart(), rule="project")
    assert labels_in(cart(cases=[{"project": {"project_id": "TCGA-LUAD"}}]), rule="project") == {
        "TCGA-ZZ-0001-01A": "LUAD"
    }


@pytest.mark.parametrize(
    "files",
    [
        {"s_0.csv": ",train,val\n0,c,a\n1,,b\n", "s_1.csv": ",train,val\n0,a,c\n1,b,\n", "s_0_bool.csv": "x"},
        {"k0.csv": "train,val,test\nc,,a\n,,b\n", "k1.csv": "train,val,test\na,b,c\n"},
        {"f.csv": "fold,train,validation\n0,c,a\n0,,b\n1,a,c\n1,b,\n"},
        {"f.csv": "train_0,val_0,train_1,val_1\nc,a,a,c\n,b,b,\n"},
        {"f.csv": "patient_id,fold_0,fold_1\na,val,train\nb,Val,train\nc,train,val\n"},
        {"f.csv": "patient_id,fold,part\na,0,test\nb,0,test\nc,0,train\na,1,train\nb,1,train\nc,1,test\n"},
        {"f.csv": "patient_id,fold,split\na,0,train\nb,0,test\nc,1,train\n"},
    ],
    ids=range(7),
)  # fmt: skip
def test_folds_given_as_splits(tmp_path, files):
    paths = [write(tmp_path / name, text) for name, text in files.items()]
    assert read_folds(tmp_path if len(paths) > 1 else paths[0]) == {"A": 0, "B": 0, "C": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",train,val\n0,a,b\n", "gives one split"),
        ("fold,train,val\n0,a,a\n1,a,b\n", "both trains on and holds out A"),
        ("fold,train,val\n0,a,b\n1,a,b\n", "holds b out in several"),
        ("fold,train,val\n0,c,a\n1,c,b\n", "never holds out C"),
        ("fold,train,val\n0,s2,s1\n1,s1,s2\n", "patient p in two folds"),
    ],
)
def test_splits_that_are_no_folds_are_refused(tmp_path, text, message):
    with pytest.raises(FusionError, match=message):
        read_folds(write(tmp_path / "f.csv", text), [Labelled("s1", "p", "a"), Labelled("s2", "p", "a")])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["t.txt", "t.txt.gz"])
def test_the_encodings_that_excel_saves(tmp_path, encoding, name):
    data = "gene\tSüd\tCafé \N{EN DASH} 2\r\nA1\t1\t2\r\nµ2\t3\t4\r\n".encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    matrix = read(tmp_path / name)
    assert [item.name for item in matrix.items] == ["Süd", "Café \N{EN DASH} 2"]
    assert (list(matrix.features), matrix.values.tolist()) == (["A1", "µ2"], [[1, 3], [2, 4]])


@pytest.mark.parametrize("start", ["a", "é"])
def test_utf_8_stays_utf_8_wherever_the_sample_of_bytes_ends(tmp_path, monkeypatch, start):
    for size in range(24, 40):
        monkeypatch.setattr(text_files, "_SAMPLE_BYTES", size)
        path = write(tmp_path / f"{size}.csv", f"id,site\n{start},hospital north\nb,Süd\nc,€€€\n")
        assert read_table(path)["site"].to_list() == ["hospital north", "Süd", "€€€"]


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("m.rds", gzip.compress(b"X\n\0\0\0\3"), "an R data file"),
        ("m.mtx.gz", gzip.compress(b"1 1 1\n"), "Matrix Market"),
        ("m.txt", pickle.dumps([1, 2, 3]), "pickle"),
        ("m.tsv", bz2.compress(b"id\tx\n"), "bzip2"),
        ("m.tsv", gzip.compress(b"id\tx\n"), "Add .gz"),
        ("m.csv", b"<!DOCTYPE html>\n<p>Sign in, please", "a web page"),
        ("m.csv", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("m.dat", b"\x89HDF\r\n\x1a\n", "HDF5"),
    ],
    ids=range(8),
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, content, named):
    (tmp_path / name).write_bytes(content)
    for reader in (read, clinical_rows):
        with pytest.raises(FusionError, match=named):
            reader(tmp_path / name)


@pytest.mark.parametrize(
    ("usual", "rare", "is_flagged"),
    [
        *(("LUAD", rare, True) for rare in ("LUAS", "LAUD", "LUADD", "LUD", "LU4D")),
        ("LUAD", "LUSC", False),
        ("Stage II", "Stage III", False),
        ("grade 1", "grade 2", False),
        ("HER2+", "HER2-", False),
        ("A", "B", False),
    ],
)
def test_a_class_of_one_a_letter_from_another_is_flagged(tmp_path, usual, rare, is_flagged):
    path = write(tmp_path / "l.csv", f"sample_id,label\na,{usual}\nb,{usual}\nc,{rare}\n")
    assert ("typo" in " ".join(read_labels(LabelsSpec(path=path)).warnings)) == is_flagged


@pytest.mark.parametrize("padded", [False, True])
def test_a_series_matrix_whose_ids_were_moved_is_not_said_to_be_empty(tmp_path, padded):
    rows = geo_rows(VALUES, FACTS)
    start = rows.index(["!series_matrix_table_begin"]) + (not padded)
    moved = [[*(row + [""] * 3)[1:4], row[0]] for row in rows[start:]]
    with pytest.raises(FusionError, match="rearranged"):
        read(write_rows(tmp_path / "s.txt", rows[:start] + moved))


def test_a_soft_file_is_named(tmp_path):
    path = write_rows(tmp_path / "GSE1_family.soft.gz", [["^DATABASE = GeoMiame"], ["^SERIES = GSE1"]])
    with pytest.raises(FusionError, match="GEO SOFT file"):
        read(path)


def test_statistics_with_digits_in_their_names_do_not_change_the_units(tmp_path):
    values, random = counts(), np.random.default_rng(1)
    results = {"baseMean": values.mean(axis=1), "log2FoldChange": random.normal(size=200), "padj": random.random(200)}
    pd.DataFrame(results, values.index).join(values).to_csv(tmp_path / "counts.csv")
    logs = np.log2(values + 1).rename(columns={"S7": "tumour7b"})
    logs.assign(hg38_start=random.integers(10**4, 10**8, 200)).to_csv(tmp_path / "log2.csv")
    for units, table in (("counts", values), ("log2", logs)):
        matrix = read(tmp_path / f"{units}.csv")
        assert [item.name for item in matrix.items] == list(table)
        assert settle_units(matrix.values, None, "m") == units


def test_files_from_geo_meet_their_accessions():
    found = joined_ids(["GSM1", "GSM2", "GSM3_a"], ["GSM1_liver.counts", "GSM22_liver", "GSM3_a"])
    assert found == {"GSM1": ["GSM1_liver.counts"], "GSM3_a": ["GSM3_a"]}

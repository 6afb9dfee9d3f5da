"""MAFs, gene-level copy numbers and protein arrays as `kind = "table"`. Synthetic, unless from the reference data."""

import tarfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fusion_platform import FusionError, load_model
from fusion_platform.workflows.champion import prospective_test
from fusion_platform_tests.support.assay_files import copy_numbers, maf, protein_array, publish_assays
from fusion_platform_tests.support.feature_tables import IDS, stored, write_study
from fusion_platform_tests.support.gdc_data import study_file
from fusion_platform_tests.support.gdc_fixtures import gdc  # noqa: F401
from fusion_platform_tests.support.running import invoke, results_of
from fusion_platform_tests.support.served import at_training_time, published, registry_home  # noqa: F401

pytestmark = pytest.mark.usefixtures("home")
MISSENSE = "Missense_Mutation"
VARIANTS = [
    ("TP53", MISSENSE, "P0"),
    ("TP53", "Frame_Shift_Del", "P0"),
    ("BRAF", MISSENSE, "P1"),
    ("KRAS", "Silent", "P2"),
    ("Unknown", MISSENSE, "P2"),
    ("OS9", "Splice_Site", "P3"),
    ("BRAF", "Intron", "P3"),
]


def write_files(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def mutated(table):
    assert table.isin([0, 1]).all(axis=None)
    return {sample: row.index[row == 1].tolist() for sample, row in table.iterrows()}


def test_a_maf_gives_altered_genes_and_zeros_for_the_sequenced(tmp_path):
    write_files(tmp_path, {"all.maf": maf(VARIANTS), "sequenced.csv": "sample_id\np0\nP4\n"})
    expected = {"P0": ["TP53"], "P1": ["BRAF"], "P2": [], "P3": ["OS9"]}
    assert mutated(stored(write_study(tmp_path, "all.maf"))[0]) == expected
    study = write_study(tmp_path, "all.maf", 'sequenced = "sequenced.csv"')
    assert mutated(stored(study)[0]) == expected | {"P4": []}
    (tmp_path / "sequenced.csv").write_text("sample_id\nP5\n")
    assert mutated(stored(study)[0]) == expected | {"P5": []}
    found, left_out = stored(write_study(tmp_path, "all.maf", 'columns = ["tp53", "EGFR"]'))
    assert list(found) == ["TP53"] and list(left_out) == ["EGFR"]


def test_a_variant_in_other_words_is_not_taken_for_silent(tmp_path):
    (tmp_path / "all.maf").write_text(maf([*VARIANTS, ("RB1", "3'UTR", "P0"), ("RB1", "stop_gained", "P1")]))
    with pytest.raises(FusionError, match="'stop_gained' is no Variant_Classification"):
        stored(write_study(tmp_path, "all.maf"))


def test_a_folder_of_mafs(tmp_path):
    files = {
        "P0.maf": maf([("TP53", MISSENSE, "TUMOR")]),
        "P1.maf": maf([]),
        "run 1.maf": maf([("KRAS", MISSENSE, "P2")]),
        "run 2.maf": maf([("tp53", MISSENSE, "P2")]),
        "P3.maf": "",
    }
    write_files(tmp_path / "mafs", files)
    found, left_out = stored(write_study(tmp_path, "mafs"))
    assert mutated(found) == {"P0": ["TP53"], "P1": [], "P2": ["KRAS", "TP53"]} and "is empty" in left_out["P3.maf"]
    with pytest.raises(FusionError, match=r"P3\.maf are absent, damaged or not chosen"):
        stored(write_study(tmp_path, "mafs", 'sequenced = "labels.csv"'))


def test_the_gene_of_the_label_is_never_a_feature(tmp_path):
    write_files(tmp_path, {"all.maf": maf(VARIANTS), "status.csv": "sample_id,BRAF_V600\nP0,0\nP1,1\n"})
    by_rule = 'rule = "mutation"\ngene = "braf"\nmafs = "all.maf"\nsequenced = "labels.csv"'
    assert "BRAF" in stored(write_study(tmp_path, "all.maf"))[0]
    for labels, samples in ((by_rule, len(IDS)), ('path = "status.csv"\ncolumn = "BRAF_V600"', 4)):
        found, left_out = stored(write_study(tmp_path, "all.maf", 'columns = ["*"]', labels))
        assert list(found) == ["OS9", "TP53"] and len(found) == samples
        assert left_out == {"BRAF": "the label is made from this gene"}
        with pytest.raises(FusionError, match="'BRAF' cannot be among"):
            stored(write_study(tmp_path, "all.maf", 'columns = ["BRAF", "TP53"]', labels))
    (tmp_path / "x.csv").write_text("sample_id,BRAF_mut,brafV600E,NRAS_mut\nP0,0,0,1\nP1,1,1,0\n")
    assert list(stored(write_study(tmp_path, "x.csv", labels=by_rule.replace("sequenced", "#")))[0]) == ["NRAS_mut"]


def test_real_mafs(reference, tmp_path):
    found, _ = stored(write_study(tmp_path, (reference / "gdc" / "maf").as_posix()))
    rows = pd.concat(pd.read_csv(path, sep="\t", comment="#") for path in (reference / "gdc" / "maf").glob("*/*.gz"))
    altering = rows[rows["Variant_Classification"].str.contains("_Mutation|Frame|Splice_Site|Start_Site")]
    genes = altering["Hugo_Symbol"].str.upper().groupby(altering["Tumor_Sample_Barcode"].str[:16])
    assert len(genes) >= 4
    assert {sample: own for sample, own in mutated(found).items() if own} == {s: sorted(set(g)) for s, g in genes}


def test_a_cart_of_copy_numbers_is_named_by_its_sheet(tmp_path):
    names = [f"TCGA-LUAD.{letter}.ascat3.gene_level_copy_number.v36.tsv" for letter in "abc"]
    genes = [{"MYC": 4, "CDKN2A": 0, "SRY": None}, {"MYC": 2, "CDKN2A": 1, "SRY": 1}, {"MYC": 3, "CDKN2A": 1, "SRY": 1}]
    write_files(tmp_path / "cart", {f"id{n}/{names[n]}": copy_numbers(genes[n]) for n in range(3)})
    (tmp_path / "gdc_sample_sheet.tsv").write_text(
        "File ID\tFile Name\tSample ID\tTissue Type\n"
        + "".join(
            f"id{n}\t{names[n]}\tTCGA-AA-000{p}-10A, TCGA-AA-000{p}-01A\tNormal, Tumor\n" for n, p in enumerate("011")
        )
    )
    with tarfile.open(tmp_path / "cart.tar.gz", "w:gz") as cart:
        cart.add(tmp_path / "cart", ".")
    found, _ = stored(write_study(tmp_path, "cart.tar.gz", 'exclude = ["CDKN2A"]'))
    assert list(found.index) == ["TCGA-AA-0000-01A", "TCGA-AA-0001-01A"] and list(found) == ["MYC", "SRY"]
    np.testing.assert_array_equal(found, [[4, np.nan], [2.5, 1]])


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        (
            "b.absolute_liftover.gene_level_copy_number.v36.tsv",
            copy_numbers({"A": 2, "B": 2}),
            "different .* workflows",
        ),
        ("b.tsv", copy_numbers({"A": 2}), "b.tsv lists 1 of the 2 genes"),
        ("b.maf", maf(VARIANTS), "cannot mix"),
    ],
)
def test_unlike_files_are_not_mixed(tmp_path, name, text, fault):
    write_files(tmp_path / "x", {"a.ascat3.gene_level_copy_number.v36.tsv": copy_numbers({"A": 2, "B": 3}), name: text})
    with pytest.raises(FusionError, match=fault):
        stored(write_study(tmp_path, "x"))


def test_a_folder_of_several_plain_tables_is_refused(tmp_path):
    write_files(tmp_path / "x", dict.fromkeys(["a.csv", "b.csv"], "sample_id,size\nP0,1\n"))
    with pytest.raises(FusionError, match="has 2 tables"):
        stored(write_study(tmp_path, "x"))


def test_real_protein_levels_in_files_that_list_different_antibodies(reference, tmp_path):
    real = pd.read_parquet(reference / "proteins" / "rppa_luad.parquet").set_index("sample_id").iloc[::30]
    files = {f"{name}_RPPA_data.tsv": protein_array(row.dropna().to_dict()) for name, row in real.iterrows()}
    write_files(tmp_path / "x", files)
    found, _ = stored(write_study(tmp_path, "x"))
    assert real.isna().any(axis=None) and list(found.index) == list(real.index)
    np.testing.assert_allclose(found[real.columns], real, rtol=1e-6)


KINDS = {"variants": "mutations", "copies": "copy_number", "rppa": "proteins"}


def gdc_study(folder, kinds=KINDS):
    modalities = "".join(f'[modalities.{name}]\nkind = "table"\ngdc = "{data}"\n' for name, data in kinds.items())
    return study_file(folder, modalities=modalities, rest="by_site = false\ncoverage = false\nresamples = 50\n")


@pytest.mark.slow
def test_a_study_from_the_gdc_serves_new_files_and_tests_its_champion(gdc, registry_home, tmp_path):  # noqa: F811
    publish_assays(gdc, range(36))
    study = gdc_study(tmp_path)
    assert "36 samples" in invoke("check", study) and not gdc.downloads()
    assert published(study).champion == 1
    assert mutated(stored(study, "variants")[0])["TCGA-AA-0000-01A-11D-A001-01"] == []
    assert set(stored(study, "copies")[0]["SOX2"]) == {2, 5} and len(gdc.downloads()) == 3 * 36

    model, expected = load_model("lung", 1), at_training_time(results_of(study))["probability_LUSC"]
    run = results_of(study).run
    for patient in ("TCGA-AA-0000", "TCGA-AA-0001"):
        files = {name: next(f.path for f in run.files[name].files if f.patient_id == patient) for name in KINDS}
        assert model.predict(files)["probability_LUSC"][0] == pytest.approx(expected[f"{patient}-01"], abs=1e-6)
    (tmp_path / "new.maf").write_text(
        maf([("TP53", MISSENSE, "A"), ("UNSEEN", MISSENSE, "A"), ("TP53", "Silent", "B")])
    )
    assert model.predict_all(variants=tmp_path / "new.maf")["predicted"].tolist() == ["LUSC", "LUAD"]
    with pytest.raises(FusionError, match="holds copy number, and the model learned from mutations"):
        model.predict({"variants": files["copies"]})
    with pytest.raises(FusionError, match="TP53 cannot be mutations"):
        model.predict({"variants": model.bundle.example()["variants"] | {"TP53": 7.5}})

    # Patients arrive, and the files of one are withdrawn, so that a gene of the model's is mutated in nobody.
    publish_assays(gdc, range(36, 40))
    gdc.records["files"] = {key: file for key, file in gdc.records["files"].items() if "TCGA-AA-0005" not in str(file)}
    invoke("check", study)
    scored = prospective_test(results_of(study).run)
    assert scored.skipped is None
    tested = scored.rows.filter(pl.col("class") == "LUSC")
    assert len(tested) == 4 and (tested["predicted"] == tested["label"]).all()


def test_labels_and_features_from_the_same_mafs_of_the_gdc(gdc, tmp_path):  # noqa: F811
    publish_assays(gdc, range(12))
    study = gdc_study(tmp_path, {"variants": "mutations", "copies": "copy_number_absolute"})
    study.write_text(
        study.read_text().replace('rule = "project"\nnormal = "normal"', 'rule = "mutation"\ngene = "TP53"')
    )
    assert len(results_of(study).run.cohort.samples("variants")) == 12 and len(gdc.downloads()) == 2 * 12
    assert "TP53" not in stored(study, "variants")[0] and set(stored(study, "copies")[0]["SOX2"]) == {9}

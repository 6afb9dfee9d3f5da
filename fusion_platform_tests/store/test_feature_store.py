"""What analysts read: `FeatureStore` and the catalogue's views. The studies are synthetic."""

import h5py
import pandas as pd
import polars as pl
import pytest

from fusion_platform import FeatureStore, FusionError
from fusion_platform.store import catalogue, runs, tables
from fusion_platform.store.objects import Store
from fusion_platform_tests.support.served import published, write_panel

ONE, OTHER = "TCGA-Z0-S001-01A", "TCGA-Z0-S000-11A"


def test_it_lists_feature_sets(served):
    sets = FeatureStore().feature_sets()
    assert sets.select("modality", "kind", "dimensions").rows()[1:] == [
        ("rna", "expression", 2000),
        ("slide", "embeddings", 8),
    ]
    assert FeatureStore().feature_sets("nsclc", version=1).sort("modality").equals(sets)


def test_a_matrix_comes_by_sample_and_by_id_or_symbol(served):
    store = FeatureStore()
    chosen = store.features("nsclc", "rna", [ONE, f"{OTHER}-11R-A001-07".lower()], ["SYN7", "ENSG90000000002"])
    assert chosen.columns == ["sample_id", "SYN7", "ENSG90000000002"]
    for sample_id, row in zip((ONE, OTHER), chosen.rows(), strict=True):
        counts = pd.read_csv(served.folder / "rna" / f"{sample_id}.tsv", sep="\t", comment="#", index_col="gene_name")
        assert row == (sample_id, *counts["unstranded"][["SYN7", "SYN2"]])
    assert store.features("nsclc", "rna").shape == (46, 2001)
    assert store.features("nsclc", "rna", samples=[], columns="SYN7").shape == (0, 2)
    assert "smoker=never" in store.features("nsclc", "clinical", ONE).columns


def test_slides_come_a_row_per_tile(served):
    store = FeatureStore()
    tiles = store.features("nsclc", "slide", ONE, ["x", "y", "features"])
    with h5py.File(served.folder / "slide" / "TCGA-Z0-S001-01Z-00-DX1.h5") as file:
        assert tiles["features"].to_numpy().tolist() == file["features"][:].tolist()
        assert tiles.select("x", "y").to_numpy().tolist() == file["coords"][:].tolist()
    index = store.sql("SELECT slide_id, tile, x, y FROM tiles WHERE slide_id = ?", [tiles["slide_id"][0]])
    assert index.rows() == tiles.select(index.columns).rows()
    everyone = store.features("nsclc", "slide")
    assert everyone["sample_id"].n_unique() == 36
    backwards = everyone["sample_id"].unique(maintain_order=True).reverse().to_list()[::7]
    alone = [store.features("nsclc", "slide", sample) for sample in backwards]
    assert store.features("nsclc", "slide", backwards).equals(pl.concat(alone))
    assert store.features("nsclc", "slide", samples=[]).is_empty()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda store: store.features("../nsclc", "rna"), "No study '../nsclc' .* has nsclc"),
        (lambda store: store.features("nsclc", "dna"), "no modality 'dna'. It has clinical, rna, slide"),
        (lambda store: store.features("nsclc", "slide", [OTHER]), f"have no slide: {OTHER}"),
        (lambda store: store.features("nsclc", "rna", columns=["TP53"]), "no feature, or more than one: TP53"),
        (lambda store: store.features("nsclc", "slide", columns=["z"]), "no column z"),
        (lambda store: store.features("nsclc", "rna", version=9), "no version 9 of nsclc"),
        (lambda store: store.table("sample", "nsclc"), "no table 'sample'"),
        (lambda store: store.sql("FROM nothing"), "nothing does not exist"),
        (lambda store: store.sql("DROP VIEW samples"), "read-only"),
    ],
)
def test_mistakes_get_a_message(served, call, message):
    with pytest.raises(FusionError, match=message):
        call(FeatureStore())


@pytest.mark.slow
def test_a_version_keeps_what_it_saw_and_a_reader_does_not_block_a_run(registry_home, tmp_path):
    store = FeatureStore()
    published(write_panel(tmp_path))
    before = store.features("panel", "rna")
    with catalogue.connect(Store.open()) as idle:
        published(write_panel(tmp_path, 50, noise=1.1))
        assert idle.sql("SELECT count(*) FROM samples").fetchall() == [(50,)]

    assert store.features("panel", "rna", version=1).equals(before)
    assert store.features("panel", "rna").equals(store.features("panel", "rna", version=2))
    assert store.features("panel", "rna")["A"][0] != before["A"][0]
    patients = store.sql("SELECT model_version, count(*) FROM history.training_patients GROUP BY ALL ORDER BY ALL")
    assert patients.rows() == [(1, 40), (2, 50)]
    assert (
        store.sql("FROM history.files")["md5"].n_unique()
        == store.sql("FROM versions")["data_fingerprint"].n_unique()
        == 2
    )


def test_every_table_has_its_views_even_in_an_empty_store_at_an_odd_path(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSION_HOME", str(tmp_path / "o'brien [1] {table}"))
    monkeypatch.setitem(tables.SCHEMAS, "newcomer", {"value": pl.Int64()})
    for name, schema in runs.all_schemas().items():
        assert FeatureStore().sql(f"FROM {name}").columns == ["cancer_type", *schema]
        assert FeatureStore().sql(f"FROM history.{name}").columns == ["cancer_type", "model_version", *schema]

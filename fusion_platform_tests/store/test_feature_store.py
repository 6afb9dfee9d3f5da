"""What analysts read: `FeatureStore` and the catalogue's views. The studies are synthetic."""

import gc
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest

from fusion_platform import FeatureStore, FusionError
from fusion_platform.api.stored_features import StoredFeatures
from fusion_platform.core.items import Item
from fusion_platform.core.matrix import Matrix
from fusion_platform.store import catalogue, matrices, runs, tables
from fusion_platform.store.bags import write_bag
from fusion_platform.store.lease import sole_use
from fusion_platform.store.objects import Store
from fusion_platform.store.quick_parquet import QuickParquet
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


def test_a_select_leaves_nothing_behind_and_other_statements_reach_no_later_query(served, tmp_path):
    store = FeatureStore()
    count = store.sql("SELECT count(*) FROM samples").item()
    for _ in range(2):
        assert store.sql(f"ATTACH '{tmp_path}/own.db' (READ_WRITE); SET default_order = 'desc'; SELECT 1").item() == 1
    assert store.sql("FROM range(3) ORDER BY ALL").to_series().to_list() == [0, 1, 2]
    assert store.sql(f"COPY samples TO '{tmp_path}/samples.csv'").item() == count
    assert len(pl.read_csv(tmp_path / "samples.csv")) == count
    with duckdb.connect(Store.open().root / "catalogue.duckdb", read_only=True) as own:
        assert own.sql("SELECT count(*) FROM samples").fetchall() == [(count,)]


def test_a_reader_that_stays_open_follows_runs_damage_and_gc(registry_home, tmp_path, capsys):
    store, root = FeatureStore(), registry_home / "store"

    def seen():
        return len(store.features("panel", "rna")), store.sql("SELECT count(*) FROM samples").item()

    published(write_panel(tmp_path))
    assert seen() == (40, 40)
    published(write_panel(tmp_path, 50))
    assert seen() == (50, 50)
    # Another process can take the catalogue's write lock, and the store's.
    subprocess.run([sys.executable, "-c", f"import duckdb; duckdb.connect('{root}/catalogue.duckdb')"], check=True)
    gc.collect()  # the runs' leases end with their objects
    with sole_use(Store.open()):
        assert seen() == (50, 50)

    for name in ("current/panel.parquet", "tables/samples/panel.*", "catalogue.duckdb"):
        capsys.readouterr()
        for path in root.glob(name):
            path.write_bytes(path.read_bytes()[:-20])
        assert seen() == (50, 50)
        assert "is damaged" in capsys.readouterr().err
    for path in root.glob("tables/folds/panel.*"):
        path.write_bytes(path.read_bytes()[:-20])
    assert len(store.sql("FROM query_table(?)", ["folds"])) == 50

    for path in root.glob("objects/matrices/*.parquet"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    with pytest.raises(FusionError, match="gone from the store"):
        store.features("panel", "rna")


def slides_and_queries(store):
    return [
        store.features("nsclc", "slide", ONE, version=1)["features"].to_list(),
        store.features("nsclc", "slide", columns=["x"])["x"].to_list(),
        store.sql("SELECT sample_id FROM samples ORDER BY ALL")["sample_id"].to_list(),
    ]


def everything(store):
    return [*slides_and_queries(store), store.features("nsclc", "rna", ONE, ["ENSG90000000002"]).rows()]


def test_threads_share_a_reader_and_it_can_be_sent_to_a_worker(served):
    expected, store = everything(FeatureStore()), FeatureStore()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(everything, [store] * 8)) == [expected] * 8
    assert everything(pickle.loads(pickle.dumps(store))) == expected


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_read_slides_and_query_as_their_parent_did(served):
    """As PyTorch's data loaders do."""
    store = FeatureStore()
    expected = slides_and_queries(store)
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert workers.map_async(slides_and_queries, [store] * 2).get(30) == [expected] * 2
        workers.close()  # `terminate` would depend on what earlier tests have made of SIGTERM
        workers.join()
    assert slides_and_queries(store) == expected


def test_a_query_may_give_no_rows_or_one_name_twice(served):
    assert FeatureStore().sql("SELECT label FROM samples WHERE false").schema == {"label": pl.String}
    assert FeatureStore().sql("SELECT 1 AS a, 2 AS a").to_dicts() == [{"a": 1, "a_1": 2}]


def test_slides_from_different_tools_share_one_frame(served, monkeypatch, tmp_path):
    features = np.ones((2, 3), np.float32)
    ids = FeatureStore().table("members", "nsclc").filter(modality="slide")["sample_id"][:2].to_list()
    write_bag(tmp_path / "pixels", features, np.ones((2, 2)), {"size": None})
    write_bag(tmp_path / "microns", 2 * features, None, {"size": 7, "x_um": np.array([0.5, 1.5])})
    paths = iter(("pixels", "microns"))
    monkeypatch.setattr(StoredFeatures, "_existing", lambda *_: str(tmp_path / next(paths)))
    tiles = FeatureStore().features("nsclc", "slide", ids).drop("slide_id")
    assert tiles.rows()[1::2] == [(ids[0], 1, [1] * 3, 1, 1, None, None), (ids[1], 1, [2] * 3, None, None, 7, 1.5)]


@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (700, 1024), (600_000, 1)])
def test_tile_features_are_copied_exactly_or_left_to_the_general_reader(tmp_path, shape):
    features = np.random.default_rng(0).standard_normal(shape, np.float32)
    features[0, 0] = np.nan
    write_bag(tmp_path / "bag", features, None)
    with QuickParquet(tmp_path / "bag") as file:
        copied, [decoded] = file.copy_floats("features"), file.arrays("features")
    assert (copied is None) == (len(features) == 600_000)  # which is more than one row group
    for array in filter(None, (copied, decoded)):
        np.testing.assert_array_equal(pl.Series(array).to_numpy(), features)
    for other in ({"compression": "zstd", "statistics": False}, {"compression": "uncompressed"}):
        pl.DataFrame({"features": features[:9]}).write_parquet(tmp_path / "other", **other)
        with QuickParquet(tmp_path / "other") as file:
            copied = file.copy_floats("features")
        assert copied is None or np.array_equal(pl.Series(copied).to_numpy(), features[:9], equal_nan=True)


@pytest.mark.parametrize("compressed_from", [0, 10**6])
def test_a_matrix_gives_any_of_its_rows_in_the_order_asked(home, monkeypatch, compressed_from):
    monkeypatch.setattr(matrices, "_COMPRESSED_FROM", compressed_from)
    values, stored = np.arange(30, dtype=np.float32).reshape(10, 3), matrices.StoredMatrix(Store.open(), "key")
    stored.write(Matrix([Item(str(row), str(row)) for row in range(10)], np.array(list("abc")), values))
    for rows in ([], [4], [5, 4], [9, 0, 3, 0], list(range(10))):
        assert [row.to_list() for row in stored.read_rows(list(map(str, rows)))] == values[rows].tolist()


def test_a_first_read_imports_nothing_more(served):
    script = f"""
import sys
from fusion_platform import FeatureStore
before = set(sys.modules)
for modality in ("rna", "slide"):
    FeatureStore().features("nsclc", modality, "{ONE}")
assert not (new := set(sys.modules) - before), new
"""
    subprocess.run([sys.executable, "-c", script], check=True)

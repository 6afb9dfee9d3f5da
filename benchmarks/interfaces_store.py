"""Reading the feature store, against reading the files with pandas and h5py. Part of `benchmarks.interfaces`."""

import gc
from functools import partial
from statistics import median

import duckdb
import h5py
import numpy as np
import pandas as pd

from benchmarks.plain.errors import errors
from benchmarks.plain.files import read_bag, read_matrix
from benchmarks.timing import Took, apart, plain, row, timed, timed_command
from fusion_platform import FeatureStore
from fusion_platform.core.home import fusion_home
from fusion_platform_tests.support.running import FUSION

ERRORS = "SELECT scheme, model, count(*) FILTER (predicted <> label) FROM predictions WHERE class = label GROUP BY ALL"
GENES = [f"ENSG{number:011d}" for number in range(0, 2000, 400)]


def compare_queries(key, folder, target=None):
    what, table = "count each model's errors", folder / "predictions.csv"
    ours, peer = timed_command(*FUSION, "sql", ERRORS, times=3), timed_command(*plain("errors"), table, times=3)
    row(what, "command", ours, peer, target)
    peer = timed(errors, table, times=5)
    row(what, "Python", timed(FeatureStore().sql, ERRORS, times=5), peer)
    with catalogue() as connection:
        row(what, "SQL", timed(lambda: connection.execute(ERRORS).fetchall(), times=5), peer)


def compare_features(key, folder):
    """Each side's read is the first of a new process."""
    table, bags = folder / "rna.tsv", sorted((folder / "slide").iterdir())
    matrix = first(plain_read, folder, read_matrix, table)
    sample, files = matrix.result.index[0], matrix.result

    def same(what, ours, peer, expected, values=lambda frame: frame.drop("sample_id").to_numpy(), interface="Python"):
        assert np.allclose(np.sort(values(ours.result), axis=None), np.sort(expected, axis=None)), what
        row(what, interface, ours, peer)

    same("read all counts", first(our_read, key, "rna"), matrix, files)
    same("read five genes", first(our_read, key, "rna", None, GENES), matrix, files[GENES])
    column = first(plain_read, folder, partial(pd.read_csv, sep="\t", usecols=[sample]), table)
    same("read one sample's counts", first(our_read, key, "rna", [sample]), column, column.result)

    for what, samples, paths in (("read one slide's tiles", [sample], bags[:1]), ("read all tiles", None, bags)):
        ours, peer = first(our_read, key, "slide", samples), first(plain_read, folder, read_bags, paths)
        same(what, ours, peer, peer.result, lambda frame: frame["features"].to_numpy())

    ours = first(read_in_turn, key, "slide", list(files.index))
    same("read all tiles, a slide at a time", ours, peer, peer.result, np.concatenate)

    with catalogue() as connection:

        def query(text, *parameters):
            return timed(lambda: connection.execute(text, parameters).fetchnumpy(), times=5)

        ours, peer = query("SELECT count(*) AS n FROM tiles GROUP BY slide_id"), timed(count_tiles, bags, times=5)
        same("count each slide's tiles", ours, peer, peer.result, lambda columns: columns["n"], "SQL")
        [path] = query("SELECT path FROM stored_files WHERE path LIKE '%matrices%'").result["path"]
        ours = query('SELECT "values"[1] AS n FROM read_parquet(?)', str(fusion_home() / "store" / path))
        same("read one gene", ours, matrix, files[GENES[0]], lambda columns: columns["n"], "SQL")


def first(read, *arguments):
    """The medians of three new processes."""
    walls, cpus, results = zip(*(apart(read, *arguments) for _ in range(3)), strict=True)
    return Took(median(walls), median(cpus), results[-1])


def our_read(*arguments):
    """Each side first reads another small table, which leaves its library's start-up out."""
    FeatureStore().feature_sets(arguments[0])
    gc.collect()  # or one side may pay for walking all that was imported
    return timed(FeatureStore().features, *arguments)


def plain_read(folder, read, source):
    pd.read_csv(folder / "labels.csv")
    gc.collect()
    return timed(read, source)


def read_in_turn(key, modality, samples):
    FeatureStore().feature_sets(key)
    store = FeatureStore()
    gc.collect()
    return timed(lambda: [store.features(key, modality, [sample])["features"].to_numpy() for sample in samples])


def read_bags(paths):
    return np.concatenate([read_bag(path) for path in paths])


def count_tiles(paths):
    counts = []
    for path in paths:
        with h5py.File(path) as file:
            counts.append(len(file["coords"]))
    return counts


def catalogue():
    return duckdb.connect(fusion_home() / "store" / "catalogue.duckdb", read_only=True)

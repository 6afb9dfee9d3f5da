import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fusion_platform.store import bags
from fusion_platform.store.bags import StoredBag, write_bag


@pytest.mark.parametrize("precision", [np.float16, np.float32, np.float64])
def test_a_mean_needs_no_tiles_and_is_that_of_a_file_without_totals(tmp_path, monkeypatch, precision):
    tiles = np.random.default_rng(0).normal(size=(50, 7)).astype(precision)
    new, old = (tmp_path / f"{name} [1]*.parquet" for name in ("new", "old"))
    write_bag(new, tiles, None, metadata={"encoder": "any"})
    pl.read_parquet(new, glob=False).write_parquet(old)
    expected = StoredBag([old]).mean()
    assert expected == pytest.approx(tiles.mean(axis=0, dtype=float), abs=1e-6)
    monkeypatch.delattr(bags, "_features")
    assert_array_equal(StoredBag([new]).mean(), expected)
    assert pl.read_parquet_metadata(new)["encoder"] == "any"

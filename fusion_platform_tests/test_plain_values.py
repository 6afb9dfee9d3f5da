"""Plain files are read and written without skops, and must give what skops gives."""

import io
import zipfile

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from fusion_platform import FusionError
from fusion_platform.core import persistence
from fusion_platform.core.plain_values import NotPlain, load_plain, save_plain

PLAIN = [
    [None, True, 0, -1, 2**70, 0.1, -0.0, float("nan"), float("inf"), "", 'é"\n'],
    {"a": {}, "b": [[], ()], "c": (1, ("1",))},
    {3: "whole", "4": "text"},
    np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)),
    [np.array(["ENSG1", "é"]), np.array([True]), np.array(1.5), np.empty((0, 2)), np.array([np.nan, -0.0])],
    np.zeros(2, [("time", float), ("event", bool)]),
    [np.float32(0.1), np.float64(0.1), np.int64(3), np.uint8(3), np.bool_(True), np.str_("a")],
]
NOT_PLAIN = [LinearRegression(), {1, 2}, {0.5: 1}, np.array(["a", None]), np.ma.masked_invalid([np.nan]), np.exp]


def described(value):
    """Differs with any type or bit."""
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.flags.fnc, value.flags.writeable, value.tobytes()
    if isinstance(value, dict | list | tuple):
        return type(value), [described(item) for item in (value.items() if isinstance(value, dict) else value)]
    return type(value), repr(value)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "value.skops"


@pytest.mark.parametrize("value", PLAIN)
@pytest.mark.parametrize("writer", ["ours", "skops"])
def test_it_gives_what_skops_gives(value, writer, path):
    (save_plain if writer == "ours" else persistence._skops().dump)(value, path)
    assert described(load_plain(path)) == described(persistence._skops().load(path)) == described(value)


def test_an_array_that_is_shared_stays_one(path):
    persistence.save([np.ones(3)] * 2, path)
    first, second = load_plain(path)
    assert first is second


@pytest.mark.parametrize("value", NOT_PLAIN)
def test_the_rest_is_left_to_skops(value, path):
    persistence.save({"weights": np.ones(2), "other": value}, path)
    with pytest.raises(NotPlain):
        load_plain(path)
    assert repr(persistence.load(path)["other"]) == repr(value)


class Stranger: ...


def test_a_type_that_is_not_trusted_is_refused(path):
    persistence.save([Stranger()], path)
    with pytest.raises(FusionError, match="Stranger"):
        persistence.load(path)


def test_a_pickled_array_is_refused(path):
    persistence.save(np.ones(2), path)
    np.save(pickled := io.BytesIO(), np.array([None]), allow_pickle=True)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, pickled.getvalue() if name.endswith(".npy") else content)
    with pytest.raises(ValueError, match="allow_pickle"):
        persistence.load(path)


def test_a_changed_bit_is_noticed(path):
    persistence.save(np.full(4, 7, np.uint8), path)
    path.write_bytes(path.read_bytes().replace(bytes([7] * 4), bytes([7, 7, 7, 6])))
    with pytest.raises(zipfile.BadZipFile):
        persistence.load(path)

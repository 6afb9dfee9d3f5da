"""A changed bit in a stored file."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fusion_platform.core import checksums
from fusion_platform.core.files import atomic, read_json, write_json
from fusion_platform.core.items import Item
from fusion_platform.core.matrix import Matrix
from fusion_platform.store import matrices
from fusion_platform.store.objects import Store
from fusion_platform_tests.support.damage import flip_bit

CONTENT = b"0123456789" * 10


@pytest.fixture
def store(home):
    return Store.open()


@pytest.fixture
def reads(monkeypatch):
    hashed, original = [], checksums.sha256
    monkeypatch.setattr(checksums, "sha256", lambda path: hashed.append(path) or original(path))
    return hashed


def put(store):
    return store.ensure(store.path("things", "a", ".npy"), lambda path: path.write_bytes(CONTENT))


def test_a_changed_bit_is_noticed_and_the_file_made_again(store, capsys):
    flip_bit(put(store))
    assert put(store).read_bytes() == CONTENT
    assert "is damaged" in capsys.readouterr().err and len([*store.root.glob("damaged/*")]) == 1


def test_an_unchanged_file_is_not_read_and_a_copy_is_read_once(store, home, tmp_path, monkeypatch, reads):
    put(store)
    reads.clear()
    put(store)
    assert not reads
    monkeypatch.setenv("FUSION_HOME", str(shutil.copytree(home, tmp_path / "copy")))
    copy = Store.open()
    assert reads.count(put(copy)) == reads.count(put(copy)) == 1


def test_damage_that_leaves_no_trace_in_the_status_is_found_in_time(store, monkeypatch):
    monkeypatch.setattr(checksums, "stamp", lambda path: [100, 0, 0])
    flip_bit(path := put(store))
    later = time.time() + checksums.TRUSTED_SECONDS
    assert store.has(path)
    monkeypatch.setattr(time, "time", lambda: later)
    assert not store.has(path)


@pytest.mark.parametrize("harm", [flip_bit, lambda record: record.unlink()], ids=["damaged", "first release"])
def test_a_file_without_a_usable_checksum_gets_one(store, home, harm):
    path = put(store)
    harm(home / checksums.FOLDER / path.relative_to(home))
    assert store.has(path)
    flip_bit(path)
    assert not store.has(path)


def test_a_record_that_no_run_can_make_again_is_restored(store, home):
    folds = {f"P{number}": number for number in range(10)}
    write_json(path := home / "studies" / "a" / "folds.json", folds)
    path.write_text(path.read_text().replace(": 4", ": 5"))
    assert read_json(path) == folds


def test_writers_and_readers_at_once_never_condemn_a_sound_file(store):
    path = put(store)

    def write_and_check(number):
        with atomic(path) as temporary:
            temporary.write_text(str(number) * 1000)
        return store.has(path)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(write_and_check, range(200)))


def test_a_mapped_matrix_is_made_again(store, monkeypatch):
    monkeypatch.setattr(matrices, "MAPPED_FROM", 1)
    values, stored = np.arange(6, dtype=np.float32).reshape(2, 3), matrices.StoredMatrix(store, "a")
    stored.write(Matrix(items=[Item(name, name, name) for name in "pq"], features=list("xyz"), values=values))
    stored.rows(["p"])
    flip_bit(stored.values_path.with_suffix(".raw"))
    matrices._load.cache_clear()
    assert stored.rows(["p", "q"]).tolist() == values.tolist()

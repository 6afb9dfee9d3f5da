import h5py
import numpy as np
import pytest
import torch

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.bags import read_bag
from fusion_platform_tests.support.bags import grid, write_h5, write_stamp

TILES = np.arange(24, dtype=np.float32).reshape(6, 4)


def save(path, value, **options):
    if path.suffix == ".npy":
        np.save(path, value)
    else:
        torch.save(value, path, **options)
    return path


def test_trident_names_its_encoder_and_tile_size_on_its_arrays(tmp_path):
    write_h5(tmp_path / "a.h5", TILES)
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["features"].attrs["encoder"] = np.bytes_("uni_v1")
        file["coords"].attrs["patch_size_level0"] = 512
    bag = read_bag(tmp_path / "a.h5")
    assert (bag.encoder, bag.size, bag.in_microns) == ("uni_v1", 512, False)
    assert (bag.features == TILES).all() and (bag.coords == grid(6)).all()


def test_stamp_counts_in_microns(tmp_path):
    write_stamp(tmp_path / "a.h5", TILES)
    bag = read_bag(tmp_path / "a.h5")
    assert (bag.encoder, bag.size, bag.in_microns) == ("ctranspath", 256, True)
    assert bag.features.dtype == np.float32 and (bag.features == TILES).all()


def test_positions_in_an_unknown_unit_or_of_a_whole_slide_vector_are_not_used(tmp_path):
    with h5py.File(tmp_path / "old.h5", "w") as file:
        file.update(feats=TILES, coords=grid(6))
    write_h5(tmp_path / "slide.h5", TILES[0], grid(6))
    assert read_bag(tmp_path / "old.h5").coords is None
    assert read_bag(tmp_path / "slide.h5").coords is None


@pytest.mark.parametrize(
    ("name", "value", "options"),
    [
        ("tensor.pt", torch.tensor(TILES, requires_grad=True), {}),
        ("half.pt", torch.tensor(TILES).bfloat16(), {}),
        ("view.pt", torch.tensor(TILES.T.copy()).T, {}),
        ("legacy.pt", torch.tensor(TILES), {"_use_new_zipfile_serialization": False}),
        ("trident.pt", TILES, {}),
        ("named.PT", {"features": torch.tensor(TILES), "coords": grid(6), "slide": "a"}, {}),
        ("batched.npy", TILES[None].astype(">f8"), {}),
        ("one_by_one.npy", TILES[:, None], {}),
    ],
)
def test_the_ways_that_an_array_is_saved(tmp_path, name, value, options):
    assert read_bag(save(tmp_path / name, value, **options)).features.tolist() == TILES.tolist()


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (np.where(TILES == 9, np.nan, TILES), "1 of 6 tiles hold NaN or infinity, the first at row 2"),
        (np.full((2, 2), 1e300), "infinity"),
        (np.empty((0, 4)), "no tiles"),
        (np.ones((2, 3, 4)), r"tiles x dimensions, not \(2, 3, 4\)"),
        (np.array(1.0), "tiles x dimensions"),
        (np.array([["1", "2"]]), "not numbers"),
    ],
)
def test_faulty_arrays_say_what_is_wrong(tmp_path, value, reason):
    with pytest.raises(FusionError, match=reason):
        read_bag(save(tmp_path / "a.npy", value))


def test_faulty_h5_files_say_what_is_wrong(tmp_path):
    with h5py.File(tmp_path / "patches.h5", "w") as file:
        file["coords"] = grid(6)
    with pytest.raises(FusionError, match="no array named features or feats; it holds coords"):
        read_bag(tmp_path / "patches.h5")
    write_h5(tmp_path / "a.h5", TILES, grid(5))
    with pytest.raises(FusionError, match="an x and a y for each of 6 tiles"):
        read_bag(tmp_path / "a.h5")


@pytest.mark.parametrize("suffix", [".h5", ".pt", ".npy"])
def test_a_file_cut_anywhere_is_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    (write_h5 if suffix == ".h5" else save)(path, TILES)
    whole = path.read_bytes()
    for length in [*range(8), *range(8, len(whole) - 1, 37)]:
        path.write_bytes(whole[:length])
        with pytest.raises(FusionError):
            read_bag(path)


class Touch:
    """Makes a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["a.pt", "a.npy"])
def test_no_code_from_a_file_is_run(tmp_path, name):
    with pytest.raises(FusionError):
        read_bag(save(tmp_path / name, np.array([Touch(tmp_path / "ran")], dtype=object)))
    assert not (tmp_path / "ran").exists()


def test_an_h5_file_may_hold_each_tile_as_one_value_of_an_array_type(tmp_path):
    with h5py.File(tmp_path / "bag.h5", "w") as file:
        file.create_dataset("features", len(TILES), np.dtype(("f4", TILES.shape[1:])))[...] = TILES
    assert np.array_equal(read_bag(tmp_path / "bag.h5").features, TILES)

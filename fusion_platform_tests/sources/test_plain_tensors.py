"""Plain `.pt` files are read without PyTorch, and must give what PyTorch gives."""

import os
import zipfile

import pytest
import torch
from numpy.testing import assert_array_equal

from fusion_platform.sources.plain_tensors import load_tensors

TILES = torch.arange(24.0).reshape(4, 6) / 7


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bag.pt"


@pytest.mark.parametrize(
    "tensor",
    [TILES, TILES.T, TILES[1:, ::2], TILES[0].expand(3, 6), TILES.half(), TILES.double(), TILES.long()],
)
def test_it_gives_what_pytorch_gives(tensor, path):
    torch.save({"features": tensor, "name": "a"}, path)
    assert_array_equal(load_tensors(path)["features"], torch.load(path)["features"].numpy(), strict=True)


class Command:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize("value", [TILES.bfloat16(), TILES.to_sparse(), TILES._neg_view(), TILES.numpy(), Command()])
def test_the_rest_is_left_to_pytorch(value, path):
    torch.save(value, path)
    assert load_tensors(path) is None


@pytest.mark.parametrize("kept", [0, 92])
def test_a_tensor_that_is_larger_than_its_data_is_not_read(kept, path):
    torch.save(TILES, path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content[:kept] if "/data/" in name else content)
    assert load_tensors(path) is None

"""int8 on a CPU without VNNI, and what may have been stored there."""

import platform
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import onnx
import pytest
import timm
import torch
from onnx import TensorProto, helper, numpy_helper

from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import read_json, write_json
from fusion_platform.modalities.tiles.slide_model import SlideModel
from fusion_platform.slides import saturation
from fusion_platform.slides.embedding import embed_slide
from fusion_platform.slides.encoder_preparation import prepare_encoder
from fusion_platform.slides.encoders import EncoderRequest, TileByTile
from fusion_platform.slides.feature_files import write_features
from fusion_platform.slides.recipe import Recipe
from fusion_platform.slides.runners import runners_for
from fusion_platform_tests.support.running import results_of
from fusion_platform_tests.support.slides import encode_checked, tissue, write_slide

OPTIONS = {"layers": (1, 1, 1, 1), "channels": (16, 16, 16, 16), "zero_init_last": False}
WITHOUT_VNNI = """
import sys, pathlib
import numpy as np
from fusion_platform.slides import encoders, onnx_runner

for name in ("guarded", "unguarded"):
    for folder in map(pathlib.Path, sys.argv[1:]):
        run = onnx_runner.OnnxRunner(encoders.Encoder.open(folder), "int8")
        np.save(f"{name}-{folder.name}.npy", run(np.load("tile.npy")))
    onnx_runner.sums_saturate = lambda: False
"""


@pytest.fixture
def encoder(home, tmp_path):
    torch.manual_seed(0)
    torch.save(timm.create_model("resnet18", **OPTIONS).state_dict(), tmp_path / "weights.pth")
    return prepare_encoder(EncoderRequest("resnet18", tmp_path / "weights.pth", options=OPTIONS), 64)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind") or platform.machine() != "x86_64", reason="needs Valgrind on x86")
def test_a_cpu_without_vnni_gives_the_same_features(encoder, tmp_path, monkeypatch):
    tile = np.maximum(tissue(64, 64), 200)
    np.save(tmp_path / "tile.npy", tile)
    shape = {"img_size": 64, "patch_size": 2, "depth": 2, "embed_dim": 32, "num_heads": 1}  # with int8 attention too
    torch.save(timm.create_model("test_vit", **shape).state_dict(), tmp_path / "vit.pth")
    vit = prepare_encoder(EncoderRequest("test_vit", tmp_path / "vit.pth", options=shape), 64)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    command = ["valgrind", "-q", "--tool=none", sys.executable, "-c", WITHOUT_VNNI, encoder.folder, vit.folder]
    subprocess.run(command, cwd=tmp_path, check=True)
    # A ViT also has layers in fp32, whose last bits depend on the CPU.
    for each, tolerance in ((encoder, 0), (vit, 0.02)):
        here = runners_for(each, "int8")[0].run(tile)
        guarded, unguarded = (np.load(tmp_path / f"{name}-{each.folder.name}.npy") for name in ("guarded", "unguarded"))
        np.testing.assert_allclose(guarded, here, rtol=0, atol=tolerance)
        assert not np.allclose(unguarded, here, rtol=0.01, atol=tolerance)


def probe_graph():
    """The source of `saturation.PROBE`: 64 channels whose weights are all 127, scaled to give the input back."""
    channels = saturation.PROBE_SHAPE[1]
    one, zero = np.float32(1), np.uint8(0)
    weights = np.full((16, channels, 1, 1), 127, np.int8), np.float32(1 / 127 / channels), np.int8(0)
    values = (one, zero, *weights, one, zero)
    constants = [numpy_helper.from_array(np.asarray(value), f"constant{n}") for n, value in enumerate(values)]
    node = helper.make_node("QLinearConv", ["bytes", *(constant.name for constant in constants)], ["means"])
    given = helper.make_tensor_value_info("bytes", TensorProto.UINT8, saturation.PROBE_SHAPE)
    result = helper.make_tensor_value_info("means", TensorProto.UINT8, None)
    graph = helper.make_graph([node], "probe", [given], [result], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


def test_the_probe_is_what_its_source_says_and_spares_a_cpu_with_vnni():
    assert onnx.load(saturation.PROBE) == onnx.load_from_string(probe_graph())
    if torch.cpu.get_capabilities().get("avx512_vnni"):
        assert not saturation.sums_saturate()


@pytest.mark.parametrize("count", [2, 5, 31, 300])
@pytest.mark.parametrize("smoothest_is_pale", [False, True])
def test_a_slide_cannot_pass_on_its_dark_tiles(count, smoothest_is_pale):
    """Overflow spares dark tiles. Here those are the smoothest and the roughest, which are checked first."""
    tiles = np.full((count, 1, 310, 3), 60, np.uint8)
    tiles[[row for row in range(count) if row % 4 == 1 or (row == 0 and smoothest_is_pale)]] = 200
    tiles[3::4] = 190
    tiles[4:10] = tiles[count // 2 + 1 :: 2] = 60
    for row, tile in enumerate(tiles):
        tile[0, :row, 1] += np.resize(np.uint8([0, 0, 9, 9]), row)
    quick = TileByTile("int8", lambda tile: np.array([1.0, 0.7 * (tile.mean() > 150)]))
    encoded = encode_checked(tiles, quick, TileByTile("fp32", lambda tile: np.array([1.0, 0.0])))
    assert not any(features[1] for features in encoded.features.values())


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "is_kept"), [("int8", False), ("fp32", True)])
def test_unmarked_int8_features_are_made_again_beside_the_old_ones(home, tmp_path, precision, is_kept):
    (tmp_path / "slides").mkdir()
    write_slide(tmp_path / "slides" / "a.svs", tissue(256, 256))
    (tmp_path / "labels.csv").write_text("sample_id,label\na,A\n")
    (tmp_path / "study.toml").write_text(
        'cancer_type = "lung"\nlabels.path = "labels.csv"\n[modalities.slide]\nkind = "slides"\npath = "slides"\n'
        'tile_size = 64\nprecision = "int8"\n[modalities.slide.encoder]\nname = "resnet18"\nweights = "weights.pth"'
    )
    torch.save(timm.create_model("resnet18").state_dict(), tmp_path / "weights.pth")
    run = results_of(tmp_path / "study.toml").run
    modality, files = run.modalities["slide"], run.files["slide"].files
    slide = run.features("slide").details.slides["a.svs"]
    # As the first release left it: with no mark, and the features under the record's own key.
    old_bag, facts = slide.bag.with_stem(slide.record.stem), read_json(slide.record)
    slide.bag.rename(old_bag)
    del facts[saturation.EXACT_SUMS]
    write_json(slide.record, facts | {"precision": precision})
    assert modality.unfinished(files) == ([] if is_kept else files)
    assert (modality.extract(files).details.bags["a.svs"] == old_bag) == is_kept
    assert old_bag.exists() and not modality.unfinished(files)


def test_a_model_refuses_a_file_of_unmarked_int8_features(encoder, tmp_path):
    recipe = Recipe(tile_size=64, precision="int8")
    made = embed_slide(write_slide(tmp_path / "a.svs", tissue(256, 256)), recipe, encoder)
    assert made.facts["precision"] == "int8"
    write_features(tmp_path, "a", made)
    model = SlideModel.of(SimpleNamespace(classes_=[0, 1]), recipe, encoder)
    np.testing.assert_array_equal(model.read_embeddings(tmp_path / "a.h5").features, made.features)
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        del file.attrs[saturation.EXACT_SUMS]
    with pytest.raises(FusionError, match="run `fusion embed` again"):
        model.read_embeddings(tmp_path / "a.h5")

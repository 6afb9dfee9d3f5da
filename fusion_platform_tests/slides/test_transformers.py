"""Vision transformers in int8, and several encoders on one slide."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch

from fusion_platform.modalities.tiles import slides
from fusion_platform.modalities.tiles.slide_model import SlideModel
from fusion_platform.slides import embedding, export_vit_torch, tiff_levels
from fusion_platform.slides.embedding import Job, embed_slide, embed_together
from fusion_platform.slides.encoder_preparation import prepare_encoder
from fusion_platform.slides.encoders import FACTS, WEIGHTS, Encoder, EncoderRequest
from fusion_platform.slides.feature_files import write_features
from fusion_platform.slides.network_torch import as_input, features_of, load_network
from fusion_platform.slides.precision import cosines
from fusion_platform.slides.recipe import Recipe
from fusion_platform.slides.runners import runners_for
from fusion_platform.slides.tiling import read_tiles
from fusion_platform.store.bags import StoredBag
from fusion_platform_tests.support.running import results_of
from fusion_platform_tests.support.slides import GLASS, tissue, write_slide

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]
STUDY = """
cancer_type = "lung"
labels.path = "labels.csv"
[modalities.vit]
kind = "slides"
path = "slides"
tile_size = 64
encoder = { name = "test_vit", weights = "vit.pth", options = { img_size = 64, depth = 2 } }
"""


def small_vit(tmp_path, input_size=None, **options):
    torch.manual_seed(0)
    options = {"img_size": 64, "depth": 2, **options}
    network = timm.create_model("test_vit", **options)
    for block in network.blocks:
        block.attn.qkv.weight.data *= 8  # or attention would be a plain mean
    torch.save(network.state_dict(), tmp_path / "vit.pth")
    return prepare_encoder(EncoderRequest("test_vit", tmp_path / "vit.pth", input_size, options=options), 128)


@torch.no_grad()
def by_pytorch(encoder, tiles):
    return features_of(load_network(encoder), as_input(np.stack(tiles), encoder)).numpy()


def test_a_trained_vit_in_unchecked_int8_agrees_with_fp32_on_real_tissue(reference):
    """DINOv2 has the outliers that defeat plain int8."""
    encoder = prepare_encoder(EncoderRequest("vit_small_patch14_dinov2.lvd142m", input_size=224), 512)
    corners = np.array([[700, 900], [1100, 2000], [500, 1400], [0, 0]])
    tiles = list(read_tiles(reference / "histology" / "slides" / "cmu-1-small-region.svs", Recipe(), corners))
    quick, _ = runners_for(encoder, "int8")
    found = np.stack([quick.run(encoder.resize(tile)) for tile in tiles])
    assert quick.precision == "int8" and cosines(found, by_pytorch(encoder, tiles)).min() > 0.997


@pytest.mark.parametrize(
    ("options", "has_graphs"),
    [
        ({"patch_size": 2}, True),  # so many tokens that attention is in int8 too
        ({"global_pool": "avg", "class_token": False, "qkv_bias": False}, True),
        ({"pre_norm": True, "input_size": 96}, True),
        ({"qk_norm": True}, False),
        ({"act_layer": "relu"}, False),
    ],
)
def test_a_vit_gets_graphs_only_if_they_are_the_whole_network(tmp_path, options, has_graphs):
    encoder, tile = small_vit(tmp_path, **options), tissue(128, 128)
    assert encoder.graph("int8").exists() == encoder.graph("fp32").exists() == has_graphs
    [expected] = by_pytorch(encoder, [tile])
    quick, exact = (runner.run(encoder.resize(tile)) for runner in runners_for(encoder, "int8"))
    np.testing.assert_allclose(exact, expected, atol=1e-4)
    assert cosines(quick, expected) > 0.999


def test_channels_that_calibration_leaves_dead_do_not_swamp_the_rest_when_they_fire():
    inputs = export_vit_torch._Inputs(torch.zeros(96), torch.cat([torch.ones(32), torch.full([64], 1e-9)]))
    divisor = export_vit_torch._Evened.of(torch.ones(8, 96), torch.zeros(8), inputs).divisor
    assert divisor.max() < 3 * divisor.min()


def test_an_encoder_that_rounds_too_coarsely_is_found_when_it_is_prepared(tmp_path, monkeypatch, capsys):
    stored = export_vit_torch.Int8Graph._stored
    monkeypatch.setattr(export_vit_torch.Int8Graph, "_stored", lambda graph, weight: stored(graph, weight.sign()))
    encoder = small_vit(tmp_path)
    assert "test_vit will run in fp32 on a CPU" in capsys.readouterr().err
    assert [runner.precision for runner in runners_for(encoder, "auto")] == ["fp32", "fp32"]
    assert small_vit(tmp_path) == encoder and not capsys.readouterr().err


def test_a_prepared_vit_runs_without_pytorch_wherever_its_folder_is_moved(tmp_path):
    moved = shutil.copytree(small_vit(tmp_path).folder, tmp_path / "in a model")
    script = f"""
import pathlib, sys
from fusion_platform.slides import embedding, encoders, recipe
encoder = encoders.Encoder.open(pathlib.Path({str(moved)!r}))
made = embedding.embed_slide(pathlib.Path(sys.argv[1]), recipe.Recipe(128, precision="int8"), encoder)
assert made.facts["precision"] == "int8" and "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script, write_slide(tmp_path / "a.svs", tissue(256, 256))], check=True)


def test_a_vit_of_the_first_release_runs_as_it_did_and_its_model_takes_todays_features(tmp_path):
    today, folder = small_vit(tmp_path), tmp_path / "released"
    folder.mkdir()
    shutil.copy(today.folder / WEIGHTS, folder)
    then = ("name", "digest", "dimensions", "input_size", "mean", "std", "architecture", "options")
    (folder / FACTS).write_text(json.dumps({key: getattr(today, key) for key in then}))
    released, recipe = Encoder.open(folder), Recipe(128, precision="int8")
    path = write_slide(tmp_path / "a.svs", tissue(256, 256))
    old, new = embed_slide(path, recipe, released), embed_slide(path, recipe, today)
    assert (old.facts["precision"], new.facts["precision"]) == ("fp32", "int8")
    assert released.key("int8") == released.digest == today.key("fp32") != today.key("int8")
    write_features(tmp_path, "a", new)
    model = SlideModel.of(SimpleNamespace(classes_=[0, 1]), recipe, released)
    assert cosines(model.read_embeddings(tmp_path / "a.h5").features, old.features).min() > 0.995


@pytest.fixture
def decoded(monkeypatch):
    """How often each of the files' own tiles is decoded."""
    counts, stream = Counter(), tiff_levels.TiffTiles._decode

    def counting(tiles, *place):
        counts[place] += 1
        return stream(tiles, *place)

    monkeypatch.setattr(tiff_levels.TiffTiles, "_decode", counting)
    return counts


def test_encoders_share_one_decoding_and_give_what_they_give_alone(tmp_path, monkeypatch, decoded):
    monkeypatch.setattr(tiff_levels, "CACHE_BYTES", 12 * 3 * 240 * 240)  # half of the slide
    monkeypatch.setattr(embedding, "STRETCH_PIXELS", 20 * 128 * 128)
    pixels = tissue(2880, 480)
    pixels[:128, 32:128] = GLASS
    path, vit = write_slide(tmp_path / "a.svs", pixels), small_vit(tmp_path)
    exact = Recipe(128, precision="fp32")
    jobs = [Job(exact, vit), Job(exact, replace(vit, crop=0.8)), Job(replace(exact, tile_size=112), vit)]
    alone = [embed_slide(path, job.recipe, job.encoder) for job in jobs]
    decoded.clear()
    for own, shared in zip(alone, embed_together(path, jobs), strict=True):
        np.testing.assert_array_equal(shared.features, own.features)
        np.testing.assert_array_equal(shared.coords, own.coords)
        assert shared.facts == own.facts
    # The first is also decoded when the file is opened, and may have left the cache by its turn.
    assert [decoded[0, 1, row, column] for row in range(12) for column in range(2)][1:] == [1] * 23


@pytest.fixture
def run_of(tmp_path, monkeypatch):
    """From further lines of a study with a ViT to its run, whose slides are encoded in this process."""
    small_vit(tmp_path)
    (tmp_path / "slides").mkdir()
    write_slide(tmp_path / "slides" / "a.svs", tissue(256, 256))
    write_slide(tmp_path / "slides" / "b.svs", tissue(100, 100))  # too small for tiles of 128 px
    (tmp_path / "labels.csv").write_text("sample_id,label\na,A\nb,B\n")
    monkeypatch.setattr(slides, "guarded", lambda work, sizes, *_, **__: {item: work(item) for item in sizes})

    def with_lines(lines):
        (tmp_path / "study.toml").write_text(STUDY + lines)
        return results_of(tmp_path / "study.toml").run

    return with_lines


def test_features_stored_in_an_older_rounding_still_serve_their_model(run_of):
    before, after = run_of('quality = "background"'), run_of("")
    then = before.modalities["vit"]
    then.encoder = replace(then.encoder, rounding="")
    model = SlideModel.of(SimpleNamespace(classes_=[0, 1]), then.recipe, then.encoder)
    stored, samples = before.features("vit").details.bags["a.svs"], SimpleNamespace(items=[["a.svs"]])
    [given] = after.modalities["vit"].values_for(model, after.features("vit"), after.files["vit"].files, samples)
    assert given == StoredBag([stored])
    assert run_of('quality = "background"').features("vit").details.bags["a.svs"] != stored


def test_a_study_opens_each_slide_once_for_all_its_encoders(run_of, monkeypatch):
    opened, open_slide = Counter(), embedding.open_slide
    monkeypatch.setattr(
        embedding, "open_slide", lambda path, fast: opened.update([path.name]) or open_slide(path, fast)
    )
    run = run_of('[modalities.colour]\nkind = "slides"\npath = "slides"\ntile_size = 128\nencoder = "handcrafted"')
    colour, vit = run.features("colour"), run.features("vit")
    assert opened["a.svs"] == 1
    assert (list(colour.details.slides), list(vit.details.slides)) == (["a.svs"], ["a.svs", "b.svs"])
    assert "smaller than one tile" in colour.left_out[0].reason
    assert vit.details.slides["a.svs"].facts["precision"] == "int8"


def test_own_weights_on_tiles_of_the_default_size_get_a_warning(run_of, tmp_path, capsys):
    run_of("").features("vit")
    assert "shrunk" not in capsys.readouterr().err
    write_slide(tmp_path / "slides" / "a.svs", tissue(512, 512))
    (tmp_path / "study.toml").write_text(STUDY.replace("tile_size = 64", ""))
    results_of(tmp_path / "study.toml").run.features("vit")
    assert "shrunk to the encoder's 64, so it sees 4.00 um/px" in capsys.readouterr().err

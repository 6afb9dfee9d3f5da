import os

import numpy as np
import openslide
import pytest
import safetensors.torch
import timm
import torch
from torchvision.transforms.v2 import functional as transforms

from fusion_platform.core.errors import FusionError, SourceDown
from fusion_platform.slides.embedding import embed_slide
from fusion_platform.slides.encoder_preparation import prepare_encoder
from fusion_platform.slides.encoders import EncoderRequest, TileByTile
from fusion_platform.slides.precision import cosines
from fusion_platform.slides.recipe import Recipe
from fusion_platform.slides.runners_torch import batched_runners
from fusion_platform_tests.support.slides import GLASS, encode_checked, resnet, tissue, write_slide  # noqa: F401

pytestmark = pytest.mark.usefixtures("home")
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


@torch.no_grad()
def plainly(network, path, made, size, mean, std):
    extent = made.facts["tile_extent"]
    with openslide.OpenSlide(path) as slide:
        tiles = [slide.read_region(corner, 0, (extent, extent)).convert("RGB") for corner in made.coords.tolist()]
    tiles = [tile.reduce(extent // made.facts["tile_size"]).resize((size, size)) for tile in tiles]
    batch = torch.stack([transforms.pil_to_tensor(tile) for tile in tiles]) / 255
    return network.eval()(transforms.normalize(batch, mean, std))


def saved(tmp_path, name, **options):
    """A network with random weights, and the file that holds them."""
    torch.manual_seed(0)
    network = timm.create_model(name, **options)
    torch.save(network.state_dict(), tmp_path / "weights.pth")
    network.reset_classifier(0)
    return network, tmp_path / "weights.pth"


@pytest.mark.parametrize(("name", "mpp"), [("cmu-1-small-region.svs", None), ("CropBreastSlide.tiff", 0.25)])
def test_real_slides_agree_with_pytorch_on_openslides_pixels(reference, resnet, name, mpp):  # noqa: F811
    path = reference / "histology" / "slides" / name
    made = embed_slide(path, Recipe(precision="int8"), resnet, mpp)
    network = timm.create_model("resnet18.tv_in1k", num_classes=0)
    safetensors.torch.load_model(network, resnet.folder / "weights.safetensors")
    expected = plainly(network, path, made, 512, **IMAGENET).numpy()
    assert cosines(made.features, expected).min() >= 0.995
    np.testing.assert_allclose(np.linalg.norm(made.features, axis=1), np.linalg.norm(expected, axis=1), rtol=0.03)
    if mpp is None:
        exact = embed_slide(path, Recipe(precision="fp32"), resnet)
        np.testing.assert_allclose(exact.features, expected, atol=1e-3)
        np.testing.assert_array_equal(
            embed_slide(path, Recipe(precision="int8"), resnet, threads=3).features, made.features
        )


def test_a_bottleneck_resnet_is_exported_at_an_odd_size(tmp_path):
    options = {"layers": (1, 1, 1, 1), "channels": (16, 16, 16, 16), "zero_init_last": False}
    network, weights = saved(tmp_path, "resnet50", **options)
    encoder = prepare_encoder(EncoderRequest("resnet50", weights, input_size=97, options=options), 256)
    assert encoder.graph("int8").exists()
    path = write_slide(tmp_path / "a.svs", tissue(256, 512))
    for precision, least in (("fp32", 0.99999), ("int8", 0.995)):
        made = embed_slide(path, Recipe(tile_size=256, precision=precision), encoder)
        assert cosines(made.features, plainly(network, path, made, 97, **IMAGENET).numpy()).min() > least


def test_wide_layers_are_exact_whether_or_not_their_side_suits_winograd(tmp_path):
    options = {"layers": (1, 1, 1, 1), "channels": (8, 8, 256, 256), "zero_init_last": False}
    network, weights = saved(tmp_path, "resnet18", **options)
    # The last two stages have sides of 15 and 8.
    encoder = prepare_encoder(EncoderRequest("resnet18", weights, options=options), 230)
    path = write_slide(tmp_path / "a.svs", tissue(230, 230))
    made = embed_slide(path, Recipe(tile_size=230, precision="fp32"), encoder)
    np.testing.assert_allclose(made.features, plainly(network, path, made, 230, **IMAGENET), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_a_vit_from_a_local_file_gets_its_own_size_and_normalisation(tmp_path, precision):
    network, weights = saved(tmp_path, "vit_tiny_patch16_224", depth=2)
    encoder = prepare_encoder(EncoderRequest("vit_tiny_patch16_224", weights, options={"depth": 2}), 512)
    weights.unlink()
    path = write_slide(tmp_path / "a.svs", tissue(512, 1024))
    made = embed_slide(path, Recipe(precision=precision), encoder)
    expected = plainly(network, path, made, 224, (0.5,) * 3, (0.5,) * 3).numpy()
    np.testing.assert_allclose(made.features, expected, atol=1e-3 if precision == "fp32" else 0.1)


def test_a_network_like_virchow_gets_silu_and_gives_its_class_token_and_mean_patch(tmp_path):
    options = {"depth": 1, "global_pool": "", "mlp_layer": "SwiGLUPacked"}
    layers = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
    network, weights = saved(tmp_path, "vit_tiny_patch16_224", **options | layers)
    encoder = prepare_encoder(EncoderRequest("vit_tiny_patch16_224", weights, options=options, **IMAGENET), 224)
    path = write_slide(tmp_path / "a.svs", tissue(224, 224))
    made = embed_slide(path, Recipe(tile_size=224, precision="fp32"), encoder)
    tokens = plainly(network, path, made, 224, **IMAGENET)
    np.testing.assert_allclose(made.features, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1), atol=1e-3)


def test_the_batched_path_of_a_gpu_gives_the_same_features_on_a_cpu(tmp_path):
    _, weights = saved(tmp_path, "test_resnet")
    encoder = prepare_encoder(EncoderRequest("test_resnet", weights, input_size=64), 128)
    pixels = tissue(256, 1024)
    pixels[:128, 160:256] = GLASS  # so near to background that only its own pixels tell
    path, recipe = write_slide(tmp_path / "a.svs", pixels), Recipe(tile_size=128, precision="fp32")
    expected = embed_slide(path, recipe, encoder)
    for reduced, precision, tolerance in ((False, "fp32", 1e-4), (True, "fp16", 2e-2)):
        made = embed_slide(path, recipe, encoder, threads=2, runners=batched_runners(encoder, "cpu", reduced))
        assert made.facts["precision"] == precision
        np.testing.assert_array_equal(made.coords, expected.coords)
        np.testing.assert_allclose(made.features, expected.features, atol=tolerance * abs(expected.features).max())


def test_an_encoder_that_cannot_be_made_says_why(tmp_path):
    class Program:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    _, weights = saved(tmp_path, "test_vit")
    torch.save({"weight": Program()}, tmp_path / "program.pth")
    for request, message in [
        (EncoderRequest("resnet81"), "Unknown encoder 'resnet81'"),
        (EncoderRequest("test_resnet", weights), "does not fit test_resnet: it lacks"),
        (EncoderRequest("test_vit", weights, input_size=97), "cannot take 97 px"),
        (EncoderRequest("test_vit", weights, options={"dept": 1}), "could not be made.*dept"),
        (EncoderRequest("test_vit", tmp_path / "program.pth"), "does not hold weights"),
    ]:
        with pytest.raises(FusionError, match=message):
            prepare_encoder(request, 512)
    assert not (tmp_path / "ran").exists()


def test_an_encoder_is_made_again_when_its_weights_change_or_its_files_are_cut(tmp_path):
    network, weights = saved(tmp_path, "test_vit")
    first = prepare_encoder(EncoderRequest("test_vit", weights), 512)
    (first.folder / "weights.safetensors").write_bytes(b"cut")
    assert prepare_encoder(EncoderRequest("test_vit", weights), 512) == first
    assert safetensors.torch.load_file(first.folder / "weights.safetensors")
    torch.save({name: 2 * value for name, value in network.state_dict().items()}, weights)
    assert prepare_encoder(EncoderRequest("test_vit", weights), 512).digest != first.digest


@pytest.mark.parametrize(
    ("wrong", "value", "precision", "fp32_tiles"),
    [
        (range(0), 0, "int8", 0),
        (range(20), 0, "int8", 20),
        (range(150, 300), 0, "fp32", 300),
        (range(300), 0, "fp32", 300),
        ([77], np.inf, "int8", 1),
    ],
)
def test_fp32_is_used_wherever_the_check_fails(wrong, value, precision, fp32_tiles):
    """A higher row has a rougher tile, whose number is in its first pixel."""
    tiles = np.zeros((300, 1, 310, 3), np.uint8)
    for row, tile in enumerate(tiles):
        tile[0, 0, ::2] = divmod(row, 256)
        tile[0, :row, 1] = np.resize([0, 0, 99, 99], row)

    def exact(tile):
        return np.array([1.0, 1.0, tile[0, 0, 0] + tile[0, 0, 2] / 256])

    def rounded(tile):
        return exact(tile) * [1, value if round(exact(tile)[2] * 256) in wrong else 1, 1]

    encoded = encode_checked(tiles, TileByTile("int8", rounded), TileByTile("fp32", exact))
    assert (encoded.precision, encoded.fp32_tiles) == (precision, fp32_tiles)
    np.testing.assert_array_equal(list(encoded.features.values()), list(map(exact, tiles)))


def test_a_hub_out_of_reach_is_an_outage_and_no_fault_of_the_study(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(SourceDown, match="hub cannot be reached"):
        prepare_encoder(EncoderRequest("resnet34.tv_in1k"), 512)

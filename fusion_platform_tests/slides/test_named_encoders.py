"""Each pathology encoder against its publisher's way of building and feeding it, on random weights."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import h5py
import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torchvision import transforms
from transformers import Dinov2Config, Dinov2Model, ViTConfig, ViTForImageClassification, ViTModel

from fusion_platform.core.errors import FusionError, SourceDown
from fusion_platform.slides import named_encoders
from fusion_platform.slides.encoder_preparation import prepare_encoder
from fusion_platform.slides.encoders import EncoderRequest
from fusion_platform.slides.named_encoders import named_encoder
from fusion_platform.slides.network_torch import as_input, create_network, features_of, load_network
from fusion_platform.slides.runners import runners_for
from fusion_platform.study.kinds.tiles import SlidesSpec
from fusion_platform_tests.support.running import invoke
from fusion_platform_tests.support.slides import tissue, write_slide

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BIOPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
RESIZED = [transforms.Resize(224)]
BICUBIC = transforms.InterpolationMode.BICUBIC
COMMON = {"img_size": 224, "init_values": 1e-5, "num_classes": 0}
SWIGLU = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU, "dynamic_img_size": True}
UNI2 = {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 2.66667 * 2, "no_embed_class": True}
VIRCHOW = {"mlp_ratio": 5.3375, "global_pool": "", **SWIGLU}
GIGAPATH = {"patch_size": 16, "embed_dim": 1536, "depth": 40, "num_heads": 24, "mlp_ratio": 5.33334}

# Each: timm's architecture and arguments, the tile's side, its transforms and colours, and the features' length.
PUBLISHED = {
    "uni": ("vit_large_patch16_224", {"dynamic_img_size": True}, 256, RESIZED, IMAGENET, 1024),
    "UNI2-h": ("vit_giant_patch14_224", {**UNI2, **SWIGLU, "reg_tokens": 8}, 256, RESIZED, IMAGENET, 1536),
    "Virchow": ("vit_huge_patch14_224", VIRCHOW, 224, [], IMAGENET, 2560),
    "Virchow2": ("vit_huge_patch14_224", {**VIRCHOW, "reg_tokens": 4}, 224, [], IMAGENET, 2560),
    "H-optimus": ("vit_giant_patch14_reg4_dinov2", {"global_pool": "token"}, 224, [], BIOPTIMUS, 1536),
    "H-optimus-1": ("vit_giant_patch14_reg4_dinov2", {"global_pool": "token"}, 224, [], BIOPTIMUS, 1536),
    "Prov-GigaPath": (
        "vit_giant_patch14_dinov2",
        GIGAPATH,
        256,
        [transforms.Resize(256, BICUBIC), transforms.CenterCrop(224)],
        IMAGENET,
        1536,
    ),
}
SMALL = {"depth": 2, "embed_dim": 48, "num_heads": 2}
SMALL_CONFIG = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}


@torch.no_grad()
def scrambled(network):
    """With weights under which every part shows in the features. As initialised, LayerScale hides the blocks."""
    torch.manual_seed(0)
    for name, weight in network.named_parameters():
        is_gain = weight.ndim == 1 and not name.endswith("bias")
        weight.copy_(
            is_gain
            + torch.randn_like(weight) * (weight[0].numel() ** -0.5 if "weight" in name and not is_gain else 0.2)
        )
    return network.eval()


def fed(tile, steps, colours):
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(*colours)])(Image.fromarray(tile))[
        None
    ]


def assert_gives(encoder, tile, expected):
    """In fp32 and int8 as a CPU runs it, and reloaded in PyTorch as a GPU does."""
    quick, exact = (runner.run(encoder.resize(tile)) for runner in runners_for(encoder, "int8"))
    np.testing.assert_allclose(exact, expected, atol=1e-4)
    assert encoder.graph("int8").exists() and 0 < np.linalg.norm(quick - exact) < 0.05 * np.linalg.norm(exact)
    np.testing.assert_allclose(
        features_of(load_network(encoder), as_input(tile[None], encoder))[0], expected, atol=1e-4
    )


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_timm_encoder_has_its_publishers_shape_at_full_size(name):
    architecture, arguments, *_, length = PUBLISHED[name]
    with torch.device("meta"):
        theirs = timm.create_model(architecture, **COMMON, **arguments)
        ours = create_network(named_encoder(name).architecture, named_encoder(name).options)
    shapes = [{key: value.shape for key, value in network.state_dict().items()} for network in (ours, theirs)]
    assert shapes[0] == shapes[1]
    assert ours.blocks[0].attn.num_heads == theirs.blocks[0].attn.num_heads
    assert ours.num_features * (1 if ours.global_pool else 2) == length


@pytest.mark.parametrize("name", PUBLISHED)
@torch.no_grad()
def test_a_timm_encoder_gives_its_publishers_features(tmp_path, name):
    architecture, arguments, side, steps, colours, _ = PUBLISHED[name]
    theirs = scrambled(timm.create_model(architecture, **COMMON, **arguments | SMALL))
    torch.save(theirs.state_dict(), tmp_path / "pytorch_model.bin")
    spec = SlidesSpec(kind="slides", path=tmp_path, encoder=name)
    assert (spec.tile_size, spec.mpp) == (side, 0.5)
    output = theirs(fed(tile := tissue(side, side), steps, colours))[0]
    if name.startswith("Virchow"):
        output = torch.cat([output[0], output[5 if name == "Virchow2" else 1 :].mean(0)])
    assert_gives(
        prepare_encoder(EncoderRequest(name, tmp_path / "pytorch_model.bin", options=SMALL), side), tile, output
    )


@pytest.mark.parametrize("name", ["phikon", "Phikon-v2", "midnight", "a-lab/classifier"])
@torch.no_grad()
def test_the_transformers_format_gives_what_transformers_does(tmp_path, name):
    colours, config = IMAGENET, ViTConfig(**SMALL_CONFIG, intermediate_size=100)
    if name == "phikon":
        whole = theirs = ViTModel(config)
    elif name == "Phikon-v2":
        whole = theirs = Dinov2Model(Dinov2Config(**SMALL_CONFIG, patch_size=16, image_size=224))
    elif name == "midnight":
        whole = theirs = Dinov2Model(Dinov2Config(**SMALL_CONFIG, patch_size=14, image_size=518, use_swiglu_ffn=True))
        colours = (0.5,) * 3, (0.5,) * 3
    else:
        whole, colours = ViTForImageClassification(config), BIOPTIMUS
        theirs, preprocessing = whole.vit, {"size": 224, "image_mean": colours[0], "image_std": colours[1]}
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    scrambled(whole).save_pretrained(tmp_path)
    tokens = theirs(fed(tile := tissue(224, 224), [], colours)).last_hidden_state[0]
    expected = torch.cat([tokens[0], tokens[1:].mean(0)]) if name == "midnight" else tokens[0]
    assert_gives(prepare_encoder(EncoderRequest(name, tmp_path / "model.safetensors"), 224), tile, expected)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A model hub on loopback. Each path in the dictionary is a file's bytes; any other gets its `refusal`."""
    served = {"refusal": (404, "EntryNotFound")}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = served.get(self.path.replace("/resolve/main", ""))
            self.send_response(served["refusal"][0] if content is None else 200)
            headers = {
                "ETag": f'"{abs(hash(content))}"',
                "X-Repo-Commit": "a" * 40,
                "Content-Length": len(content or b""),
            }
            for key, value in (headers if content else {"X-Error-Code": served["refusal"][1]}).items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(content if content and self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        server.shutdown()


@pytest.mark.parametrize("refusal", [(401, "GatedRepo"), (403, "GatedRepo"), (403, "")])
@pytest.mark.parametrize(("name", "page"), [("uni", "MahmoodLab/UNI"), ("hf-hub:a-lab/other", "a-lab/other")])
def test_a_gated_model_names_its_licence_page_and_the_token(hub, refusal, name, page):
    hub["refusal"] = refusal
    with pytest.raises(FusionError, match=f"licence at https://huggingface.co/{page}, and set HF_TOKEN") as caught:
        prepare_encoder(EncoderRequest(name), 256)
    assert not isinstance(caught.value, SourceDown)


def test_its_name_is_all_that_uni_needs(hub, tmp_path, monkeypatch):
    uni = named_encoder("uni")
    monkeypatch.setattr(named_encoders, "NAMED_ENCODERS", [replace(uni, options=uni.options | SMALL)])
    torch.save(timm.create_model(uni.architecture, **COMMON, **SMALL).state_dict(), tmp_path / "weights")
    hub["/MahmoodLab/UNI/pytorch_model.bin"] = (tmp_path / "weights").read_bytes()
    slide = write_slide(tmp_path / "a.svs", tissue(512, 1024), mpp=0.25)
    invoke("embed", slide, "--out", tmp_path, "--encoder", "hf-hub:MahmoodLab/UNI")
    with h5py.File(tmp_path / "a.h5") as file:
        facts = [file.attrs[key] for key in ("encoder", "tiles", "tile_size", "tile_mpp", "precision")]
    assert facts == ["uni", 2, 256, 0.5, "int8"]
    other = invoke("embed", slide, "--out", tmp_path, "--encoder", "uni", "--tile-mpp", "0.25")
    assert "uni is meant for tiles of 256 px at 0.5" in other


def test_a_repository_of_another_size_than_its_architecture_reloads(hub, tmp_path):
    """As H-optimus is published: 224 px, in an architecture of 518."""
    architecture = "vit_giant_patch14_reg4_dinov2"
    torch.save(timm.create_model(architecture, **COMMON, **SMALL).state_dict(), tmp_path / "weights")
    feeding = {"input_size": [3, 224, 224], "fixed_input_size": True, "mean": BIOPTIMUS[0], "std": BIOPTIMUS[1]}
    config = {"architecture": architecture, "num_classes": 0, "model_args": SMALL, "pretrained_cfg": feeding}
    hub["/a-lab/optimus/config.json"] = json.dumps(config).encode()
    hub["/a-lab/optimus/pytorch_model.bin"] = (tmp_path / "weights").read_bytes()
    encoder = prepare_encoder(EncoderRequest("a-lab/optimus"), 224)
    assert load_network(encoder)(torch.zeros(1, 3, 224, 224)).shape == (1, 48)


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(FusionError, match="Did you mean virchow2"):
        prepare_encoder(EncoderRequest("virchov2"), 224)


def test_an_encoder_that_is_spelt_out_gets_its_own_tile_size(tmp_path):
    def tile_size(encoder, **settings):
        return SlidesSpec(kind="slides", path=tmp_path, encoder=encoder, **settings).tile_size

    (tmp_path / "weights.bin").touch()
    imagenet = {"name": "vit_large_patch16_224", "weights": tmp_path / "weights.bin"}
    uni = imagenet | {"options": {"init_values": 1e-5}}
    assert [tile_size(uni), tile_size(uni | {"name": "vit_huge_patch14_224"})] == [256, 224]
    assert [tile_size(uni, tile_size=512), tile_size(imagenet), tile_size(uni | {"name": "resnet50"})] == [512] * 3

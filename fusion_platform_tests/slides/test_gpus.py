"""What cards do wrong, faked on the CPU. None of this has been run on a GPU."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch

from fusion_platform.core.errors import FusionError
from fusion_platform.execution import local
from fusion_platform.learners.bags import resnet_torch
from fusion_platform.modalities.tiles import fine_tuned
from fusion_platform.slides import devices, devices_torch, runners, runners_torch
from fusion_platform.slides.embedding import embed_slide
from fusion_platform.slides.encoder_preparation import prepare_encoder
from fusion_platform.slides.encoders import EncoderRequest
from fusion_platform.slides.network_torch import features_of, load_network
from fusion_platform.slides.recipe import Recipe
from fusion_platform.study.kinds.tiles import SlidesSpec
from fusion_platform_tests.support.slides import tissue, write_slide

pytestmark = pytest.mark.slow

OUT_OF_MEMORY = "CUDA out of memory. Tried to allocate 2.00 GiB"
RECIPE = Recipe(tile_size=64)


@pytest.fixture
def encoder(home, tmp_path):
    torch.manual_seed(0)
    options = {"layers": (1, 1, 1, 1), "channels": (16, 16, 16, 16)}
    torch.save(timm.create_model("resnet18", **options).state_dict(), tmp_path / "weights.pth")
    return prepare_encoder(EncoderRequest("resnet18", tmp_path / "weights.pth", options=options), 64)


@pytest.fixture
def slide(tmp_path):
    return write_slide(tmp_path / "a.svs", tissue(128, 256))


@pytest.fixture
def card(monkeypatch):
    """PyTorch lists a card. The list has each device that is then opened."""
    opened = []
    for module in (runners, devices_torch, fine_tuned):
        monkeypatch.setattr(module, "has_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices_torch, "_try_out", opened.append)
    devices_torch.working_device.cache_clear()
    yield opened
    devices_torch.working_device.cache_clear()


def failing(message):
    def fail(*arguments):
        raise RuntimeError(message)

    return fail


def with_room_for(tiles, function, sizes):
    def limited(*arguments):
        sizes.append(len(arguments[-1]))
        return function(*arguments) if sizes[-1] <= tiles else failing(OUT_OF_MEMORY)()

    return limited


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("CUDA error: no kernel image is available for execution on the device\nMore", "was not built for the card"),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "exclusive mode"),
    ],
)
def test_a_card_that_cannot_work_gets_one_message_and_the_cpu(encoder, slide, card, monkeypatch, capsys, error, advice):
    monkeypatch.setattr(devices_torch, "_try_out", failing(error))
    assert embed_slide(slide, RECIPE, encoder).facts["precision"] == "int8"
    assert resnet_torch.SplitResNet(encoder, False).device.type == "cpu"
    assert capsys.readouterr().err.count(advice) == 1


def test_the_trial_of_a_card_is_sound_code():
    devices_torch._try_out("cpu")
    with pytest.raises(RuntimeError):  # this device cannot give its results back
        devices_torch._try_out("meta")


def test_a_network_too_large_for_the_card_runs_on_the_cpu(encoder, slide, card, monkeypatch, capsys):
    monkeypatch.setattr(runners_torch, "batched_runners", failing(OUT_OF_MEMORY))
    assert embed_slide(slide, RECIPE, encoder).facts["precision"] == "int8"
    assert card == ["cuda"] and "memory is too little" in capsys.readouterr().err


def test_int8_never_opens_a_card(encoder, slide, card, tmp_path):
    embed_slide(slide, Recipe(tile_size=64, precision="int8"), encoder)
    spec = SlidesSpec(kind="slides", path=tmp_path, precision="int8", learner="finetune")
    modality = fine_tuned.FineTunedSlides("slide", spec, None, 0)
    modality.encoder = encoder
    assert modality.network().device.type == "cpu" and not modality.on_gpu and not card


def test_a_batch_is_halved_until_it_fits(encoder, slide, monkeypatch):
    expected, sizes = embed_slide(slide, Recipe(tile_size=64, precision="fp32"), encoder), []
    runner = runners_torch.Batched(load_network(encoder), encoder, "cpu", torch.float32, 8)
    monkeypatch.setattr(runners_torch, "features_of", with_room_for(3, features_of, sizes))
    for _ in range(2):
        made = embed_slide(slide, RECIPE, encoder, runners=(runner, runner))
        np.testing.assert_allclose(made.features, expected.features, atol=1e-4)
    assert sizes == [8, 4] + [2] * 8
    monkeypatch.setattr(runners_torch, "features_of", failing(OUT_OF_MEMORY))
    with pytest.raises(FusionError, match="even for one tile"):
        embed_slide(slide, RECIPE, encoder, runners=(runner, runner))


def test_a_large_network_is_on_the_card_only_in_fp16(encoder, slide, monkeypatch):
    """PyTorch's `meta` device stands in for the card, to show where the weights are."""
    monkeypatch.setattr(runners_torch, "LARGE_NETWORK", 1000)
    _, exact = runners_torch.batched_runners(encoder, "cpu", reduced=True)
    expected = embed_slide(slide, Recipe(tile_size=64, precision="fp32"), encoder)
    made = embed_slide(slide, RECIPE, encoder, runners=(exact, exact))
    np.testing.assert_allclose(made.features, expected.features, atol=1e-4)

    def run(runner, tiles):
        assert runner.network(torch.zeros(1, 3, 64, 64, dtype=runner.dtype, device="meta")).is_meta
        return np.ones((len(tiles), 2))

    monkeypatch.setattr(runners_torch.Batched, "run", run)
    half, exact = runners_torch.batched_runners(encoder, "meta", reduced=True)
    assert {(weight.device.type, weight.dtype) for weight in half.network.parameters()} == {("meta", torch.float16)}
    assert {weight.device.type for weight in exact.network.state_dict().values()} == {"cpu"}


def test_fp16_that_overflows_is_found_before_any_slide(encoder, monkeypatch):
    monkeypatch.setattr(runners_torch, "features_of", lambda network, batch: features_of(network, batch) * 1e4 * 1e4)
    assert [runner.precision for runner in runners_torch.batched_runners(encoder, "cpu", True)] == ["fp32", "fp32"]


def test_threads_vote_through_one_queue_in_batches_that_fit(encoder, monkeypatch):
    monkeypatch.setattr(resnet_torch, "working_device", lambda: "meta")
    monkeypatch.setitem(resnet_torch.TILES_AT_ONCE, "meta", 4)
    network, plain = resnet_torch.SplitResNet(encoder, True), resnet_torch.SplitResNet(encoder, True, on_cpu=True)
    tails, threads, sizes = [plain.new_tail(classes).eval() for classes in (2, 3)], set(), []
    limited = with_room_for(2, plain._votes, sizes)
    monkeypatch.setattr(network, "_votes", lambda *given: threads.add(threading.get_ident()) or limited(*given))
    stretches = tissue(64 * 4, 64 * 4).reshape(4, 4, 64, 64, 3)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda tiles: network.vote(tiles, tails), stretches))
    assert len(threads) == 1 and sizes == [4] + [2] * 8
    for tiles, votes in zip(stretches, found, strict=True):
        for ours, expected in zip(votes, plain.classify(plain.activations(tiles), tails), strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_a_card_in_exclusive_mode_seats_one_task(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '0, 81559, Exclusive_Process'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert local.gpu_seats() == [("0", 0)]


@pytest.mark.parametrize(("visible", "device", "seats"), [("mps", "mps", 1), ("", "cpu", 0)])
def test_apples_gpu_is_used_unless_hidden(monkeypatch, visible, device, seats):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(devices_torch, "has_gpu", devices.has_gpu.__wrapped__)
    monkeypatch.setattr(devices_torch, "_try_out", lambda device: None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert (devices_torch.working_device.__wrapped__(), len(local.gpu_seats())) == (device, seats)


def test_windows_is_told_at_once_to_use_wsl():
    script = "import sys; sys.platform = 'win32'; import fusion_platform.cli.main"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1 and "WSL" in done.stderr and "Traceback" not in done.stderr

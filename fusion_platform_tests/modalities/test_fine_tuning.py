"""Fine-tuning's mechanics, on synthetic slides and a tiny ResNet with random weights."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
import safetensors.torch
import timm
import torch

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.demo.aperio import write_svs
from fusion_platform.learners.bags import fine_tuning_torch
from fusion_platform.learners.bags.resnet_torch import split_resnet
from fusion_platform.modalities.tiles import fine_tuned, slides
from fusion_platform.slides import tiling
from fusion_platform.slides.network_torch import as_input, load_network
from fusion_platform.workflows import freshness
from fusion_platform_tests.support.running import results_of

pytestmark = pytest.mark.slow

SLIDES, TILES, TILE_BYTES = 8, 18, 4 * 4 * 192 * 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Slides of 3 x 6 tiles. Class `b` is darker, but for a few tiles of each slide."""
    folder = tmp_path_factory.mktemp("fine-tuning")
    (folder / "slides").mkdir()
    random = np.random.default_rng(0)
    for number in range(SLIDES):
        dark = (random.random((3, 6)) < (0.15, 0.85)[number % 2]).repeat(64, 0).repeat(64, 1)
        pixels = np.where(dark[..., None], [140, 70, 150], [210, 140, 190]) + random.integers(-25, 25, (192, 384, 1))
        write_svs(folder / "slides" / f"s{number}.svs", pixels.astype(np.uint8), 0.5)
    rows = (f"s{number},s{number},{'ab'[number % 2]}" for number in range(SLIDES))
    (folder / "labels.csv").write_text("\n".join(["sample_id,patient_id,label", *rows]))
    torch.manual_seed(0)
    for name in ("test_resnet", "test_vit"):
        safetensors.torch.save_model(timm.create_model(name), folder / f"{name}.safetensors")
    return folder


@pytest.fixture
def study(folder, home, monkeypatch):
    # Slides are encoded in this process, where their reads can be counted.
    monkeypatch.setattr(slides, "guarded", lambda work, sizes, *_, **__: {task: work(task) for task in sizes})
    monkeypatch.setattr(fine_tuned, "has_gpu", lambda: False)

    def make(settings="tiles_per_slide = 8", encoder="test_resnet", size=64, pattern="*"):
        (folder / "study.toml").write_text(f"""
            cancer_type = "tuned"
            labels.path = "labels.csv"
            evaluation = {{ folds = 2, by_site = false, resamples = 50 }}
            [modalities.slide]
            kind = "slides"
            path = "slides"
            pattern = "{pattern}"
            tile_size = 64
            precision = "fp32"
            encoder = {{ name = "{encoder}", weights = "{encoder}.safetensors", input_size = {size} }}
            learner = {{ method = "finetune", learning_rate = 1e-2, epochs = 6, batch_size = 4, {settings} }}
        """)
        return results_of(folder / "study.toml")

    return make


@pytest.fixture
def reads(monkeypatch):
    """For each slide, how many tiles were asked for each time that fine-tuning opened it."""
    asked, original = {}, tiling.read_tiles

    def counted(path, recipe, coords, mpp):
        asked.setdefault(path.name, []).append(len(coords))
        return original(path, recipe, coords, mpp)

    monkeypatch.setattr(tiling, "read_tiles", counted)
    return asked


def test_a_slide_is_read_once_for_its_sample_and_once_for_all_votes(study, reads):
    results = study()
    tiles = results.tables["tile_predictions"].collect()
    assert len(tiles) == SLIDES * TILES * 2
    assert Counter(map(tuple, reads.values())) == {(8, TILES): SLIDES}
    assert results.metrics.filter(scheme="cv", model="slide", fold="pooled")["auc"].item() > 0.9
    reads.clear()
    assert study().tables["tile_predictions"].collect().equals(tiles)
    assert not reads


@pytest.mark.parametrize("sample", [8, 24], ids=["read again", "wholly stored"])
def test_stored_votes_are_those_of_the_whole_network_and_of_the_served_model(study, folder, reads, sample, monkeypatch):
    monkeypatch.setattr(fine_tuned, "STRETCH", 12)
    run = study(f"tiles_per_slide = {sample}").run
    trainer, fold = run.trainers["slide"], run.fold("slide", run.splits[0])
    modality, name = run.modalities["slide"], fold.test.items[0][0]
    stored = run.pictures["slide"].heatmap(fold, name).probabilities
    assert reads[name] == ([8, 12, 6] if sample < TILES else [TILES])

    model = trainer.for_serving(fold)
    raw = model.read(folder / "slides" / name)[name.removesuffix(".svs")].load()
    network = load_network(modality.encoder)
    pretrained = network.layer4[0].conv1.weight.clone()
    tail = split_resnet(modality.encoder, True).trained_tail(model.learner.weights_).cpu()
    network.layer4, network.fc = tail[0], tail[3]
    assert not torch.equal(network.layer4[0].conv1.weight, pretrained)
    whole = network(as_input(np.stack(list(raw.pixels())), modality.encoder)).softmax(1).detach().numpy()
    assert np.ptp(whole[:, 0]) > 0.05
    assert stored == pytest.approx(whole, abs=5e-3)

    scores = pl.read_parquet(trainer.scores(fold, "", "test").run())["scores"].to_numpy()
    assert model.predict(model.prepare([raw]))[0] == pytest.approx(scores[0])
    assert model.predict(modality.load(fold.features, fold.test)) == pytest.approx(scores)
    assert model.picture(raw, 0).startswith(b"\x89PNG")
    with pytest.raises(FusionError, match="needs the slide's own file"):
        model.prepare([raw.features()])


def test_stopped_training_resumes_and_ends_with_the_same_weights(study, home, monkeypatch):
    run = study().run
    trainer, fold = run.trainers["slide"], run.fold("slide", run.splits[0])
    unbroken = trainer.fit(fold, "").learner
    epochs, merit = [], fine_tuning_torch._merit

    def stopping(*arguments):
        epochs.append(None)
        if len(epochs) == 4:
            raise KeyboardInterrupt
        return merit(*arguments)

    monkeypatch.setattr(fine_tuning_torch, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(fine_tuning_torch, "_merit", stopping)
    with pytest.raises(KeyboardInterrupt):
        trainer.model(fold).run()
    resumed = persistence.load(trainer.model(fold).run()).learner
    assert len(epochs) == len(unbroken.history_) + 1
    assert resumed.history_ == unbroken.history_
    assert all((resumed.weights_[name] == array).all() for name, array in unbroken.weights_.items())
    assert not list(home.glob("store/objects/checkpoints/*"))


def test_a_growing_cohort_stays_within_the_budget_and_reads_only_new_slides(study, home, reads):
    budget = SLIDES * 9 * TILE_BYTES

    def stored_tiles():
        blocks = [np.load(path) for path in home.glob("store/objects/activations/*")]
        assert sum(block.nbytes for block in blocks) <= budget
        return sum(map(len, blocks))

    study(f"disk_gb = {budget / 1e9}", pattern="s[0-3].svs").run.features("slide")
    assert stored_tiles() == 4 * 16
    reads.clear()
    study(f"disk_gb = {budget / 1e9}").run.features("slide")
    assert stored_tiles() == SLIDES * 8
    assert sorted(reads) == [f"s{number}.svs" for number in range(4, 8)]

    reads.clear()
    block = next(home.glob("store/objects/activations/*"))
    block.write_bytes(block.read_bytes()[:500])
    study(f"disk_gb = {budget / 1e9}").run.features("slide")
    assert stored_tiles() == SLIDES * 8 and len(reads) == 1


def test_a_larger_study_leaves_a_smaller_ones_sample_alone(study):
    budget = f"disk_gb = {SLIDES * 9 * TILE_BYTES / 1e9}"
    outputs = study(budget, pattern="s[0-3].svs").run.features("slide").outputs
    freshness.remember("smaller", "cohort", "fingerprint", outputs)
    study(budget).run.features("slide")
    assert all(path.exists() for path in outputs)


def test_what_cannot_be_fine_tuned_is_refused_before_a_slide_is_read(study, home):
    with pytest.raises(FusionError, match="too little for 8 slides: 8 tiles of each take"):
        study("disk_gb = 1e-5").run.features("slide")
    with pytest.raises(FusionError, match="last stage of a ResNet"):
        study(encoder="test_vit", size=160).run.features("slide")
    assert not list(home.glob("store/objects/bags/*"))


def test_a_checkpoint_that_was_cut_short_is_ignored(study):
    run = study().run
    trainer, fold = run.trainers["slide"], run.fold("slide", run.splits[0])
    checkpoint = run.store.path("checkpoints", trainer.model(fold).path.stem, ".pt")
    fine_tuning_torch._save(checkpoint, history=[])
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert trainer.fit(fold, "").learner.history_

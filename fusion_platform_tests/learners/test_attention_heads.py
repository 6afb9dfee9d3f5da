"""Attention pooling for survival and amounts, and the losses that the networks share, on synthetic data."""

from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image

from fusion_platform.evaluation.cox import fit_cox
from fusion_platform.heatmaps.drawing import draw
from fusion_platform.heatmaps.heatmap import Heatmap, Layout
from fusion_platform.heatmaps.qupath import geojson
from fusion_platform.learners.bags.attention import AmountAttention, HazardAttention
from fusion_platform.learners.bags.pooling import ArrayBag
from fusion_platform.learners.base import Context
from fusion_platform.learners.heads import HEADS
from fusion_platform.learners.losses_torch import LOSSES
from fusion_platform_tests.support.bags import grid, write_h5
from fusion_platform_tests.support.planted_survival import planted_survival


def follow_up(risk, random):
    death, last_seen = random.exponential(np.exp(-risk)), random.exponential(2, len(risk))
    return np.column_stack([np.minimum(death, last_seen), death < last_seen])


def test_the_cox_loss_is_least_at_the_cox_solvers_coefficient():
    random = np.random.default_rng(0)
    values = random.normal(size=(80, 1))
    y = follow_up(values[:, 0], random)
    weight = torch.tensor(fit_cox(values, *y.T)[0], requires_grad=True)
    LOSSES["hazards"](torch.tensor(values) * weight, torch.tensor(HEADS["hazards"].targets(y))).backward()
    assert weight.grad.item() == pytest.approx(0, abs=1e-4)


def test_tied_times_are_at_risk_together_and_no_event_is_no_loss():
    outputs, y = torch.tensor([[1.0], [2], [4], [8]]).log(), torch.tensor([[1.0, 1], [1, 1], [1, 0], [0, 0]])
    assert LOSSES["hazards"](outputs, y).item() == pytest.approx(-np.log(1 / 7 * 2 / 7) / 2)
    assert LOSSES["hazards"](outputs, y * torch.tensor([1, 0])) == 0


@pytest.mark.parametrize("learner", [HazardAttention, AmountAttention])
def test_it_attends_to_the_few_tiles_that_tell_and_is_centred(learner):
    """Bags differ in size. Their first three tiles are marked, and carry the risk."""
    random = np.random.default_rng(0)
    risk = random.normal(size=300)
    bags = [ArrayBag(random.normal(size=(random.integers(20, 40), 6)).astype(np.float32)) for _ in risk]
    for bag, own in zip(bags, risk, strict=True):
        bag.tiles[:3, :2] += [4, 2 * own]
    y = follow_up(1.5 * risk, random) if learner is HazardAttention else 500 + 80 * risk
    groups, centre = (y[:150, 1].astype(int), 0) if y.ndim == 2 else (np.zeros(150, int), y[:150].mean())
    fitted = learner(hidden=32, epochs=40).fit(bags[:150], y[:150], Context(np.arange(150).astype(str), groups))
    scores, tiles = fitted.predict(bags)[:, 0], [fitted.predict_tiles(bag) for bag in bags[150:]]
    assert np.corrcoef(scores[150:], risk[150:])[0, 1] > 0.8
    assert scores[:150].mean() == pytest.approx(centre, abs=1e-3)
    assert np.mean([own.attention[:3].sum() for own in tiles]) > 0.4
    assert tiles[0].attention @ tiles[0].probabilities == pytest.approx(scores[150])


def test_a_heatmap_of_scores_spans_its_colours_and_is_no_probability():
    heatmap = Heatmap(Layout(grid(12)), ["risk"], np.linspace(2, 5, 12)[:, None])
    red, _, blue = np.asarray(Image.open(BytesIO(draw(heatmap, 0, "png"))).convert("RGB")).astype(int).T
    assert min((red > blue + 80).mean(), (blue > red + 80).mean()) > 0.05
    assert geojson(heatmap)["features"][0]["properties"]["measurements"] == {"Risk": 2}


@pytest.mark.slow
def test_a_survival_study_scores_tiles_by_attention(tmp_path):
    planted, random = planted_survival(90, 1.5), np.random.default_rng(0)
    del planted.tables["two"]
    planted.options["one"] = '[modalities.slide]\nkind = "embeddings"\npath = "bags"\nlearner = "attention"'
    (tmp_path / "bags").mkdir()
    for name, truth in planted.labels["sample_id", "truth"].rows():
        write_h5(tmp_path / "bags" / f"{name}.h5", np.float32(random.normal(truth, 1, (6, 4))))
    results = planted.results(tmp_path)
    assert results.evaluation.primary("slide")["value"] > 0.75
    tiles = results.tables["tile_predictions"].collect()
    assert tiles["class"].unique().to_list() == ["risk"]
    assert tiles["attention"].sum() == pytest.approx(90)

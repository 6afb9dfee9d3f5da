import sys

import numpy as np
import pytest

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.evaluation.metrics import auc
from fusion_platform.learners.bags.attention import GatedAttention
from fusion_platform.learners.bags.forest import TileForest
from fusion_platform.learners.bags.histograms import TileHistograms
from fusion_platform.learners.bags.pooling import ArrayBag, MeanPooling
from fusion_platform.learners.bags.votes import TileVotes
from fusion_platform.learners.base import Context
from fusion_platform_tests.support.bags import synthetic_bags


def cohort(**shape):
    bags, y, patients = synthetic_bags(**shape)
    return [ArrayBag(bag) for bag in bags], y, Context(patients, y)


@pytest.fixture(scope="module")
def attention():
    """Trained on bags in which one tile of 60 shows the class."""
    return GatedAttention().fit(*cohort(count=120, tiles=60, telling=1 / 60, dimensions=6))


def test_attention_finds_the_one_tile_that_averaging_drowns(attention):
    bags, y, _ = cohort(count=100, tiles=60, telling=1 / 60, dimensions=6, seed=1)
    pooled = MeanPooling().fit(*cohort(count=120, tiles=60, telling=1 / 60, dimensions=6))
    assert auc(y, attention.predict(bags)) > 0.9 > 0.8 > auc(y, pooled.predict(bags))
    assert np.mean([attention.predict_tiles(bag).attention.argmax() == 0 for bag in bags]) > 0.4


def test_attention_predicts_in_numpy_what_the_network_does_on_a_batch_of_unequal_bags(attention):
    import torch

    from fusion_platform.learners.bags.attention_torch import Network, pooled

    bags = [bag[: 1 + 5 * number] for number, bag in enumerate(synthetic_bags(count=4, dimensions=6, seed=2)[0])]
    network = Network(6, 128, 2, 0.25).eval()
    network.load_state_dict({name: torch.from_numpy(array) for name, array in attention.weights_.items()})
    expected = pooled(*network([torch.from_numpy(attention.scale(bag)) for bag in bags])).softmax(1).detach().numpy()
    assert attention.predict(list(map(ArrayBag, bags))) == pytest.approx(expected, abs=1e-5)


def test_a_stored_attention_model_predicts_without_torch(attention, tmp_path, monkeypatch):
    persistence.save(attention, tmp_path / "model.skops")
    bags = [ArrayBag(np.eye(6))]
    expected = attention.predict(bags)
    for name in [name for name in sys.modules if name == "torch" or name.endswith("_torch")]:
        monkeypatch.setitem(sys.modules, name, None)
    assert (persistence.load(tmp_path / "model.skops").predict(bags) == expected).all()


def test_attention_stops_early_on_noise_and_keeps_its_best_epoch():
    bags, y, context = cohort(count=30, tiles=4, telling=0)
    model = GatedAttention(hidden=32, patience=3).fit(bags, y, context)
    assert len(model.losses_) == np.argmin(model.losses_) + 4
    rows = np.flatnonzero(model.validation_rows(context))
    given = model.predict([bags[row] for row in rows])[np.arange(len(rows)), y[rows]]
    assert -np.log(given).mean() == pytest.approx(min(model.losses_), abs=1e-5)


def test_validation_bags_choose_the_epoch_and_teach_nothing_else():
    bags, y, context = cohort(count=20)
    model = GatedAttention(hidden=8, epochs=1)
    before = model.fit(bags, y, context).predict(bags)
    checked = model.validation_rows(context)
    altered = [ArrayBag(bag.tiles * 9) if out else bag for bag, out in zip(bags, checked, strict=True)]
    assert (model.fit(altered, y, context).predict(bags) == before).all()


def test_validation_takes_whole_patients_of_every_class_and_never_a_classes_last():
    patients = np.array([f"p{number // 2}" for number in range(86)])
    y = np.array([0] * 80 + [1] * 4 + [2] * 2)
    model = GatedAttention(validation=0.1)
    rows = model.validation_rows(Context(patients, y))
    assert np.bincount(y[rows], minlength=3).tolist() == [8, 2, 0]
    assert not set(patients[rows]) & set(patients[~rows])
    with pytest.raises(FusionError, match="at least two training patients"):
        model.validation_rows(Context(patients[-4:], y[-4:]))


def test_a_rare_class_still_wins_its_tiles():
    random = np.random.default_rng(0)
    y = np.array([0] * 57 + [2] * 3)
    bags = [ArrayBag(random.normal(number / 2, 1, (200, 1)).astype(np.float32)) for number in y]
    model = TileVotes().fit(bags, y, Context(np.arange(60).astype(str), y))
    assert (model.classes_[model.predict(bags).argmax(axis=1)] == y).all()


def test_a_forest_scores_a_sample_by_the_mean_of_its_tiles():
    model = TileForest(trees=20).fit(*cohort(classes=3, telling=0.5))
    bags, y, _ = cohort(classes=3, telling=0.5, seed=1)
    scores = model.predict(bags)
    assert (scores.argmax(axis=1) == y).all()
    by_tile = model.predict([ArrayBag(tile[None]) for tile in bags[0].tiles])
    assert scores[0] == pytest.approx(by_tile.mean(axis=0))


def test_a_tuned_forest_uses_the_settings_that_won():
    model = TileForest(trees=5, trials=3, folds=2).fit(*cohort(count=16))
    assert model.choices().keys() == {"max_features", "min_samples_leaf", "max_depth"}
    assert model.forest_.settings_ == model.choices()


def test_histogram_limits_leave_out_outliers_which_fall_into_the_outer_bins():
    tiles = np.c_[[*range(8), 1000], [0] * 8 + [5], [3] * 9].astype(np.float32)
    _, y, context = cohort(count=6)
    model = TileHistograms(bins=4).fit([ArrayBag(tiles)] * 6, y, context)
    assert (model.lower_.tolist(), model.upper_.tolist()) == ([0, 0, 3], [6 + 1.5 * 4, 5, 3])
    assert (model.transform([ArrayBag(tiles)]) * 9).round().tolist() == [[3, 3, 2, 1, 8, 0, 0, 1, 9, 0, 0, 0]]


def test_histograms_see_a_difference_in_spread_that_the_mean_cannot():
    def spread_out(seed):
        bags, y, context = cohort(telling=0, tiles=60, dimensions=3, seed=seed)
        return (
            [ArrayBag((b.tiles - b.mean()) * [1, 1 + number, 1]) for b, number in zip(bags, y, strict=True)],
            y,
            context,
        )

    model = TileHistograms(selection="f-test", size=3, learner={"method": "knn", "neighbors": 3}).fit(*spread_out(0))
    bags, y, _ = spread_out(1)
    assert (model.columns_ // 10 == 1).all()
    assert auc(y, model.predict(bags)) > 0.95

"""Depth that differs by class is no evidence in any units, and real differences survive. The data is synthetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from fusion_platform.core import persistence
from fusion_platform.learners.base import Context
from fusion_platform.learners.tabular.logistic import Logistic
from fusion_platform.omics.counts import Tmm
from fusion_platform.omics.depth import DepthCorrected, without_depth
from fusion_platform.omics.normalizer import FilledValues, LogValues, NormalScores

Y = np.arange(360) % 2
TRAIN, TEST = slice(60), slice(60, None)


def counts(random, depth, fold, genes=600, typical=2.0):
    """The second class is sequenced `depth` times as deep, and has five genes up and five down by `fold`."""
    means = random.lognormal(typical, 2, genes)
    means[:10] = 60
    means = means * (depth**Y * random.lognormal(0, 0.15, len(Y)))[:, None]
    means[Y == 1, :10] *= np.repeat([fold, 1 / fold], 5)
    return random.poisson(means * random.lognormal(0, random.uniform(0.15, 0.6, genes), means.shape))


def intensities(random, fold, genes=600):
    values = random.normal(random.normal(8, 1.5, genes), 0.5, (len(Y), genes))
    values[Y == 1, :10] += np.log2(fold)
    return values


def tpm(random, reads):
    rates = reads / random.lognormal(0, 0.7, reads.shape[1])
    return 1e6 * rates / rates.sum(axis=1, keepdims=True)


def z_scores(values):
    return (values - values.mean(axis=0)) / values.std(axis=0).clip(1e-9)


DESIGNS = {
    "counts": (Tmm, lambda r, fold: counts(r, 10, fold, genes=2000, typical=1)),
    "fractional counts": (LogValues, lambda r, fold: counts(r, 1.6, fold) + r.random((len(Y), 600)) / 2),
    "log2 counts": (FilledValues, lambda r, fold: np.log2(counts(r, 5, fold) + 1)),
    "z-scores": (NormalScores, lambda r, fold: z_scores(np.log2(counts(r, 1.6, fold, typical=5) + 1))),
    "tpm": (LogValues, lambda r, fold: tpm(r, counts(r, 4, fold))),
    "mirna": (LogValues, lambda r, fold: tpm(r, counts(r, 5, fold, genes=150))),
    "array offset": (FilledValues, lambda r, fold: intensities(r, fold) + 0.1 * Y[:, None]),
    "array gain": (FilledValues, lambda r, fold: intensities(r, fold) * 1.1 ** Y[:, None]),
    "array background": (LogValues, lambda r, fold: 2 ** intensities(r, fold) + 100 * Y[:, None]),
}


def fitted(kind, values, corrected=True):
    normalizer = kind().fit(values[TRAIN], Y[TRAIN])
    return without_depth(normalizer, values[TRAIN], Y[TRAIN]) if corrected else normalizer


def held_out_auc(kind, values, corrected=True):
    values = values.astype(np.float32)
    normalized = fitted(kind, values, corrected).transform(values)
    learner = Logistic(folds=3).fit(normalized[TRAIN], Y[TRAIN], Context(np.arange(60), Y[TRAIN]))
    return roc_auc_score(Y[TEST], learner.predict(normalized[TEST])[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_depth_alone_is_no_evidence_and_planted_genes_are(design):
    kind, draw = DESIGNS[design]
    noise = [draw(np.random.default_rng(seed), 1) for seed in range(3)]
    assert held_out_auc(kind, noise[0], corrected=False) > 0.7
    assert np.mean([held_out_auc(kind, values) for values in noise]) < 0.55
    assert held_out_auc(kind, draw(np.random.default_rng(0), 3)) > 0.95


def test_many_weak_differences_survive_beside_depth():
    random = np.random.default_rng(0)
    values = np.log2(counts(random, 2, 1, typical=5) + 1)
    values[Y == 1, :200] += np.tile([0.2, -0.2], 100)
    assert held_out_auc(FilledValues, values) > 0.9


@pytest.mark.parametrize(("moved", "rise"), [(0, 0), (10, 0.5), (10, 2), (100, 0.3), (100, 1.5)])
def test_normalised_values_are_left_alone_though_many_genes_rise(moved, rise):
    for seed in range(5):
        values = intensities(np.random.default_rng(seed), 1)
        values[Y == 1, :moved] += rise
        assert fitted(FilledValues, values).per_feature


def test_a_rise_in_many_genes_survives_where_it_is_taken_for_depth():
    values = intensities(np.random.default_rng(1), 1)
    values[Y == 1, :100] += 0.6
    assert held_out_auc(FilledValues, values) > 0.99


def test_linear_values_are_scaled_even_where_depth_is_alike_in_the_classes():
    random = np.random.default_rng(0)
    values = 2 ** intensities(random, 1) * np.repeat(random.lognormal(0, 0.5, len(Y) // 2), 2)[:, None]
    normalizer = fitted(LogValues, values)
    assert not normalizer.muted_.any()
    assert np.abs(normalizer.transform(values[-1:] * 3) - normalizer.transform(values[-1:])).mean() < 0.01


@pytest.mark.parametrize("design", ["counts", "log2 counts", "z-scores"])
def test_a_stored_correction_takes_one_sample_alone(design, tmp_path):
    kind, draw = DESIGNS[design]
    values = draw(np.random.default_rng(0), 3).astype(np.float32)
    normalizer = fitted(kind, values)
    assert isinstance(normalizer, DepthCorrected)
    together = normalizer.transform(values)
    assert_allclose(normalizer.transform_training(values[TRAIN]), together[TRAIN], atol=1e-5)
    persistence.save(normalizer, tmp_path / "normalizer.skops")
    alone = np.full_like(values[:1], np.nan)
    alone[0, normalizer.kept_] = values[-1, normalizer.kept_]
    assert_allclose(persistence.load(tmp_path / "normalizer.skops").transform(alone)[0], together[-1])

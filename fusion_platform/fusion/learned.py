"""Rules that learn from the out-of-fold scores of training samples."""

import numpy as np
import scipy

from fusion_platform.core.errors import FusionError
from fusion_platform.evaluation.bootstrap import estimate, patient_weights
from fusion_platform.evaluation.metrics import class_aucs, mean_over_columns
from fusion_platform.fusion.probabilities import MeanRule
from fusion_platform.fusion.rule import equal_weights


class ConvexRule(MeanRule):
    """The weighted mean with the least log loss."""

    needs = "out-of-fold scores"
    in_words = "the weighted mean with the least log loss on out-of-fold training scores"

    def _weigh(self, scores: np.ndarray, y: np.ndarray, patients: np.ndarray) -> np.ndarray:
        scores = scores.mT.copy().mT  # with each class's scores together in memory, sums over classes are far quicker

        def loss(weights: np.ndarray) -> float:
            return float(-np.log(self._fuse(scores, weights)[np.arange(len(y)), y] + 1e-6).mean())

        bounds = [(1e-3, 1)] * len(scores)
        weights = scipy.optimize.minimize(loss, equal_weights(scores), bounds=bounds, options={"ftol": 1e-6}).x
        return weights / weights.sum()


class AutoRule(ConvexRule):
    """The plain mean, unless the convex weights give a clearly higher AUC: the gain's 95% interval lies above zero."""

    may_be_the_mean = True
    in_words = "their plain mean, unless weights fitted on out-of-fold training scores gave a clearly higher AUC there"

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def _weigh(self, scores: np.ndarray, y: np.ndarray, patients: np.ndarray) -> np.ndarray:
        if len(scores) == 1:
            return equal_weights(scores)
        choices = [equal_weights(scores), super()._weigh(scores, y, patients)]
        draws = patient_weights(patients, 200, self.seed)
        plain, learned = (mean_over_columns(class_aucs(y, self._fuse(scores, w), draws)) for w in choices)
        return choices[(estimate(learned - plain)["low"] or 0) > 0]


class Stacker(MeanRule):
    """A regression on the modalities' scores. Its weights are each modality's share of the coefficients."""

    needs = "out-of-fold scores"

    def _filled(self, scores: np.ndarray) -> np.ndarray:
        """A missing modality repeats the mean of those present, so that its absence is not a feature."""
        completed = self._completed(scores, equal_weights(scores))
        return np.where(np.isnan(completed), self._fuse(scores, equal_weights(scores)), completed)


class LinearStacker(Stacker):
    """Stacked generalisation by linear regression: one coefficient per modality."""

    in_words = "linear regression on out-of-fold training scores"

    def _combine(self, scores: np.ndarray) -> np.ndarray:
        fitted = self.prior_ + np.tensordot(self.coefficients_, self._filled(scores) - self.means_, axes=1)
        # A line can leave [0, 1]. A smooth floor, unlike clipping, keeps the samples' order.
        positive = -scipy.special.log_expit(-50 * fitted)
        return positive / positive.sum(axis=1, keepdims=True)

    def _weigh(self, scores: np.ndarray, y: np.ndarray, patients: np.ndarray) -> np.ndarray:
        from sklearn.linear_model import LinearRegression

        filled = self._filled(scores)
        self.means_ = filled.mean(axis=1, keepdims=True)
        targets = np.eye(scores.shape[2])[y] - self.prior_
        regression = LinearRegression(fit_intercept=False)
        self.coefficients_ = regression.fit((filled - self.means_).reshape(len(scores), -1).T, targets.ravel()).coef_
        return _shares_of(np.abs(self.coefficients_))


class LogisticStacker(Stacker):
    """Logistic regression on every modality's probability of every class."""

    in_words = "logistic regression on out-of-fold training scores"

    def _combine(self, scores: np.ndarray) -> np.ndarray:
        features = np.hstack(list(self._filled(scores)))
        probabilities = np.zeros(scores.shape[1:])
        probabilities[:, self.regression_.classes_] = self.regression_.predict_proba(np.nan_to_num(features))
        return np.where(np.isnan(features[:, :1]), np.nan, probabilities)

    def _weigh(self, scores: np.ndarray, y: np.ndarray, patients: np.ndarray) -> np.ndarray:
        from sklearn.linear_model import LogisticRegression

        if len(set(y)) < 2:
            raise FusionError("the logistic rule needs out-of-fold scores from two classes")
        self.regression_ = LogisticRegression(max_iter=1000).fit(np.hstack(list(self._filled(scores))), y)
        return _shares_of(np.abs(self.regression_.coef_).sum(axis=0).reshape(len(scores), -1).sum(axis=1))


def _shares_of(sizes: np.ndarray) -> np.ndarray:
    return sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))

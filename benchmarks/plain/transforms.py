"""The two steps of the default recipe that scikit-learn lacks."""

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin


class Tmm(TransformerMixin, BaseEstimator):
    """Expressed genes, as log2 counts per million of the library size corrected by the trimmed mean of M-values."""

    def fit(self, counts, y):
        totals = counts.sum(axis=1, keepdims=True)
        enough = (counts >= 10 * totals / np.median(totals)).sum(axis=0)
        self.kept_ = enough >= 0.7 * np.unique(y, return_counts=True)[1].min()
        self.reference_ = (counts / totals).mean(axis=0)[self.kept_]
        return self

    def transform(self, counts):
        counts = counts.compress(self.kept_, axis=1)
        depths = np.array([[self._depth(row)] for row in counts], np.float32)
        return np.log2(counts * (1e6 / depths) + 0.5)

    def _depth(self, counts):
        counts, reference = counts[counts > 0], self.reference_[counts > 0]
        ratio, abundance = np.log2(counts / reference), np.log2(counts * reference)
        kept = _central(ratio, 0.3) & _central(abundance, 0.05)
        return 2 ** np.average(ratio[kept], weights=counts[kept])


class Winsoriser(TransformerMixin, BaseEstimator):
    def fit(self, values, y=None):
        cut = len(values) // 100 + 1
        self.limits_ = np.sort(values, axis=0)[[cut, -1 - cut]]
        return self

    def transform(self, values):
        return values.clip(*self.limits_)


def _central(values, trim):
    ordered, cut = np.sort(values), int(trim * len(values))
    return (ordered[cut] <= values) & (values <= ordered[-1 - cut])

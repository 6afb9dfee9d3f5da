"""The default learner for amounts."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.scaling import RowSpace, Scaling

PENALTIES = np.logspace(1, -6, 29)
"""Per training sample, for features scaled so that a typical sample has length 1. A tie goes to the first."""
FOCUSES = (100, 10)
"""How many features a focused fit may lean on."""
WITHOUT_FOLDS = 8
"""Which of them is taken where no patient can be held out."""


class Ridge(Learner):
    """Ridge regression on winsorised, standardised features, with the penalty that does best on inner folds.

    Where features outnumber samples, an even penalty drowns a signal that lies in a few of them. There the inner folds
    may also choose a focused fit, whose penalty is lighter the better a feature follows the label.
    """

    def __init__(self, folds: Annotated[int, Field(ge=2)] = 5, seed: int = 0) -> None:
        self.folds = folds
        self.seed = seed

    def fit(self, values: np.ndarray, y: np.ndarray, context: Context) -> Self:
        whole, splits = _Designs(values), context.splits(self.folds, self.seed)
        focuses = [0, *FOCUSES] if values.shape[1] > max(len(values), *FOCUSES) else [0]
        errors = np.zeros((len(focuses), len(PENALTIES)))
        for train, test in splits:
            designs = _Designs(context.reselect(train)) if context.reselect else whole
            for row, focus in zip(errors, focuses, strict=True):
                row += _errors(designs.focused(y, train, focus)[0] if focus else designs.even, y, train, test)
        chosen, best = np.unravel_index(errors.argmin(), errors.shape) if splits else (0, WITHOUT_FOLDS)
        self.scaling_, self.focus_, self.penalty_ = whole.scaling, focuses[chosen], float(PENALTIES[best])

        self.weights_ = np.zeros((values.shape[1], 1))
        if self.focus_:
            design, columns, factors = whole.focused(y, np.arange(len(y)), self.focus_)
            self.weights_[columns, 0] = factors * ridge_path(design, y)[:, best]
        else:
            self.weights_[:] = whole.space.to_features(ridge_path(whole.even, y)[:, best, None] / whole.length)
        self.intercept_ = float(y.mean() - self.scaling_.project(values, self.weights_).mean())
        sizes = np.abs(self.weights_[:, 0])
        self.importances_ = sizes / (sizes.sum() or 1)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.scaling_.project(values, self.weights_) + self.intercept_

    def in_words(self, features: int) -> str:
        focused = (
            "; where features outnumbered training samples, inner folds chose between that fit and one on the "
            f"{FOCUSES[0]} or {FOCUSES[1]} features that best followed the label in training, penalised less "
            "the better they did so"
        )
        plain = "ridge regression on winsorised, scaled features, with the penalty chosen on inner folds"
        return plain + focused * (features > max(FOCUSES))

    def choices(self) -> dict[str, Any]:
        return {"penalty": self.penalty_, "focus": self.focus_ or "none"}


class _Designs:
    """The samples x columns that a fit can be made on."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.scaling = values, Scaling("robust").fit(values)
        self.space, self.length = RowSpace(self.scaling, values), np.sqrt(values.shape[1])
        self.even = self.space.coordinates / self.length

    def focused(self, y: np.ndarray, train: np.ndarray, focus: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The design, the features in it, and the factor on each: all by the `train` rows alone."""
        departures = np.zeros((len(y), 1))
        departures[train, 0] = (y[train] - y[train].mean()) / (y[train].std() or 1)
        strengths = self.scaling.combine(self.values, departures)[:, 0].astype(float) ** 2
        columns = np.argsort(-strengths, kind="stable")[: focus + 1]
        excess = strengths[columns] - strengths[columns[-1]]
        factors = np.sqrt(excess / (excess.sum() or 1))
        return self.scaling.transform(self.values, columns) * factors, columns, factors


def ridge_path(design: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Columns x `PENALTIES`: the weights, beside a free intercept. One eigendecomposition serves all penalties."""
    centred, target = design - design.mean(axis=0), y - y.mean()
    is_wide = centred.shape[1] > len(y)
    eigenvalues, vectors = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    along = vectors.T @ (target if is_wide else centred.T @ target)
    solved = vectors @ (along[:, None] / (eigenvalues[:, None] + len(y) * PENALTIES))
    return centred.T @ solved if is_wide else solved


def _errors(design: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """For each penalty, the sum of squared errors on the `test` rows."""
    estimates = (design[test] - design[train].mean(axis=0)) @ ridge_path(design[train], y[train]) + y[train].mean()
    return ((estimates - y[test, None]) ** 2).sum(axis=0)

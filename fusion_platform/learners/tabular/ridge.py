"""The default learner for amounts."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from fusion_platform.learners.base import Context, Learner
from fusion_platform.learners.scaling import Scaling
from fusion_platform.learners.sites.correction import correct_for_sites
from fusion_platform.learners.tabular.designs import Design, Designs
from fusion_platform.learners.terms import Terms, linear_terms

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
        whole, splits = Designs(values, Scaling("robust").fit(values)), context.splits(self.folds, self.seed)
        focuses = [0, *FOCUSES] if values.shape[1] > max(len(values), *FOCUSES) else [0]
        errors = np.zeros((len(focuses), len(PENALTIES)))
        for train, test in splits:
            designs = whole.on(train, context)
            for row, focus in zip(errors, focuses, strict=True):
                row += _errors(_design(designs, y, train, focus)[0], y, train, test)
        chosen, best = np.unravel_index(errors.argmin(), errors.shape) if splits else (0, WITHOUT_FOLDS)
        self.scaling_, self.focus_, self.penalty_ = whole.scaling, focuses[chosen], float(PENALTIES[best])

        self.site_choice_, weights, held_out = correct_for_sites(whole, self.focus_ > 0, y[:, None], context, self.seed)
        if weights is None:
            design, to_features = _design(whole, y, np.arange(len(y)), self.focus_)
            self.weights_ = to_features(ridge_path(design, y)[:, best, None]).astype(float)
        else:  # as steep as holds at other sites
            self.weights_ = weights * max(np.polyfit(held_out[:, 0], y, 1)[0], 0)
        self.intercept_ = float(y.mean() - self.scaling_.project(values, self.weights_).mean())
        sizes = np.abs(self.weights_[:, 0])
        self.importances_ = sizes / (sizes.sum() or 1)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.scaling_.project(values, self.weights_) + self.intercept_

    @property
    def slopes(self) -> np.ndarray:
        return self.weights_

    def terms(self, values: np.ndarray) -> Terms:
        return linear_terms(self.scaling_.transform(values), self.weights_, self.intercept_)

    def in_words(self, features: int) -> str:
        focused = (
            "; where features outnumbered training samples, inner folds chose between that fit and one on the "
            f"{FOCUSES[0]} or {FOCUSES[1]} features that best followed the label in training, penalised less "
            "the better they did so"
        )
        plain = "ridge regression on winsorised, scaled features, with the penalty chosen on inner folds"
        return plain + focused * (features > max(FOCUSES))

    def choices(self) -> dict[str, Any]:
        return {"penalty": self.penalty_, "focus": self.focus_ or "none"} | self._site_choices()


def _design(designs: Designs, y: np.ndarray, train: np.ndarray, focus: int) -> Design:
    return designs.focused(y[:, None], [train], focus)[0] if focus else designs.even()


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

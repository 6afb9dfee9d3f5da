"""What every learner offers, and what it is given beside the features and the targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fusion_platform.core.part import Part
from fusion_platform.evaluation.splits import inner_splits
from fusion_platform.learners.terms import Terms


@dataclass(frozen=True)
class Context:
    """What is known of the training samples. Each array has a value per sample."""

    patients: np.ndarray
    groups: np.ndarray
    """Numbers by which inner folds are stratified: the class, or whether there was an event."""
    sites: np.ndarray | None = None
    """Empty text where the site is not known."""
    reselect: Callable[[np.ndarray], np.ndarray] | None = None
    """Set if the features were chosen by the targets. Given an inner training set's row numbers, it returns samples x
    features as chosen on that set alone. Otherwise noise would look like signal in the inner folds."""
    unlabelled: Sequence[Any] = ()
    """Samples of patients outside the study, for a learner that wants a reference set."""
    prior: np.ndarray | None = None
    """A weight for each scaled feature, learned from other studies, for a learner that `takes_prior`."""
    batches: np.ndarray | None = None
    """As `sites`."""

    def splits(self, folds: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Row numbers to train and to test on, with each patient on one side."""
        return list(inner_splits(self.groups, self.patients, folds, seed))

    def chosen_on(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """All rows of `values`, as an inner fold that trains on `rows` may see them."""
        return self.reselect(rows) if self.reselect else values

    def of(self, rows: np.ndarray) -> Self:
        """The context of a fit on these rows."""
        sites, batches = (None if names is None else names[rows] for names in (self.sites, self.batches))
        patients, groups = self.patients[rows], self.groups[rows]
        return replace(self, patients=patients, groups=groups, sites=sites, batches=batches, reselect=None)


class Learner(Part):
    """`values` is a matrix of samples x features, or a list of bags. `y` is as the study's outcome gives it."""

    costly: ClassVar[bool] = False
    """Too slow to refit on inner folds. Its scores of its own `validation_rows` stand in for out-of-fold ones."""
    takes_prior: ClassVar[bool] = False
    within_sample: ClassVar[bool] = False
    """It compares a sample's values with each other only, so it is given them as measured, gaps included."""
    classes_: np.ndarray = np.zeros(1, int)
    """Which of the outcome's columns it predicts: the classes that it saw, or the only one."""
    importances_: np.ndarray | None = None
    """Of each feature, where the learner has a natural measure."""
    confidence_: np.ndarray | None = None
    """Of a learner that calibrates itself: 2 x columns, the mean and spread of its evidence for unseen samples."""
    site_choice_: dict[str, Any] | None = None
    """Of a learner that weighed a correction for sites: which of "site" and "batch" it `tried`, the one `by` whose
    folds it chose a correction (None if it chose none), and that correction's `strength`."""
    modality_widths: Sequence[int] = ()
    """Of a joint learner that takes samples with modalities missing: how many features each modality has."""

    def fit(self, values: Any, y: np.ndarray, context: Context) -> Self:
        raise NotImplementedError

    def predict(self, values: Any) -> np.ndarray:
        """Samples x `classes_`: probabilities, or the outcome's own score."""
        raise NotImplementedError

    def scores(self, values: Any, columns: int, unseen: float = np.nan) -> np.ndarray:
        """Samples x all of the outcome's columns, with `unseen` for a class that it never saw."""
        return over_all_columns(self.predict(values), self.classes_, columns, unseen)

    @property
    def slopes(self) -> np.ndarray | None:
        """Of a linear learner, features x `classes_`: how far one unit of a scaled feature moves its `terms`."""
        return None

    def terms(self, values: Any) -> Terms | None:
        """What each feature adds to these samples' scores, where it can say."""
        return None

    def validation_rows(self, context: Context) -> np.ndarray:
        """A mask of the samples that a costly learner keeps out of its fit."""
        raise NotImplementedError

    def in_words(self, features: int) -> str | None:
        """Its method on its default settings, for a report. None if its name says enough."""
        return None

    def _wrap(self, inner: "Learner") -> None:
        """Answer with a fitted learner."""
        self.learner_, self.classes_, self.confidence_ = inner, inner.classes_, inner.confidence_
        self.keeps_training_rows, self.site_choice_ = inner.keeps_training_rows, inner.site_choice_

    def _site_choices(self) -> dict[str, Any]:
        """For `choices`."""
        choice = self.site_choice_
        return {f"{choice['by'] or choice['tried'][0]} correction": choice.get("strength", "none")} if choice else {}


def over_all_columns(scores: np.ndarray, seen: np.ndarray, columns: int, unseen: float = np.nan) -> np.ndarray:
    everything = np.full((len(scores), columns), unseen, dtype=float)
    everything[:, seen] = scores
    return everything

"""The modalities' scores that fusion works on: held-out, in-sample and out-of-fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.learners.calibration import with_confidence
from fusion_platform.modalities.data import Fold
from fusion_platform.modalities.training import MAIN, Side, stored_confidence
from fusion_platform.pipeline.cohort.splitting import Split
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.store.steps import Step


@dataclass(frozen=True)
class StoredScores:
    """Where one model's scores of some samples are stored."""

    steps: Sequence[Step]

    @property
    def key(self) -> list[str]:
        return [step.path.stem for step in self.steps]

    def of(self, samples: pl.DataFrame, columns: int, as_confident_as: np.ndarray | None = None) -> np.ndarray:
        """Samples x columns, NaN where a sample has none.

        With a weak signal, one fit is far bolder than the next. Thresholds that are found on other models' scores hold
        for a model only if those scores are first made `as_confident_as` it.
        """
        if not self.steps:
            return np.full((len(samples), columns), np.nan)
        stored = pl.concat(_read(step.run(), as_confident_as) for step in self.steps)
        return samples.join(stored, on="sample_id", how="left", maintain_order="left")["scores"].to_numpy()


def confidence(run: StudyRun, name: str, variant: str, split: Split) -> np.ndarray | None:
    """That of the split's own model, as `learners.calibration.confidence_of` gives it."""
    return next((stored_confidence(step.run()) for step in scores_of(run, name, variant, [split], "test").steps), None)


def scores_of(run: StudyRun, name: str, variant: str, splits: list[Split], side: Side) -> StoredScores:
    return StoredScores([run.trainers[name].scores(fold, variant, side) for fold in run.folds(name, splits)])


def out_of_fold(run: StudyRun, name: str, split: Split) -> StoredScores:
    """Scores of the split's training samples, each from a model that did not see that patient."""
    if run.trainers[name].costly:
        return scores_of(run, name, MAIN, [split], "validation")
    return scores_of(run, name, MAIN, _inner(run, name, split), "test")


def to_score(
    run: StudyRun, name: str, splits: list[Split], in_sample: bool, inner: bool
) -> list[tuple[list[Fold], list[Side]]]:
    """The modality's folds to score for these splits, and which sides of them."""
    costly = run.trainers[name].costly
    wanted: dict[Side, bool] = {"test": True, "train": in_sample, "validation": inner and costly}
    within = [other for split in splits for other in _inner(run, name, split)] if inner and not costly else []
    # The final split's inner splits are the study's own, which are scored in their own right.
    within = [other for other in dict.fromkeys(within) if other.scheme == "inner" or name in run.tied_to_folds]
    return [(run.folds(name, splits), [side for side in wanted if wanted[side]]), (run.folds(name, within), ["test"])]


def _inner(run: StudyRun, name: str, split: Split) -> list[Split]:
    # Scores that came with their folds cannot be refitted. The other folds' held-out scores are all that there is.
    return run.inner_splits(run.splits[-1] if name in run.tied_to_folds else split)


def _read(path: Path, wanted: np.ndarray | None) -> pl.DataFrame:
    table = pl.read_parquet(path, glob=False)
    own = None if wanted is None or table.is_empty() else stored_confidence(path)
    if wanted is None or own is None or own.shape != wanted.shape:  # an inner fold may lack a rare class
        return table
    scores = table["scores"].to_numpy().copy()
    seen = ~np.isnan(scores[0])
    scores[:, seen] = with_confidence(scores[:, seen], own, wanted)
    return table.with_columns(scores=scores)

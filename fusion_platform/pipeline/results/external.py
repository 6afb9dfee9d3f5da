"""An external cohort's figures, beside the same model's on the study's own folds."""

from functools import cached_property
from typing import Any

import polars as pl

from fusion_platform.evaluation.estimates import EXTERNAL, FUSED, POOLED, Estimates, Row
from fusion_platform.pipeline.external.validation import Validation
from fusion_platform.pipeline.results.evaluating import Evaluation


class ExternalResults:
    def __init__(self, validation: Validation, study: Evaluation) -> None:
        self.validation, self.external, self.name, self.study = validation, validation.external, validation.name, study
        self.predictions = study.predictions.filter(scheme=EXTERNAL, fold=self.name)
        self.modalities = [name for name in self.external.pairings if name in self.predictions["model"]]

    @property
    def main_models(self) -> list[str]:
        return [*self.modalities * (len(self.modalities) > 1), FUSED]

    def alone(self, scheme: str = EXTERNAL) -> Estimates:
        """The cohort's estimates, as if it were all of that scheme."""
        estimates = Estimates(self.study.scorer, self.predictions.with_columns(scheme=pl.lit(scheme)), self.modalities)
        figures = self.study.figures.filter(scheme=EXTERNAL, fold=self.name)
        estimates.figures = figures.with_columns(scheme=pl.lit(scheme), fold=pl.lit(POOLED))
        return estimates

    def internal(self, model: str) -> Row:
        """The primary metric on the study's own folds, of a model with the cohort's modalities and features."""
        fewer = self.modalities[0] if len(self.modalities) == 1 else f"{FUSED}:{'+'.join(self.modalities)}"
        return self._own_folds.primary(fewer if model == FUSED and fewer in self._own_folds.candidates else model)

    def finding(self, name: str) -> str:
        """What became of one modality, in sentences."""
        sentences = [self.external.overlap_in_words(name)]
        if name in self.validation.narrowed:
            sentences.append("So the model was refitted on those, with training patients only.")
        sentences += self.external.pairings[name].remarks
        if shift := self.validation.shifts.get(name):
            sentences.append(shift.correction.in_words())
            if shift.far_after is not None and shift.far_after.mean() > 0.2:
                still = "still " * shift.correction.moves
                sentences.append(f"{shift.far_after.mean():.0%} of its samples are {still}far from the training data.")
        return " ".join(sentences)

    def rows(self) -> list[dict[str, Any]]:
        """Of the view `external_cohorts`."""
        found = []
        for model in (*self.modalities, FUSED):
            internal, narrowed = self.internal(model), self.validation.narrowed
            row = {"cohort": self.name, "model": model, "samples": len(self.predictions.filter(model=model))}
            row |= {"refitted": model in narrowed or (model == FUSED and bool(narrowed)), "internal": internal["value"]}
            row |= {"internal_low": internal["low"], "internal_high": internal["high"]}
            found.append(row if model == FUSED else row | self._of_modality(model))
        return found

    def _of_modality(self, name: str) -> dict[str, Any]:
        shared, every = self.external.pairings[name].counts
        row = {"shared_features": shared, "features": every, "finding": self.finding(name)}
        if shift := self.validation.shifts.get(name):
            far = {"far_before": shift.far_before, "far_after": shift.far_after}
            row |= {"shift": shift.correction.size, "correction": shift.correction.method}
            row |= {when: None if mask is None else float(mask.mean()) for when, mask in far.items()}
        return row

    @cached_property
    def _own_folds(self) -> Evaluation:
        if not self.validation.narrowed:
            return self.study
        fusing = self.validation.fusing
        return Evaluation(fusing.run, fusing.candidates, fusing.held_out().filter("scored"))

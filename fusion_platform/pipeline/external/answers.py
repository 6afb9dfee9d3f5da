"""The final models' scores and calls for an external cohort's samples. It is given no label of theirs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core import persistence
from fusion_platform.evaluation.estimates import FUSED
from fusion_platform.fusion.rule import is_scored
from fusion_platform.modalities.contributions import contributions
from fusion_platform.modalities.data import Samples
from fusion_platform.omics.cohort_shift import Correction
from fusion_platform.pipeline.external.pairing import Pairing
from fusion_platform.pipeline.training.fusing import Fusing
from fusion_platform.pipeline.training.joint import joint_of
from fusion_platform.serving.fused_model import FusedModel, Given

UNCORRECTED = f"{FUSED}:uncorrected"


@dataclass(frozen=True)
class Answering:
    fusing: Fusing
    sample_ids: list[str]
    members: dict[str, dict[str, list[str]]]
    """Item names by modality and sample id."""
    pairings: dict[str, Pairing]
    corrections: dict[str, Correction]

    def table(self) -> pl.DataFrame:
        """A row per model and sample. Where values were moved that it could take as they came, also for those."""
        as_given = {name: self._given(name) for name in self.pairings if self.members[name]}
        moved = {name: found for name, found in self.corrections.items() if found.moves and name in as_given}
        given = as_given | {name: self._moved(name, *as_given[name]) for name in moved}
        scores = self._scores(given)
        tables = [self._rows(model, given, scores) for model, one in self.fusing.candidates.items() if one.is_main]
        if moved and all(found.size is not None or self._models[name].takes_any_units for name, found in moved.items()):
            before = scores | self._scores({name: as_given[name] for name in moved})
            tables.append(self._rows(FUSED, as_given, before).with_columns(model=pl.lit(UNCORRECTED)))
        return pl.concat(tables)

    def corrected(self, name: str) -> tuple[Samples, Any]:
        """The samples that have the modality, and their values as its model was given them."""
        rows, values = self._given(name)
        if name in self.corrections and self.corrections[name].moves:
            rows, values = self._moved(name, rows, values)
        ids = [self.sample_ids[row] for row in rows]
        return Samples.unlabelled({sample: self.members[name][sample] for sample in ids}), values

    def contributions(self, names: list[str]) -> Iterator[tuple[str, pl.DataFrame]]:
        """By modality, those behind the scores in `table`."""
        for name in (name for name in names if self.members.get(name)):
            samples, values = self.corrected(name)
            if (table := contributions(self._models[name], values, samples.ids, self.fusing.run.outcome)) is not None:
                yield name, table

    @cached_property
    def _models(self) -> dict[str, Any]:
        run = self.fusing.run
        return {name: trainer.for_serving(run.fold(name, run.splits[-1])) for name, trainer in run.trained.items()}

    def _given(self, name: str) -> tuple[list[int], Any]:
        rows = [row for row, sample in enumerate(self.sample_ids) if sample in self.members[name]]
        samples = Samples.unlabelled({self.sample_ids[row]: self.members[name][self.sample_ids[row]] for row in rows})
        return rows, self.pairings[name].values(self._models[name], samples)

    def _moved(self, name: str, rows: list[int], values: Any) -> tuple[list[int], Any]:
        model = self._models[name]
        return rows, model.with_measured(values, self.corrections[name].apply(model.measured(values)))

    def _scores(self, given: Given) -> dict[str, np.ndarray]:
        """By modality, all samples x the outcome's columns."""
        scores = {name: self._no_scores() for name in given}
        for name, (rows, values) in given.items():
            scores[name][rows] = self._models[name].score(values, scores[name].shape[1])
        return scores

    def _no_scores(self) -> np.ndarray:
        return np.full((len(self.sample_ids), len(self.fusing.run.outcome.columns)), np.nan)

    def _rows(self, model: str, given: Given, by_modality: dict[str, np.ndarray]) -> pl.DataFrame:
        run, names = self.fusing.run, list(self.fusing.candidates[model].variants)
        rule, decision = self._fitted[model]
        scores = np.stack([by_modality.get(name, self._no_scores()) for name in names])
        fused = scores[0]
        if rule:
            joint = joint_of(run, rule, names, run.splits[-1])
            parts, learner = (
                {name: self._models[name] for name in names},
                joint and persistence.load(joint.model().run()),
            )
            fused = (
                FusedModel(run.outcome.columns, parts, rule, decision, learner, run.outcome.name)
                .fuse(given, scores)
                .fused
            )
        samples = pl.DataFrame({"sample_id": self.sample_ids})
        return self.fusing.rows(model, samples, fused, run.outcome.decision_for(decision, is_scored(scores)))

    @cached_property
    def _fitted(self) -> dict[str, Any]:
        return dict(persistence.load(self.fusing.fitted(self.fusing.run.splits[-1]).run()))

"""The steps of early fusion in one split."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.core.keys import key_of
from fusion_platform.fusion.early import EarlyRule, joint_scores
from fusion_platform.modalities.base import Modality, Side, write_scores
from fusion_platform.modalities.data import Fold, Samples
from fusion_platform.store.steps import Step


@dataclass(frozen=True)
class Joint:
    rule: EarlyRule
    sides: list[tuple[Modality, Fold]]
    """Each modality, and its side of the split."""

    def model(self) -> Step:
        key = key_of([modality.model(fold).path.stem for modality, fold in self.sides], self.rule.get_params())
        return self._step("joint_models", key, ".skops", lambda path: persistence.save(self._fit(), path))

    def scores(self) -> Step:
        key = key_of(self.model().path.stem, [(fold.test.ids, fold.test.items) for _, fold in self.sides])
        return self._step("scores", key, ".parquet", self._write_scores)

    def _fit(self) -> Any:
        complete = self._complete("train")
        if len(set(complete[0].y)) < 2:
            raise FusionError("the training samples that have every modality hold fewer than two classes")
        return self.rule.joint_learner().fit(self._joined(complete), complete[0].y, complete[0].patients)

    def _write_scores(self, path: Path) -> None:
        complete, classes = self._complete("test"), len(self.sides[0][1].classes)
        scores = np.empty((0, classes))
        if complete[0]:
            scores = joint_scores(persistence.load(self.model().run()), self._joined(complete), classes)
        write_scores(path, complete[0].ids, scores)

    def _complete(self, side: Side) -> list[Samples]:
        """In each modality, the samples that have them all."""
        everyone: list[Samples] = [getattr(fold, side) for _, fold in self.sides]
        shared = list(set.intersection(*(set(samples.ids) for samples in everyone)))
        return [samples.where(np.isin(samples.ids, shared)) for samples in everyone]

    def _joined(self, complete: list[Samples]) -> np.ndarray:
        return np.hstack(
            [
                modality.load_model(fold).represent(modality.load(fold.features, samples))
                for (modality, fold), samples in zip(self.sides, complete, strict=True)
            ]
        )

    def _step(self, kind: str, key: str, suffix: str, write: Any) -> Step:
        store, name = self.sides[0][0].store, self.sides[0][1].name
        memory = sum(modality.memory(fold) for modality, fold in self.sides)
        return Step(store, store.path(kind, key, suffix), write, f"early fusion, fold {name}", memory)

"""The steps of a rule that learns from the modalities' features, in one split."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.core.fitting_code import fitting_key
from fusion_platform.core.keys import key_of
from fusion_platform.fusion.rule import Rule, side_by_side
from fusion_platform.modalities.data import Fold, Samples
from fusion_platform.modalities.training import Trainer, write_scores
from fusion_platform.outcomes.base import Outcome
from fusion_platform.pipeline.cohort.splitting import Split
from fusion_platform.pipeline.cohort.stage import CohortStage
from fusion_platform.store.steps import Step


@dataclass(frozen=True)
class Joint:
    rule: Rule
    outcome: Outcome
    sides: list[tuple[Trainer, Fold]]
    """Each modality's trainer, and its side of the split."""
    train: Samples
    test: Samples
    """Both hold only the samples that the rule joins."""
    code: str
    """The key of the code that fits it."""

    @property
    def obstacle(self) -> str | None:
        """Why it cannot be fitted."""
        too_alike = "the training samples that have every modality hold fewer than two different labels"
        return None if self.outcome.can_fit(self.train.y) else too_alike

    def model(self) -> Step:
        models = [trainer.model(fold) for trainer, fold in self.sides]
        key = key_of([model.path.stem for model in models], type(self.rule).__name__, self.rule.get_params(), self.code)
        return self._step("joint_models", key, ".skops", self._write_model, models)

    def scores(self) -> Step:
        model = self.model()
        key = key_of(model.path.stem, [(fold.test.ids, fold.test.items) for _, fold in self.sides])
        needs = [model, *(trainer.model(fold) for trainer, fold in self.sides)] if self.test else []
        return self._step("scores", key, ".parquet", self._write_scores, needs)

    def _write_model(self, path: Path) -> None:
        if self.obstacle:
            raise FusionError(self.obstacle)
        parts, has = self._features(self.train, [fold.train for _, fold in self.sides])
        learner = self.rule.joint_learner([part.shape[1] for part in parts if part is not None])
        persistence.save(learner.fit(side_by_side(parts, has), self.train.y, self.train.context(self.outcome)), path)

    def _write_scores(self, path: Path) -> None:
        scores = np.empty((0, len(self.outcome.columns)))
        if self.test:
            learner = persistence.load(self.model().run())
            parts, has = self._features(self.test, [fold.test for _, fold in self.sides])
            scores = learner.scores(side_by_side(parts, has, learner.modality_widths), scores.shape[1], unseen=0)
        write_scores(path, self.test.ids, scores)

    def _features(self, wanted: Samples, by_modality: list[Samples]) -> tuple[list[np.ndarray | None], np.ndarray]:
        """Each modality's features of the wanted samples that have it (None if none has), and which those are."""
        present = [samples.where(np.isin(samples.ids, wanted.ids)) for samples in by_modality]
        parts = [
            trainer.load_model(fold).represent(trainer.modality.load(fold.features, samples)) if samples else None
            for (trainer, fold), samples in zip(self.sides, present, strict=True)
        ]
        return parts, _has(wanted, by_modality)

    def _step(self, kind: str, key: str, suffix: str, write: Callable[[Path], None], needs: list[Step]) -> Step:
        store, name = self.sides[0][0].store, self.sides[0][1].name
        features = [fold.features for _, fold in self.sides]
        memory = sum(trainer.memory(fold) for trainer, fold in self.sides)
        return Step(
            store, store.path(kind, key, suffix), write, [*features, *needs], f"joint model, fold {name}", memory
        )


def joint_of(run: CohortStage, rule: Rule | None, names: list[str], split: Split) -> Joint | None:
    """None for a rule that takes scores alone, and where one of the modalities is missing from the split."""
    if rule is None or rule.needs != "features":
        return None
    sides = [(run.trainers[name], fold) for name in names for fold in run.folds(name, [split])]
    if len(sides) < len(names):
        return None
    train, test = run.cohort.samples(None, split.train), run.cohort.samples(None, split.test)
    train = train.where(rule.joins(_has(train, [fold.train for _, fold in sides])))
    test = test.where(rule.joins(_has(test, [fold.test for _, fold in sides])))
    return Joint(
        rule, run.outcome, sides, train, test, fitting_key([Joint, type(rule), type(run.outcome)], rule.get_params())
    )


def _has(everyone: Samples, by_modality: list[Samples]) -> np.ndarray:
    return np.stack([np.isin(everyone.ids, samples.ids) for samples in by_modality])

"""The whole model of a study."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fusion_platform.core.part import Part
from fusion_platform.fusion.decision import Decision
from fusion_platform.fusion.early import EarlyRule, joint_scores
from fusion_platform.fusion.rule import Rule, is_scored


@dataclass(frozen=True)
class Answers:
    probabilities: np.ndarray
    """Samples x classes."""
    predicted: np.ndarray
    """Class numbers."""
    sets: np.ndarray
    """Samples x classes: whether the class is in the sample's conformal set."""
    scores: np.ndarray
    """Modalities x samples x classes; NaN where a sample lacks the modality, or the modality never saw the class."""
    weights: np.ndarray
    """Modalities x samples: each modality's share of the answer."""


class FusedModel(Part):
    """Each modality's fitted model, by name, the rule that fuses them in that order, and how a class is called."""

    def __init__(
        self,
        classes: list[str],
        modalities: dict[str, Any],
        rule: Rule,
        decision: Decision,
        joint: Any = None,
    ) -> None:
        self.classes = classes
        self.modalities = modalities
        self.rule = rule
        self.decision = decision
        self.joint = joint

    def answer(self, given: dict[str, tuple[list[int], Any]], count: int) -> Answers:
        """`given` has, by modality, which of the `count` samples have it and their prepared values."""
        scores = np.full((len(self.modalities), count, len(self.classes)), np.nan)
        for layer, (name, model) in zip(scores, self.modalities.items(), strict=True):
            if name in given:
                rows, values = given[name]
                layer[rows] = model.score(values, len(self.classes))
        fused = self.rule.predict_proba(scores)
        complete = is_scored(scores).all(axis=0)
        if self.joint and isinstance(self.rule, EarlyRule) and complete.any():
            joint = joint_scores(self.joint, self._joined(given, np.flatnonzero(complete)), len(self.classes))
            fused[complete] = self.rule.levelled_joint(joint)
        return Answers(fused, self.decision.predict(fused), self.decision.sets(fused), scores, self.rule.shares(scores))

    def _joined(self, given: dict[str, tuple[list[int], Any]], wanted: np.ndarray) -> np.ndarray:
        parts = []
        for name, model in self.modalities.items():
            rows, values = given[name]
            positions = {row: position for position, row in enumerate(rows)}
            parts.append(model.represent(values)[[positions[row] for row in wanted]])
        return np.hstack(parts)

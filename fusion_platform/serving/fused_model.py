"""The whole model of a study."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fusion_platform.core.part import Part
from fusion_platform.fusion.rule import Rule, is_scored, side_by_side
from fusion_platform.modalities.contributions import contributions
from fusion_platform.outcomes.base import Calls, Outcome, find_outcome

Given = dict[str, tuple[list[int], Any]]
"""By modality, the rows of the samples that have it, in rising order, and their prepared values."""


@dataclass(frozen=True)
class Answers:
    fused: np.ndarray
    """Samples x the outcome's columns."""
    scores: np.ndarray
    """Modalities x samples x columns; NaN where a sample lacks the modality, or the modality never saw the class."""
    weights: np.ndarray
    """Modalities x samples: each modality's share of the answer."""


class FusedModel(Part):
    """Each modality's fitted model, by name, the rule that fuses them in that order, and the outcome's decision."""

    outcome_name = "class"
    """For a model of format 1, which stores none."""

    def __init__(
        self,
        classes: list[str],
        modalities: dict[str, Any],
        rule: Rule,
        decision: Calls,
        joint: Any,
        outcome_name: str,
    ) -> None:
        """`classes` are the outcome's columns."""
        self.classes = classes
        self.modalities = modalities
        self.rule = rule
        self.decision = decision
        self.joint = joint
        self.outcome_name = outcome_name

    @property
    def outcome(self) -> Outcome:
        return find_outcome(self.outcome_name)(self.classes)

    def answer(self, given: Given, count: int) -> Answers:
        scores = np.full((len(self.modalities), count, len(self.classes)), np.nan)
        for layer, (name, model) in zip(scores, self.modalities.items(), strict=True):
            if name in given:
                rows, values = given[name]
                layer[rows] = model.score(values, len(self.classes))
        return self.fuse(given, scores)

    def fuse(self, given: Given, scores: np.ndarray) -> Answers:
        """From the modalities' `scores` of the samples given."""
        joint = self._joint_scores(given, is_scored(scores)) if self.joint else None
        return Answers(self.rule.combine(scores, joint), scores, self.rule.shares(scores))

    def contributions(self, given: Given, count: int) -> list[list[dict[str, Any]]]:
        """For each sample, rows like those of the view `contributions`."""
        found: list[list[dict[str, Any]]] = [[] for _ in range(count)]
        for name, (samples, values) in given.items():
            rows = contributions(self.modalities[name], values, samples, self.outcome)
            for row in () if rows is None else rows.iter_rows(named=True):
                found[row.pop("sample_id")].append({"modality": name} | row)
        return found

    def _joint_scores(self, given: Given, has: np.ndarray) -> np.ndarray:
        joint, joined = np.full((has.shape[1], len(self.classes)), np.nan), self.rule.joins(has)
        if joined.any():
            parts = [
                model.represent(given[name][1])[joined[given[name][0]]] if rows.any() else None
                for (name, model), rows in zip(self.modalities.items(), has, strict=True)
            ]
            features = side_by_side(parts, has[:, joined], self.joint.modality_widths)
            joint[joined] = self.joint.scores(features, len(self.classes), unseen=0)
        return joint

"""The steps from one sample's features to its answer, in numbers that a reader can check."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core.grouping import lists_by_key
from fusion_platform.evaluation.blocks import Block, Table
from fusion_platform.fusion.rule import is_scored
from fusion_platform.serving.fused_model import FusedModel


class Workings:
    def __init__(self, model: FusedModel, answer: Mapping[str, Any]) -> None:
        """`answer` is a row of the answer table, with its `contributions`."""
        self.model, self.answer, self.outcome = model, answer, model.outcome
        self.brief, self.sentence, self.column = self.outcome.in_words(answer)
        self.subject = model.classes[self.column] if len(model.classes) > 1 else f"the {model.classes[0]}"
        listed = [[answer[f"score_{name}_{column}"] for column in model.classes] for name in model.modalities]
        scores = np.array(listed, float)[:, None]
        has = is_scored(scores)
        self.decision = self.outcome.decision_for(model.decision, has)
        self.fused = np.array([answer[self.outcome.answer_column(column)] for column in model.classes])
        values, factors, self.start = model.rule.as_a_sum(scores)
        given = {name: row for row, name in enumerate(model.modalities) if has[row, 0]}
        self.own, self.weighed = ({name: every[row, 0] for name, row in given.items()} for every in (scores, values))
        self.weights = {name: float(factors[row, 0]) for name, row in given.items()}

    @property
    def conflict(self) -> str | None:
        return self.outcome.conflict(self.decision, self.own)

    def reasons(self) -> list[Block]:
        return self.outcome.reasons(self.decision, self.answer)

    def fusion(self) -> list[Block]:
        word, total = self.outcome.score_word, sum(self.weights[n] * values for n, values in self.weighed.items())
        if not np.allclose(self.start + total, self.fused):
            how = f"The modalities were fused by {self.model.rule.in_words}. For this sample that is no weighted sum."
            return [how, self._table(self.own, {"Fused": self.fused})]
        start = f"{self._number(self.start)} plus " * bool(self.start)
        adding = f"The fused {word} is {start}the sum of each modality's times its weight."
        weighed = self._table(self.weighed, {"Fused": self.fused}, self.weights)
        if self._table(self.own, {}).data.equals(self._table(self.weighed, {}).data):
            return [adding, weighed]
        steps = ["Each is moved to a common starting point, so that having a modality is no evidence."]
        if any(np.isnan(own).any() for own in self.own.values()):
            steps.append("A class that it never saw takes the others' probability, or else its share in training.")
        steps += ["The training mean is taken off."] * bool(self.start)
        return [self._table(self.own, {}), " ".join([*steps, adding]), weighed]

    def features(self) -> list[Table]:
        """For each modality that can say, the rows that add up to its score."""
        column, tables = self.model.classes[self.column], []
        rows = lists_by_key((row["modality"], row) for row in self.answer["contributions"] if row["class"] == column)
        for name, own in rows.items():
            sizes = [row["contribution"] for row in own]
            shown = {
                "Feature": [*(row["symbol"] for row in own), "Sum"],
                "Adds": [self._number(size, "+") for size in (*sizes, sum(sizes))],
            }
            tables.append(Table(name, f"{name}: {own[0]['scale']}", pl.DataFrame(shown)))
        return tables

    def _table(
        self, scores: dict[str, np.ndarray], last: dict[str, np.ndarray], weights: dict[str, float] | None = None
    ) -> Table:
        """A row for each class, since those have the longer names and may be many."""
        columns = {"": self.model.classes + ["Weight"] * bool(weights)}
        for name, values in (scores | last).items():
            heading = f"{name} " if name in scores else name  # a modality may be called `Fused`
            columns[heading] = ["never seen" if np.isnan(value) else self._number(value) for value in values]
            columns[heading] += [f"{weights[name]:.3f}" if heading != name else ""] if weights else []
        return Table("scores", "", pl.DataFrame(columns))

    def _number(self, value: float, sign: str = "") -> str:
        """Three decimals, or more for an amount in small units."""
        size = max(abs(self.fused).max(), abs(self.start)) if self.outcome.has_units else 1
        return f"{value:{sign}z.{max(3, 3 - int(np.floor(np.log10(size or 1))))}f}"

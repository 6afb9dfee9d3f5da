"""Classification. `y` holds class numbers, and the scores are each class's probability."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.part import located
from fusion_platform.evaluation.blocks import Block
from fusion_platform.evaluation.estimates import Draws, Estimates
from fusion_platform.evaluation.metrics import class_aucs
from fusion_platform.evaluation.shortcuts import errors_removed, variance_explained
from fusion_platform.learners.selection.rankings import SELECTIONS
from fusion_platform.learners.tabular.methods import LEARNERS, REDUCTIONS
from fusion_platform.outcomes.base import FEWEST_PATIENTS, Outcome
from fusion_platform.outcomes.classes import metrics, reasons
from fusion_platform.outcomes.classes.decision import Decision


class Classes(Outcome):
    name = "class"
    most_labels = 50
    learners, selections, reductions, signature = LEARNERS, SELECTIONS, REDUCTIONS, "mrmr-f"
    bag_learners = located(
        "learners.bags",
        mean="pooling:MeanPooling",
        votes="votes:TileVotes",
        attention="attention:GatedAttention",
        forest="forest:TileForest",
        histograms="histograms:TileHistograms",
        finetune="fine_tuning:FineTunedVotes",
    )
    rules = located(
        "fusion",
        auto="learned:AutoRule",
        mean="probabilities:MeanRule",
        f1="f1:F1Rule",
        convex="learned:ConvexRule",
        stacking="learned:LinearStacker",
        logistic="learned:LogisticStacker",
        early="early:EarlyRule",
        intermediate="intermediate:IntermediateClasses",
    )
    headings: ClassVar = metrics.HEADINGS
    headline = ("samples", "errors", "accuracy", "macro_f1", "weighted_f1", "auc")
    compared = ("auc", "accuracy", "errors", "brier")
    score_word, group_word = "probability", "class"
    review = "fusion_platform.outcomes.classes.review:ClassReview"

    @classmethod
    def of(cls, labels: list[str], **settings: Any) -> Self:
        if len(labels) < 2:
            raise FusionError(f"A study needs two classes with data and folds, but has {some_of(labels) or 'none'}.")
        if settings.get("positive") not in (None, *labels):
            raise FusionError(f"evaluation.positive: {settings['positive']!r} is none of {', '.join(labels)}.")
        return cls(labels, **settings)

    @property
    def telling_columns(self) -> list[int]:
        return [self._shown_class] if len(self.columns) == 2 else super().telling_columns

    def targets(self, labels: pl.Series) -> np.ndarray:
        return labels.cast(pl.Enum(self.columns)).to_physical().cast(pl.Int64).to_numpy()

    def knows(self, label: str) -> bool:
        return label in self.columns

    @property
    def groups(self) -> list[str]:
        return self.columns

    def group_numbers(self, y: np.ndarray) -> np.ndarray:
        return y

    def case_mix(self, y: np.ndarray) -> tuple[list[str], np.ndarray]:
        return self.columns, y

    def learnable(self, patients: np.ndarray) -> np.ndarray:
        enough = patients >= FEWEST_PATIENTS
        return enough & (enough.sum() >= 2)

    def indicators(self, y: np.ndarray) -> np.ndarray:
        return np.eye(len(self.columns))[y]

    def discrimination(
        self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None
    ) -> np.ndarray:
        return class_aucs(y, scores, weights, strata)

    def draws(self, rows: pl.DataFrame, weights: np.ndarray) -> Draws:
        return metrics.draws(rows, weights, self.columns, self.positive)

    def explained_by(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return variance_explained(values, y)

    def explained_by_variable(self, variable: np.ndarray, y: np.ndarray) -> float:
        return errors_removed(variable, y)

    @property
    def needs_out_of_fold(self) -> bool:
        return bool(self.coverage or self.threshold)

    def decision(self) -> Decision:
        return Decision(self.coverage, self.columns.index(self.positive) if self.positive else None, self.threshold)

    def calls(self, decision: Decision, scores: np.ndarray, with_sets: bool = True) -> pl.DataFrame:
        called, set_type = decision.predict(scores), pl.Array(pl.Boolean, len(self.columns))
        sets = decision.sets(scores) if with_sets else [None] * len(scores)
        predicted = pl.Series(self.columns).gather(called)
        return pl.DataFrame({"called": called, "predicted": predicted, "in_set": pl.Series(sets, dtype=set_type)})

    def answer(self, decision: Decision, scores: np.ndarray) -> dict[str, Any]:
        classes = np.array(self.columns, dtype=object)
        return {
            "predicted": classes[decision.predict(scores)].tolist(),
            **super().answer(decision, scores),
            "conformal_set": [classes[members].tolist() for members in decision.sets(scores)],
        }

    def hedged(self, answer: dict[str, Any], far: np.ndarray) -> dict[str, Any]:
        sets = zip(answer["conformal_set"], far, strict=True)
        return answer | {"conformal_set": [list(self.columns) if is_far else members for members, is_far in sets]}

    def answer_column(self, column: str) -> str:
        return f"probability_{column}"

    def in_words(self, answer: Mapping[str, Any]) -> tuple[str, str, int]:
        called = answer["predicted"]
        sentence = (
            f"Probability {answer[self.answer_column(called)]:.3f}. Classes that the model does not rule out: "
            f"{', '.join(answer['conformal_set'])}. "
            f"It chooses among {', '.join(self.columns)} only, whatever the sample."
        )
        return called, sentence, self.columns.index(called)

    def reasons(self, decision: Decision, answer: Mapping[str, Any]) -> list[Block]:
        return reasons.reasons(decision, self.columns, answer)

    def conflict(self, decision: Decision, scores: Mapping[str, np.ndarray]) -> str | None:
        return reasons.conflict(decision, self.columns, scores)

    def cuts(self, decision: Decision) -> dict[str, float]:
        return {} if decision.cut_ is None else {str(self.positive): decision.cut_}

    def long_form(self, rows: pl.DataFrame) -> pl.DataFrame:
        number = pl.col("class").cast(pl.Enum(self.columns)).to_physical()
        return super().long_form(rows).with_columns(pl.col("in_set").arr.get(number))

    def summary(self, rows: pl.DataFrame) -> dict[str, Any]:
        errors = int((rows["label"] != rows["predicted"]).sum())
        return {"errors": errors, "accuracy": 1 - errors / len(rows)} | super().summary(rows)

    def verdict(self, estimates: Estimates, scheme: str = "cv") -> str:
        rows, right = estimates.fused(scheme), estimates.shown("accuracy", scheme, ".1%")
        has_area = estimates.pooled("fused", "auc", scheme)["value"] is not None
        area = estimates.shown("auc", scheme)
        commonest = rows["label"].value_counts()["count"].to_numpy().max() / len(rows)
        what = "samples" if rows["sample_id"].is_unique().all() else "predictions"
        where = "external" if scheme == "external" else "held-out"
        text = (
            f"The model is right on {right} of {len(rows)} {where} {what}, against {commonest:.1%} for always naming "
            f"the commonest class.{f' Its AUC is {area}.' * has_area}"
        )
        if self.positive:
            found, cleared = (estimates.shown(metric, scheme, ".1%") for metric in ("sensitivity", "specificity"))
            text += f" For {self.positive}, sensitivity is {found} and specificity {cleared}."
        return text

    def blocks(self, estimates: Estimates) -> dict[str, list[Block]]:
        from fusion_platform.outcomes.classes import report

        return report.blocks(estimates, self.columns, self._shown_class, self.coverage)

    def picture(self, estimates: Estimates) -> bytes:
        from fusion_platform.evaluation.plots import png
        from fusion_platform.outcomes.classes.plots import roc

        return png(roc, estimates.main_models, self.columns, self._shown_class)

    def methods(self) -> list[str]:
        sentences = ["The AUC is the mean over classes of each class against the rest."]
        if self.threshold:
            aim = (
                "to maximise Youden's index" if self.threshold == "youden" else f"for {self.threshold:.0%} sensitivity"
            )
            sentences.append(f"The threshold for calling {self.positive} was set {aim} on out-of-fold training scores.")
        if self.coverage:
            sentences.append(
                f"Class-conditional {self.coverage:.0%} conformal sets were calibrated on out-of-fold scores."
            )
        return sentences

    def card(self, decision: Decision) -> str:
        text = f"It chooses among {', '.join(self.columns)}, whatever the sample is."
        if decision.cut_ is not None:
            text += f" It calls {self.positive} from a probability of {decision.cut_:.3f}."
        if self.coverage:
            text += (
                f" Its conformal sets aim to hold the true class for {100 * self.coverage:g}% of each class's samples."
            )
        return text

    @property
    def _shown_class(self) -> int:
        return self.columns.index(self.positive or self.columns[-1])

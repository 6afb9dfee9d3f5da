"""All that depends on what is predicted. Nothing else asks which outcome a study has."""

import importlib
import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.part import Part
from fusion_platform.core.persistence import modules_in
from fusion_platform.evaluation.blocks import Block
from fusion_platform.evaluation.estimates import Draws, Estimates
from fusion_platform.evaluation.metrics import mean_over_columns
from fusion_platform.evaluation.shortcuts import FEWEST_SAMPLES

FEWEST_PATIENTS = 3
"""Of a group in a modality: one to hold out, one for the inner folds, and one to train on."""


class Calls(Part):
    """Turns scores into an answer. It is fitted on out-of-fold scores of training samples. This one adds nothing."""

    def fit(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Self:
        """`weights` says how many of the samples to come each of these stands for."""
        return self


class Outcome(Part):
    """A label is text, `y` is the array that learners fit, and `scores` is samples x `columns`.

    In a table of predictions these are the columns `label`, `y` and `scores`, beside those of `calls`.
    """

    name: ClassVar[str]
    """In the study file."""
    most_labels: ClassVar[float] = math.inf
    evaluation_keys: ClassVar[tuple[str, ...]] = ("coverage", "positive", "threshold")
    """The keys of `[evaluation]` that `of` takes. Another outcome's key is an error."""
    # The methods that a study can name, as `module:Class`. The first learner and rule are the defaults.
    learners: ClassVar[Mapping[str, str]]
    bag_learners: ClassVar[Mapping[str, str]] = {}
    selections: ClassVar[Mapping[str, str]] = {}
    reductions: ClassVar[Mapping[str, str]] = {}
    rules: ClassVar[Mapping[str, str]] = {"mean": "fusion_platform.fusion.rule:Rule"}
    prior_fitter: ClassVar[str | None] = None
    """For `[transfer]`: the `module:function` that turns other studies' samples into a `Context.prior`."""
    signature: ClassVar[str | None] = None
    """The selection behind the signature that every omics modality gets unasked."""

    headings: ClassVar[Mapping[str, str]]
    """Of each metric that `draws` gives."""
    headline: ClassVar[tuple[str, ...]]
    """The metrics of the main table. The last is the primary one: the mean of `discrimination` over the columns."""
    compared: ClassVar[tuple[str, ...]]
    """The metrics of paired tests, the primary one first."""
    chance: ClassVar[float] = 0.5
    """The primary metric of scores that know nothing."""
    score_word: ClassVar[str] = "score"
    group_word: ClassVar[str] = "group"
    review: ClassVar[str] = "fusion_platform.outcomes.review:Review"
    """The `module:Class` through which the viewer reads its published answers."""
    has_units: ClassVar[bool] = False
    """Its scores are in the labels' unit, and so may be of any size."""

    def __init__(
        self, columns: list[str], coverage: float | None = None, positive: str | None = None, threshold: Any = None
    ) -> None:
        """The last three are the study's `[evaluation]` keys."""
        self.columns = columns
        self.coverage = coverage
        self.positive = positive
        self.threshold = threshold

    @classmethod
    def of(cls, labels: list[str], **settings: Any) -> Self:
        """For a cohort whose distinct labels these are. Raises if they, or the settings, cannot make a study."""
        return cls([cls.name], **settings)

    def for_cohort(self, labels: pl.Series) -> Self:
        """With its defaults settled by the cohort's labels, one for each patient. Raises if they are too few."""
        return self

    @property
    def primary(self) -> str:
        return self.headline[-1]

    @property
    def telling_columns(self) -> list[int]:
        """The numbers of the columns that are worth showing. Of two that mirror each other, one says it all."""
        return list(range(len(self.columns)))

    # The target

    def targets(self, labels: pl.Series) -> np.ndarray:
        raise NotImplementedError

    def knows(self, label: str) -> bool:
        """Whether a model of this outcome can be tested on the label."""
        return True

    def contradicts(self, earlier: str, later: str) -> bool:
        """Whether a sample's later label shows its earlier one to have been wrong."""
        return earlier != later

    @property
    def groups(self) -> list[str]:
        """What folds are stratified by, and samples counted by."""
        return ["all"]

    @property
    def needed_groups(self) -> list[str]:
        """Those that every training set must have."""
        return self.groups

    def group_numbers(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y), int)

    def case_mix(self, y: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The sorts of patient whose shares another cohort's features may show, and each sample's number among them."""
        return ["all"], np.zeros(len(y), int)

    def learnable(self, patients: np.ndarray) -> np.ndarray:
        """Which groups a modality learns from, given its patients in each. None, if it is to be set aside."""
        return np.full(len(patients), patients.sum() >= FEWEST_PATIENTS)

    def can_fit(self, y: np.ndarray) -> bool:
        return len(np.unique(y, axis=0)) > 1

    # The evaluation

    def indicators(self, y: np.ndarray) -> np.ndarray:
        """Samples x columns: numbers that good scores rise with."""
        raise NotImplementedError

    def discrimination(
        self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray, strata: np.ndarray | None = None
    ) -> np.ndarray:
        """Draws x columns: how well scores order the samples of each stratum. `weights` is draws x samples."""
        raise NotImplementedError

    def primary_draws(self, rows: pl.DataFrame, weights: np.ndarray) -> np.ndarray:
        y, scores, strata = (rows[name].to_numpy() for name in ("y", "scores", "stratum"))
        return mean_over_columns(self.discrimination(y, scores, weights, strata))

    def draws(self, rows: pl.DataFrame, weights: np.ndarray) -> Draws:
        """Every metric of these predictions, in each bootstrap draw."""
        primary = self.primary_draws(rows, weights)
        return {("samples", None): (weights.sum(axis=1), None), (self.primary, None): (primary, None)}

    def explained_by(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """For each column of samples x features, how much of the label it is, from 0 to 1."""
        target = self.indicators(y)[:, 0]
        centred = np.nan_to_num(values - np.nanmean(values, axis=0))
        products = (target - target.mean()) @ centred
        return products**2 / ((centred**2).sum(axis=0) * target.var() * len(y) + 1e-30) * (len(y) >= FEWEST_SAMPLES)

    def explained_by_variable(self, variable: np.ndarray, y: np.ndarray) -> float:
        """The same for one clinical variable, which is numbers or text."""
        return float(self.explained_by(variable[:, None], y)[0]) if variable.dtype.kind == "f" else 0.0

    @classmethod
    def given_column(cls) -> str | None:
        """The heading of another model's one score, such as `risk`. None where that gives probabilities of classes."""
        return None if cls.score_word == "probability" else cls.score_word

    def rescaling(self, given: np.ndarray, y: np.ndarray | None) -> tuple[float, float]:
        """What to subtract from another model's one score, and then to multiply it by, for it to be on our scale.

        `given` are the training samples' scores. `y` is None where their labels must not be used.
        """
        return 0.0, 1.0

    # The answer

    @property
    def needs_out_of_fold(self) -> bool:
        """Whether its `decision` learns anything."""
        return False

    def decision(self) -> Any:
        return Calls()

    def fit_by_modalities(
        self, decision: Any, y: np.ndarray, has: np.ndarray, scores_from: Callable[[np.ndarray], np.ndarray] | None
    ) -> None:
        """Let a fitted decision learn from all training samples. `has` is modalities x samples.

        Only the registered model has `scores_from`. Given a mask of modalities, it returns the out-of-fold scores that
        they alone give, with NaN for a sample that lacks one of them.
        """

    def decision_for(self, decision: Any, has: np.ndarray) -> Any:
        """The decision for samples with these modalities."""
        return decision

    def calls(self, decision: Any, scores: np.ndarray, with_sets: bool = True) -> pl.DataFrame:
        """The columns that a decision adds to predictions, among them `predicted`, as text."""
        return pl.DataFrame({"predicted": [f"{score:.4g}" for score in scores[:, 0]]})

    def answer(self, decision: Any, scores: np.ndarray) -> dict[str, Any]:
        """The columns in which a registered model answers."""
        return {self.answer_column(name): column for name, column in zip(self.columns, scores.T, strict=True)}

    def hedged(self, answer: dict[str, Any], far: np.ndarray) -> dict[str, Any]:
        """`answer`, less its promises of coverage, which do not hold for the samples that are `far` from training."""
        return answer

    def answer_column(self, column: str) -> str:
        return column

    def in_words(self, answer: Mapping[str, Any]) -> tuple[str, str, int]:
        """For a case report: the answer in brief, a sentence on it, and the column whose evidence is pictured."""
        return f"{answer[self.answer_column(self.columns[0])]:.3g}", "", 0

    def reasons(self, decision: Any, answer: Mapping[str, Any]) -> list[Block]:
        """For a case report: how the fused scores became the rest of the answer."""
        return []

    def conflict(self, decision: Any, scores: Mapping[str, np.ndarray]) -> str | None:
        """How the modalities disagree on one sample, if they do. `scores` has each one's columns."""
        return None

    def cuts(self, decision: Any) -> dict[str, float]:
        """The scores at which a fitted decision changes its call, by what it calls from there on."""
        return {}

    def long_form(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A row per prediction and column, which the stored tables call `class`, with its score as `probability`."""
        return pl.concat(
            rows.with_columns(pl.lit(name).alias("class"), probability=pl.col("scores").arr.get(number))
            for number, name in enumerate(self.columns)
        )

    def tables(self, rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
        """Its own published tables of these predictions, by name. The report shows the first.

        `store.tables.SCHEMAS` picks their columns.
        """
        return {}

    def summary(self, rows: pl.DataFrame) -> dict[str, Any]:
        """A few figures of a champion's predictions, which have `label`, `predicted`, `y`, `scores` and `stratum`."""
        value = float(self.primary_draws(rows, np.ones((1, len(rows))))[0])
        return {self.primary: None if math.isnan(value) else value}

    # The report

    def verdict(self, estimates: Estimates, scheme: str = "cv") -> str:
        """The fused model's main figures, as sentences."""
        count, heading = len(estimates.fused(scheme)), self.headings[self.primary]
        where = "external" if scheme == "external" else "held-out"
        return f"On {count} {where} samples, the model's {heading} is {estimates.shown(self.primary, scheme)}."

    def blocks(self, estimates: Estimates) -> dict[str, list[Block]]:
        """What it adds to the report, by section."""
        return {}

    def picture(self, estimates: Estimates) -> bytes | None:
        """A PNG of the main result, for the web UI."""
        return None

    def methods(self) -> list[str]:
        """Sentences on its decision and its metrics, for the methods paragraph."""
        return []

    def card(self, decision: Any) -> str:
        """What a registered model does, for its card."""
        return f"It predicts {', '.join(self.columns)}."


def opposite_sides(scores: Mapping[str, np.ndarray], average: float) -> str | None:
    """A `conflict` between single scores: some lie above that of the average patient, and some below."""
    above, below = ([name for name, own in scores.items() if side * (own[0] - average) > 0] for side in (1, -1))
    if above and below:
        return f"it is above the training average by {' and '.join(above)}, and below it by {' and '.join(below)}"
    return None


@cache
def find_outcome(name: str) -> type[Outcome]:
    def known() -> dict[str, type[Outcome]]:
        return {part.name: part for part in Part.by_name.values() if issubclass(part, Outcome) and "name" in vars(part)}

    for module in modules_in(__package__):
        if name not in known():
            importlib.import_module(module)
    if name not in known():
        raise FusionError(f"labels.outcome: unknown outcome {name!r}. Choose from {', '.join(known())}.")
    return known()[name]

"""Which figures a study gets: every model's, the paired comparisons, and the fused model's by subgroup."""

from functools import cached_property

import polars as pl

from fusion_platform.evaluation.estimates import FUSED, Estimates, Row, Scorer, as_frame
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.pipeline.training.compared_models import Candidate
from fusion_platform.store.tables import SCHEMAS

ENOUGH_PATIENTS = 50
"""For a modality to count as the best. Half of the largest modality's patients are enough too."""
AGE_GROUPS = {"under 50": 50, "50 to 59": 60, "60 to 69": 70, "70 and over": float("inf")}


class Evaluation(Estimates):
    def __init__(self, run: StudyRun, candidates: dict[str, Candidate], predictions: pl.DataFrame) -> None:
        scorer = Scorer(run.outcome, run.study.evaluation.resamples, run.study.seed)
        super().__init__(scorer, predictions.with_columns(stratum=_strata(run)), list(run.trained))
        self.run, self.outcome, self.candidates = run, run.outcome, candidates
        self.heading = run.outcome.headings[run.outcome.primary]

    @property
    def of_familiar_input(self) -> pl.DataFrame:
        return self.predictions.filter(pl.col("scheme") != "site", ~pl.col("strange"))

    def primary(self, model: str = FUSED, scheme: str = "cv") -> Row:
        return self.pooled(model, self.outcome.primary, scheme)

    @cached_property
    def best_single(self) -> str:
        """By the primary metric, among the modalities whose figure is not that of a lucky few."""
        patients = {name: self.rows(name)["person"].n_unique() for name in self.run.trained}
        enough = min(ENOUGH_PATIENTS, max(patients.values()) / 2)
        rivals = [name for name, count in patients.items() if count >= enough]
        return max(rivals, key=lambda name: self.primary(name)["value"] or 0)

    @cached_property
    def comparisons(self) -> pl.DataFrame:
        """Fusion against each modality and, on the study's own splits, each candidate against the model it varies."""
        singles = list(self.run.trained) if len(self.run.trained) > 1 else []
        schemes = self.predictions["scheme"].unique(maintain_order=True)
        pairs = [(scheme, FUSED, name) for scheme in schemes for name in singles]
        pairs += [("cv", model, c.against) for model, c in self.candidates.items() if c.against]
        rows = (
            {"scheme": scheme, "model": model, "against": against} | row
            for scheme, model, against in pairs
            for row in self.scorer.compare(self.rows(model, scheme), self.rows(against, scheme))
        )
        return as_frame(rows, " ".join(SCHEMAS["comparisons"]))

    @cached_property
    def subgroups(self) -> pl.DataFrame:
        rows = self.rows(FUSED).with_columns(
            age=pl.coalesce(pl.when(pl.col("age") < end).then(pl.lit(name)) for name, end in AGE_GROUPS.items()),
            modalities=self.run.cohort.pattern(self.run.trained),
        )
        if isinstance(self.run.study.evaluation.folds, int):
            # A small subgroup has few pairs within a fold, and stratified folds hardly differ in their priors.
            rows = rows.with_columns(stratum=0)
        groupings = [name for name in ("modalities", "sex", "age", "batch", "site") if rows[name].n_unique() > 1]
        found = (
            {"grouping": grouping, "subgroup": subgroup} | row
            for grouping in groupings
            for (subgroup,), part in rows.drop_nulls(grouping).sort(grouping).group_by(grouping, maintain_order=True)
            for row in self.scorer.figures(part)
            if row["class"] is None
        )
        return as_frame(found, " ".join(SCHEMAS["subgroups"]))


def _strata(run: StudyRun) -> pl.Expr:
    """A number for each set of predictions among which the primary metric compares samples.

    That is the fold: each fold's model starts from its own class shares, which fall as the held-out fold's rise. Folds
    are pooled only if they were evened to the same shares, or none holds two labels.
    """
    pooled = pl.lit(any(split.evened for split in run.splits)) & (pl.col("scheme") == "cv")
    pooled |= pl.col("label").n_unique().over("scheme", "fold").max().over("scheme") < 2
    return pl.when(pooled).then(0).otherwise(pl.col("fold").rank("dense"))

"""Which figures a study gets: every model's, the paired comparisons, and the fused model's by subgroup."""

from collections.abc import Iterable
from functools import cached_property

import polars as pl

from fusion_platform.evaluation.estimates import POOLED, Row, Scorer, by_model_and_fold, by_subgroup
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.pipeline.training.compared_models import FUSED, Candidate
from fusion_platform.store.tables import SCHEMAS

ENOUGH_PATIENTS = 50
"""For a modality to count as the best. Half of the largest modality's patients are enough too."""
AGE_GROUPS = {"under 50": 50, "50 to 59": 60, "60 to 69": 70, "70 and over": float("inf")}


class Evaluation:
    def __init__(self, run: StudyRun, candidates: dict[str, Candidate], predictions: pl.DataFrame) -> None:
        self.run = run
        self.candidates = candidates
        self.predictions = predictions.with_columns(stratum=_strata(run))
        spec = run.study.evaluation
        self.scorer = Scorer(run.cohort.classes, spec.positive, spec.resamples, run.study.seed)

    def rows(self, model: str, scheme: str = "cv") -> pl.DataFrame:
        return self.predictions.filter(model=model, scheme=scheme)

    @cached_property
    def figures(self) -> pl.DataFrame:
        """`class` is null in the figures of a whole model."""
        return _frame(by_model_and_fold(self.scorer, self.predictions), SCHEMAS["metrics"] | {"class": pl.String()})

    def pooled(self, model: str, metric: str, scheme: str = "cv") -> Row:
        """`value`, `low` and `high`, which are None where there is no such figure."""
        return self._pooled.get((scheme, model, metric), dict.fromkeys(("value", "low", "high")))

    @cached_property
    def best_single(self) -> str:
        """By AUC, among the modalities whose AUC is not that of a lucky few."""
        patients = {name: self.rows(name)["person"].n_unique() for name in self.run.trained}
        enough = min(ENOUGH_PATIENTS, max(patients.values()) / 2)
        rivals = [name for name, count in patients.items() if count >= enough]
        return max(rivals, key=lambda name: self.pooled(name, "auc")["value"] or 0)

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
        return _frame(rows, SCHEMAS["comparisons"])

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
        return _frame(by_subgroup(self.scorer, rows, groupings), SCHEMAS["subgroups"])

    @cached_property
    def doubtful(self) -> pl.DataFrame:
        """Samples on which the modalities disagree, or all contradict the label: each one's call, and fusion's."""
        names = list(self.run.trained)
        calls = self.predictions.filter(pl.col("model").is_in([*names, FUSED]), pl.col("scheme") != "site")
        keys = ["sample_id", "fold", "label"]
        wide = calls.with_columns(pl.format("{} calls", "model").alias("model")).pivot(
            "model", on_columns=[f"{name} calls" for name in (*names, FUSED)], index=keys, values="predicted"
        )
        said = pl.concat_list(f"{name} calls" for name in names).list.drop_nulls()
        finding = (
            pl.when(~said.list.contains(pl.col("label")))
            .then(pl.lit("all contradict the label"))
            .when(said.list.n_unique() > 1)
            .then(pl.lit("modalities disagree"))
        )
        found = wide.with_columns(finding=finding, voices=said.list.len()).drop_nulls("finding")
        return found.sort("finding", -pl.col("voices").cast(pl.Int64), "sample_id").drop("voices")

    @cached_property
    def _pooled(self) -> dict[tuple[str, str, str], Row]:
        rows = self.figures.filter(pl.col("class").is_null(), fold=POOLED).iter_rows(named=True)
        return {(row["scheme"], row["model"], row["metric"]): row for row in rows}


def _strata(run: StudyRun) -> pl.Expr:
    """A number for each set of predictions among which an AUC compares samples.

    That is the fold: each fold's model starts from its own class shares, which fall as the held-out fold's rise. Folds
    are pooled only if they were evened to the same shares, or none holds two classes.
    """
    pooled = pl.lit(any(split.evened for split in run.splits)) & (pl.col("scheme") == "cv")
    pooled |= pl.col("y").n_unique().over("scheme", "fold").max().over("scheme") < 2
    return pl.when(pooled).then(0).otherwise(pl.col("fold").rank("dense"))


def _frame(rows: Iterable[Row], schema: dict[str, pl.DataType]) -> pl.DataFrame:
    return pl.DataFrame(list(rows), schema=schema)

"""Gathers a run's folds into the tables that it publishes."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from fusion_platform.core import persistence
from fusion_platform.core.keys import code_key, key_of
from fusion_platform.evaluation.audit import Check
from fusion_platform.evaluation.estimates import COUNTS, EXTERNAL, FUSED, POOLED
from fusion_platform.evaluation.signatures import consensus
from fusion_platform.modalities.data import FINAL
from fusion_platform.modalities.tiles.training import by_class
from fusion_platform.pipeline.cohort.splitting import Split
from fusion_platform.pipeline.external.cohort import ExternalCohort, external_cohorts
from fusion_platform.pipeline.external.validation import Validation
from fusion_platform.pipeline.results.cohort_checks import audit_cohort
from fusion_platform.pipeline.results.evaluating import Evaluation
from fusion_platform.pipeline.results.explanations import Explanations
from fusion_platform.pipeline.results.external import ExternalResults
from fusion_platform.pipeline.results.learning_curve import LearningCurve
from fusion_platform.pipeline.results.result_checks import audit_results
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.pipeline.training.fusing import Fusing
from fusion_platform.serving.fused_model import FusedModel
from fusion_platform.store import tables


class Results:
    def __init__(self, run: StudyRun) -> None:
        self.run = run
        self.fusing = Fusing(run)
        self.curve = LearningCurve(self.fusing)
        self._decisions: dict[Split, Any] = {}

    @cached_property
    def key(self) -> str:
        """The same for two runs only if their data, settings and code are."""
        run, study = self.run, self.run.study
        predictions = [self.fusing.predictions(split).path.stem for split in run.splits + self.curve.splits]
        files = [[(file.name, file.md5) for file in listing.files] for listing in run.files.values()]
        shown = study.cancer_type, study.title, study.note, study.synthetic, study.evaluation.resamples
        limits = [(check.threshold, check.passed) for check in self.cohort_checks]
        externals = [external.key for external in self.externals]
        left_out, genes = (run.exclusions, run.cohort.warnings), self.explanations.key
        return key_of(code_key(), shown, limits, predictions, files, left_out, externals, genes)

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """A row per model and held-out or external sample."""
        own = self.fusing.held_out().with_columns(strange=False)
        return pl.concat([own, *(one.predictions.select(own.columns) for one in self.validations)])

    @cached_property
    def explanations(self) -> Explanations:
        return Explanations(self.run)

    @cached_property
    def externals(self) -> list[ExternalCohort]:
        return external_cohorts(self.run)

    @cached_property
    def validations(self) -> list[Validation]:
        return [Validation(external, self.fusing) for external in self.externals]

    @cached_property
    def external_results(self) -> list[ExternalResults]:
        return [ExternalResults(validation, self.evaluation) for validation in self.validations]

    @cached_property
    def evaluation(self) -> Evaluation:
        return Evaluation(self.run, self.fusing.candidates, self.predictions.filter("scored"))

    @property
    def figures(self) -> pl.DataFrame:
        """A row per scheme, model, fold and metric. Those of the fold `pooled` have intervals."""
        return self.evaluation.figures.filter(pl.col("class").is_null()).drop("class")

    @property
    def comparisons(self) -> pl.DataFrame:
        return self.evaluation.comparisons

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """The figures with a column per metric, and no intervals."""
        wide = self.figures.pivot("metric", index=["scheme", "model", "fold"], values="value")
        return wide.with_columns(pl.selectors.by_name(COUNTS, require_all=False).cast(pl.Int64))

    @cached_property
    def cohort_checks(self) -> list[Check]:
        return audit_cohort(self.run)

    @cached_property
    def checks(self) -> list[Check]:
        return self.cohort_checks + audit_results(self.evaluation)

    @cached_property
    def tables(self) -> dict[str, pl.LazyFrame]:
        """The published tables, as in `store.tables.SCHEMAS`."""
        run, cohort, evaluation = self.run, self.run.cohort, self.evaluation
        parts: dict[str, list[pl.LazyFrame]] = defaultdict(list)
        for name in run.modalities:
            for table, rows in self._modality_tables(name).items():
                parts[table].append(rows.with_columns(modality=pl.lit(name)))
        parts["samples"] = [cohort.table.lazy()]
        parts["exclusions"] = [pl.LazyFrame(list(map(vars, run.exclusions)), schema=tables.SCHEMAS["exclusions"])]
        parts["checks"] = [pl.LazyFrame(list(map(vars, self.checks)), schema=tables.SCHEMAS["checks"])]
        parts["folds"] = [
            pl.LazyFrame(
                {"scheme": split.scheme, "fold": split.name, "patient_id": sorted(split.test), "evened": split.evened}
            )
            for split in run.splits
            if split.test
        ]
        for one in self.external_results:
            theirs = one.external.cohort
            left_out = [vars(found) | {"item": f"{one.name}: {found.item}"} for found in theirs.left_out]
            parts["exclusions"].append(pl.LazyFrame(left_out, schema=tables.SCHEMAS["exclusions"]))
            patients = theirs.table["patient_id"].unique().sort()
            parts["folds"].append(pl.LazyFrame({"scheme": EXTERNAL, "fold": one.name, "patient_id": patients}))
            for name, found in one.validation.answering.contributions(list(self.explanations.trainers)):
                where = {"scheme": pl.lit(EXTERNAL), "fold": pl.lit(one.name), "modality": pl.lit(name)}
                parts["contributions"].append(self.explanations.named(name, found.lazy().with_columns(**where)))
            parts["external_cohorts"].append(pl.LazyFrame(one.rows(), schema=tables.SCHEMAS["external_cohorts"]))
            for name, step in one.validation.tile_scores.items():
                tiles = by_class(pl.scan_parquet(step.run(), glob=False), run.outcome.columns)
                parts["tile_predictions"].append(tiles.with_columns(modality=pl.lit(name), fold=pl.lit(one.name)))
        parts["fusion_weights"] = [self.fusing.weights(split).lazy() for split in run.splits]
        parts["predictions"] = [run.outcome.long_form(self.predictions).lazy()]
        parts |= {name: [rows.lazy()] for name, rows in run.outcome.tables(self.predictions).items()}
        parts["metrics"] = [self.figures.lazy()]
        parts["class_metrics"] = [evaluation.figures.drop_nulls("class").filter(fold=POOLED).lazy()]
        parts["learning_curve"] = [self.curve.figures(evaluation).lazy()]
        parts["subgroups"] = [evaluation.subgroups.lazy()]
        parts["comparisons"] = [evaluation.comparisons.lazy()]
        return {name: tables.conform(name, parts[name]) for name in tables.SCHEMAS}

    def write_tables(self) -> list[Path]:
        return tables.write_tables(self.run.store, self.run.study.cancer_type, self.key, self.tables)

    def decision(self, split: Split) -> Any:
        """That of the split's fused model."""
        if split not in self._decisions:
            self._decisions[split] = persistence.load(self.fusing.fitted(split).run())[FUSED][1]
        return self._decisions[split]

    def final_model(self) -> FusedModel:
        model = self.fusing.model(self.run.splits[-1])
        for name in self.explanations.trainers:
            self.explanations.name_terms(name, model.modalities[name])
        return model

    def _modality_tables(self, name: str) -> dict[str, pl.LazyFrame]:
        run, features, samples = self.run, self.run.features(name), self.run.cohort.samples(name)
        found = run.trained[name].tables(features, run.folds(name, run.own_splits)) if name in run.trained else {}
        if "signatures" in found:
            signatures = found["signatures"].collect()
            shared = consensus(signatures.filter(pl.col("fold") != FINAL)).with_columns(fold=pl.lit("consensus"))
            found["signatures"] = pl.concat([signatures, shared], how="diagonal_relaxed").lazy()
        found |= self.explanations.tables(name)
        for table in found.keys() & {"signatures", "contributions"}:
            found[table] = self.explanations.named(name, found[table])
        shape = {"items": len(features.items), "dimensions": features.dimensions}
        return found | {
            "files": pl.LazyFrame(
                [
                    {"file": f.name, "source_id": f.source_id, "size": f.size, "md5": f.md5}
                    for f in run.files[name].files
                ],
                infer_schema_length=None,
            ),
            "members": pl.LazyFrame({"sample_id": samples.ids, "item": samples.items}).explode("item"),
            "feature_sets": pl.LazyFrame([{"kind": run.study.modalities[name].kind, "key": features.key} | shape]),
        }

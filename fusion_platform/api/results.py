"""What `run` and `check` return. Each shows itself as text, and as HTML in a notebook."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import polars as pl

from fusion_platform.api.dictionaries import naming_frames
from fusion_platform.api.feature_store import run_table
from fusion_platform.core.errors import FusionError
from fusion_platform.core.text_tables import table_lines
from fusion_platform.evaluation.audit import RESULT_QUESTIONS
from fusion_platform.report.page import render
from fusion_platform.store import runs, tables
from fusion_platform.store.objects import Store
from fusion_platform.store.registry_settings import model_name
from fusion_platform.study.schema import Study

if TYPE_CHECKING:
    from fusion_platform.pipeline.preview import Preview
    from fusion_platform.serving.predictor import Predictor

_HELD_OUT = ("risks", "estimates", "predictions")
"""A run's predictions are in the first of these that has rows."""
_SCHEMES = {"cv": "held out", "site": "whole sites held out"}


class Result:
    """One run of a study. A later run changes nothing in it. Its tables are Polars frames, as in the store's views."""

    def __init__(self, study: Study) -> None:
        self._study, self._store = study, Store.open()
        run = runs.current_run(self._store, study.cancer_type)
        assert run, "the study has just been run"
        self._run = run
        self.cancer_type = study.cancer_type
        self.version: int = run["model_version"]
        self.promotion: str = run["promotion"]
        self.report = Path(run["report"])
        paragraphs = pl.read_csv(self.report.with_name("verdict.csv"), infer_schema=False, glob=False).to_series()
        self.verdict = "\n\n".join(paragraphs)
        self.metrics, self.signatures = self.table("metrics"), self.table("signatures")
        self.checks, self.exclusions = self.table("checks"), self.table("exclusions")
        self.predictions = next(filter(len, map(self.table, _HELD_OUT)), pl.DataFrame())

    def table(self, name: str) -> pl.DataFrame:
        """Any of the run's published tables, such as `samples`, `comparisons` or `importances`."""
        return run_table(self._store, name, self.cancer_type, self._run["run_key"])

    @cached_property
    def model(self) -> "Predictor":
        """The version that this run registered, which need not be the champion."""
        from fusion_platform.registry.lookup import load_model

        return load_model(self.cancer_type, self.version)

    @property
    def faults(self) -> list[str]:
        """What the blocking checks found wrong with the data. A model that has learned nothing is no fault."""
        failed = self.checks.filter(~pl.col("name").is_in(list(RESULT_QUESTIONS)), blocking=True, passed=False)
        return failed["finding"].to_list()

    @property
    def summary(self) -> pl.DataFrame:
        """The main figures, with the last one's interval: a row per model, and per cohort or way of holding out."""
        names, scheme = self._run["headline"].split(), pl.col("scheme")
        overall = self.metrics.filter(
            (pl.col("fold") == "pooled") ^ (scheme == "external"), pl.col("metric").is_in(names)
        )
        overall = overall.filter((scheme == "cv") | ~pl.col("model").str.contains(":"))
        tested = pl.when(scheme == "external").then("external: " + pl.col("fold")).otherwise(scheme.replace(_SCHEMES))
        figures = {name: pl.col("value").filter(metric=name).first() for name in names}
        interval = {end: pl.col(end).filter(metric=names[-1]).first() for end in ("low", "high")}
        rows = overall.group_by(tested.alias("tested"), "model", maintain_order=True).agg(**figures, **interval)
        return rows.cast({pl.selectors.by_name("samples", "errors", require_all=False): pl.Int64})

    def __repr__(self) -> str:
        summary = self.summary
        table = "\n".join(table_lines(summary.columns, summary.rows()))
        return "\n\n".join([self._title(), self.verdict, table, "\n".join(self._remarks())])

    def _repr_html_(self) -> str:
        paragraphs = self.verdict.split("\n\n")
        return render(
            "result.html", title=self._title(), verdict=paragraphs, table=self.summary, remarks=self._remarks()
        )

    def _title(self) -> str:
        return (self._study.title or self.cancer_type) + " (synthetic data)" * self._study.synthetic

    def _remarks(self) -> list[str]:
        remarks = [self._study.note.strip()] if self._study.note else []
        remarks += [f"Warning: {finding}" for finding in self.checks.filter(blocking=False, passed=False)["finding"]]
        if len(self.exclusions):
            remarks.append(f"Files, samples or columns not used: {len(self.exclusions):,}. `exclusions` says why.")
        uri = f"models:/{model_name(self.cancer_type)}/{self.version}"
        return [*remarks, f"Model: {uri} ({self.promotion}). {self._run['promotion_reason']}", f"Report: {self.report}"]


class Blocked(FusionError):
    """The audit found a fault in the data, such as a feature that gives the label away."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"The audit blocks this model. {' '.join(result.faults)} Report: {result.report}")
        self.result = result


@dataclass(frozen=True, repr=False)
class Checked:
    """A valid study's cohort. The tables are empty while the labels wait for the first run's downloads."""

    text: str
    """What `fusion check` prints."""
    samples: pl.DataFrame
    exclusions: pl.DataFrame
    warnings: list[str]

    @classmethod
    def of(cls, preview: "Preview", lines: list[str]) -> Self:
        is_known = "cohort" in vars(preview)  # asking for it would start those downloads
        samples = tables.conform("samples", [preview.cohort.table.lazy()] if is_known else []).collect()
        left_out = (
            [(one.modality, one.item, naming_frames(one.reason)) for one in preview.exclusions] if is_known else []
        )
        return cls(
            naming_frames("\n".join(lines)).replace("--all names them", "`exclusions` names them"),
            samples,
            pl.DataFrame(left_out, tables.SCHEMAS["exclusions"], orient="row"),
            list(map(naming_frames, preview.cohort.warnings)) if is_known else [],
        )

    def __repr__(self) -> str:
        return self.text

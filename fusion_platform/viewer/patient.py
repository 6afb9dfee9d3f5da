"""All that a run says of one held-out sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from fusion_platform.evaluation.estimates import EXTERNAL, FUSED
from fusion_platform.modalities.contributions import INTERCEPT
from fusion_platform.modalities.data import FINAL
from fusion_platform.outcomes.review import SAMPLE
from fusion_platform.viewer.images import images_of
from fusion_platform.viewer.patients import patients_of
from fusion_platform.viewer.published import Run

Row = dict[str, Any]


@dataclass(frozen=True)
class Drivers:
    terms: list[Row]
    """One modality's rows of `contributions` for one class, which add up to its score."""

    @property
    def total(self) -> float:
        return float(sum(term["contribution"] for term in self.terms))

    def bar(self, term: Row) -> float:
        """From -1 to 1. The intercept gets none: an amount's would dwarf every feature."""
        longest = max((abs(one["contribution"]) for one in self.terms if one["feature"] != INTERCEPT), default=0)
        return term["contribution"] / longest if longest and term["feature"] != INTERCEPT else 0.0


@dataclass(frozen=True)
class Patient:
    run: Run
    row: Row
    """As in `Patients.rows`."""

    @property
    def sample(self) -> pl.Expr:
        """Picks its rows from a table of held-out samples."""
        return pl.all_horizontal(pl.col(name) == self.row[name] for name in SAMPLE)

    @property
    def cohort(self) -> str | None:
        return self.row["fold"] if self.row["scheme"] == EXTERNAL else None

    @cached_property
    def voices(self) -> list[Row]:
        """Each modality's answer and then the fused one: its `model`, `call`, `miss` and whether it is `wrong`."""
        endings = {name: f"_{number}" for number, name in enumerate(patients_of(self.run).modalities)} | {FUSED: ""}
        return [
            {"model": model} | {name: self.row[name + ending] for name in ("call", "miss", "wrong")}
            for model, ending in endings.items()
        ]

    def figures(self) -> dict[str, dict[str, str]]:
        """By figure and model."""
        found: dict[str, dict[str, str]] = {}
        for model, figure, text in self.run.review.figures(self.sample).drop_nulls().iter_rows():
            found.setdefault(figure, {})[model] = text
        if heading := self.run.review.miss_heading:
            found[heading] = {one["model"]: f"{one['miss']:.0%}" for one in self.voices if one["miss"] is not None}
        if weights := self._weights():
            found["Weight in the fusion"] = {name: f"{weight:.2f}" for name, weight in weights}
        return found

    def drivers(self) -> list[Drivers]:
        """Each modality's contributions to the call and, among more than two classes, to the label that it missed."""
        rows = self.run.table("contributions").filter(self.sample).collect()
        found = []
        for own in rows.partition_by("modality"):
            columns = own["class"].unique().to_list()
            wanted = [self.row["call"], *[self.row["label"]] * (len(columns) > 2 or self.row["call"] not in columns)]
            for column in dict.fromkeys(columns if len(columns) == 1 else wanted):
                if terms := own.filter(pl.col("class") == column).to_dicts():
                    found.append(Drivers(terms))
        return found

    def others(self) -> list[Row]:
        """The patient's other samples, and this one's answers in other splits."""
        rows = patients_of(self.run).rows.filter(~self.sample, patient_id=self.row["patient_id"])
        return rows.filter(pl.col("set") == self.row["set"] if self.cohort else pl.col("scheme") != EXTERNAL).to_dicts()

    def images(self) -> list[Row]:
        own = images_of(self.run).filter(pl.col("cohort").eq_missing(self.cohort), sample_id=self.row["sample_id"])
        return own.to_dicts()

    def neighbours(self) -> dict[str, list[Row]]:
        """By modality, the nearest training samples, each with its own held-out answer if it has one."""
        near = self.run.table("neighbours").filter(self.sample).select("modality", "rank", "distance", "neighbour")
        samples = self.run.table("samples").select("sample_id", "patient_id", "site", given="label")
        answers = patients_of(self.run).rows.lazy().filter(scheme="cv").unique("sample_id", keep="first")
        rows = (
            near.rename({"neighbour": "sample_id"})
            .join(samples, "sample_id", maintain_order="left")
            .join(answers.select(*SAMPLE, "label", "call", "wrong"), "sample_id", "left", maintain_order="left")
            .with_columns(label=pl.coalesce("label", "given"))
            .collect()
        )
        return {part["modality"][0]: part.to_dicts() for part in rows.partition_by("modality")}

    def _weights(self) -> list[tuple[str, float]]:
        """Those of the modalities that the sample has. A refitted model's are not published."""
        refitted = self.run.table("external_cohorts").filter("refitted", pl.col("cohort").eq_missing(self.cohort))
        had = [voice["model"] for voice in self.voices[:-1] if voice["call"] is not None]
        if len(had) < 2 or not refitted.collect().is_empty():
            return []
        scheme, fold = ("cv", FINAL) if self.cohort else (self.row["scheme"], self.row["fold"])
        weights = self.run.table("fusion_weights").filter(pl.col("modality").is_in(had), model=FUSED)
        return weights.filter(scheme=scheme, fold=fold).select("modality", "weight").collect().rows()

"""A study's held-out samples, one to a row, to search, filter and sort."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, Self

import polars as pl

from fusion_platform.evaluation.estimates import EXTERNAL, FUSED
from fusion_platform.outcomes.review import SAMPLE
from fusion_platform.study.external import MARKED
from fusion_platform.viewer.published import NotFound, Run

ROWS_PER_PAGE = 100
SHOWN = {"wrong": pl.col("wrong"), "doubtful": pl.col("doubtful"), "right": ~pl.col("wrong")}
_SETS = {"cv": "Held out in the study's folds", "site": "Held out with their whole site"}


@dataclass(frozen=True)
class Query:
    """What the page's form asks for. An empty field filters nothing."""

    search: str = ""
    set: str = ""
    """One of `Patients.sets`; by default the first."""
    show: str = ""
    site: str = ""
    fold: str = ""
    group: str = ""
    sort: str = "-miss"
    """A column, after a minus for falling order."""

    @classmethod
    def of(cls, given: Mapping[str, str]) -> Self:
        return cls(**{field.name: given[field.name] for field in fields(cls) if given.get(field.name)})


class Patients:
    def __init__(self, run: Run) -> None:
        answers = run.review.answers()
        if answers.is_empty():
            raise NotFound("The run's answers are no longer in the store. Run the study again.")
        answers = answers.with_columns(
            pl.col(name).alias(f"{name}_order") for name in ("label", "call") if f"{name}_order" not in answers
        )
        models = set(answers["model"])
        self.modalities = [name for name in run.table("feature_sets").collect()["modality"] if name in models]
        singles = answers.filter(pl.col("model").is_in(self.modalities))
        doubts = singles.group_by(SAMPLE).agg(
            disagree=run.review.disagree(), all_wrong=pl.col("wrong").fill_null(False).all()
        )
        own = "patient_id", "label", "label_order", "group", "call", "call_order", "score", "miss", "wrong", "scored"
        rows = answers.filter(model=FUSED).select(*SAMPLE, *own).join(doubts, SAMPLE, "left")
        # By number, since a modality may have any name, such as `score`.
        for number, name in enumerate(self.modalities):
            its = {f"{column}_{number}": column for column in ("call", "call_order", "miss", "wrong")}
            rows = rows.join(singles.filter(model=name).select(*SAMPLE, **its), SAMPLE, "left")
        sites = run.table("samples").select("sample_id", pl.col("site").replace("", None)).collect()
        is_external = pl.col("scheme") == EXTERNAL
        self.rows = (
            rows.join(sites, "sample_id", "left")
            .with_columns(
                doubtful=pl.col("wrong").fill_null(False) | pl.col("disagree") | pl.col("all_wrong"),
                set=pl.when(is_external).then(pl.format("{}:{}", "scheme", "fold")).otherwise("scheme"),
                # Another cohort's ids are its own, and may repeat the study's.
                site=pl.when(~is_external | (pl.col("fold") == MARKED)).then("site"),
                searched=pl.concat_str("sample_id", "patient_id", separator="\n").str.to_lowercase(),
            )
            .sort("sample_id", "fold")
        )
        found = sorted(self.rows["set"].unique(), key=lambda name: (name not in _SETS, name))
        self.sets = {name: _SETS.get(name) or f"External cohort {name.partition(':')[2]}" for name in found}

    def of_set(self, query: Query) -> pl.DataFrame:
        if query.set and query.set not in self.sets:
            raise NotFound(f"This run has no set of patients called {query.set!r}.")
        return self.rows.filter(set=query.set or next(iter(self.sets)))

    def choices(self, query: Query, column: str) -> list[str]:
        """The column's values in the set, with 10 after 9."""
        values = self.of_set(query)[column].drop_nulls().unique()
        return sorted(values, key=lambda value: (len(value) if value.isdigit() else 0, value.casefold()))

    def find(self, query: Query) -> pl.DataFrame:
        rows = self.of_set(query).filter(
            pl.col("searched").str.contains(query.search.strip().lower(), literal=True),
            SHOWN.get(query.show, pl.lit(True)),
            *(pl.col(name) == getattr(query, name) for name in ("site", "fold", "group") if getattr(query, name)),
        )
        column = query.sort.removeprefix("-")
        if column not in rows:
            raise NotFound(f"There is no column {column!r} to sort by.")
        keys = [pl.col(column).cast(pl.Int64, strict=False)] * (column == "fold") + [pl.col(column)]
        return rows.sort(keys, descending=query.sort.startswith("-"), nulls_last=True, maintain_order=True)

    def one(self, scheme: str, fold: str, sample_id: str) -> dict[str, Any]:
        for row in self.rows.filter(scheme=scheme, fold=fold, sample_id=sample_id).iter_rows(named=True):
            return row
        raise NotFound(f"The latest run has no answer for {sample_id!r} in the fold {fold!r}.")

    def as_sheet(self, rows: pl.DataFrame, score_heading: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        """The headings and the rows of a CSV file."""
        plain = "patient_id", "sample_id", "scheme", "fold", "site", "scored", "label", "call", "wrong", "doubtful"
        headings = {name: name for name in plain} | {"score": score_heading.lower()}
        for number, name in enumerate(self.modalities):
            headings |= {f"call_{number}": f"{name} calls", f"wrong_{number}": f"{name} is wrong"}
        return list(headings.values()), rows.select(list(headings)).iter_rows()


@lru_cache(maxsize=8)
def patients_of(run: Run) -> Patients:
    return Patients(run)

"""Pairs two studies' published held-out predictions, on the samples that both scored."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.evaluation.across_studies import paired_tests
from fusion_platform.evaluation.estimates import FUSED, Row, Scorer
from fusion_platform.outcomes.base import Outcome, find_outcome
from fusion_platform.registry.promotion import keyed
from fusion_platform.serving.reading import contradict
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.store import runs
from fusion_platform.store.objects import Store

RESAMPLES = 2000
FEWEST_PATIENTS = 10
"""With fewer, the bootstrap's intervals are far too narrow."""


@dataclass(frozen=True)
class HeldOut:
    """One model of a study's latest run."""

    name: str
    outcome: Outcome
    rows: pl.DataFrame
    """By split and scored sample: `fold`, `sample_id`, `patient_id`, `person`, `label`, `scores`, `predicted`."""
    evened: bool
    cautions: list[str]


@dataclass(frozen=True)
class StudyComparison:
    tests: list[Row]
    notes: list[str]


def compare_studies(first: HeldOut, second: HeldOut) -> StudyComparison:
    """Paired tests of the first less the second. Raises unless both predict the same thing of some patients."""
    names = f"{first.name} and {second.name}"
    if first.outcome.name != second.outcome.name:
        raise FusionError(f"{names} have different outcomes, {first.outcome.name} and {second.outcome.name}.")
    if first.outcome.columns != second.outcome.columns:
        listed = " against ".join(some_of(study.outcome.columns) for study in (first, second))
        raise FusionError(f"{names} have different classes, so their figures cannot be compared: {listed}.")

    tables = keyed(*(_with_plain_ids(study.rows) for study in (first, second)))
    shared = _shared_samples(*tables)
    if shared.is_empty():
        examples = " and ".join(f"{study.rows['patient_id'][0]} in {study.name}" for study in (first, second))
        raise FusionError(f"{names} have no held-out patient in common. Their ids are like {examples}.")
    if (patients := shared["person"].n_unique()) < FEWEST_PATIENTS:
        raise FusionError(f"{names} share only {patients} held-out patients, and a test needs {FEWEST_PATIENTS}.")
    shared = shared.with_columns(label=_agreed_labels(first.outcome, shared, names))
    outcome = first.outcome.for_cohort(shared.unique("person", keep="first", maintain_order=True)["label"])

    paired = [_scorable(outcome, study, rows, shared) for study, rows in zip((first, second), tables, strict=True)]
    tests = list(paired_tests(Scorer(outcome, RESAMPLES), *paired))
    heading = outcome.headings[outcome.primary]
    if not tests or tests[0]["metric"] != outcome.primary:
        raise FusionError(f"The {patients} patients that {names} share give no {heading}: no fold holds two labels.")
    sizes = " and ".join(f"{study.rows['person'].n_unique()} in {study.name}" for study in (first, second))
    notes = [
        f"On {len(shared)} samples of {patients} shared patients, of {sizes}.",
        _verdict(tests[0], heading, first, second),
    ]
    return StudyComparison(tests, notes + list(dict.fromkeys(first.cautions + second.cautions)))


def held_out(store: Store, name: str) -> HeldOut:
    """`name` is a study's key for its fused model, or `KEY:MODEL` for another of those in its report."""
    key, _, model = name.partition(":")
    known = runs.published_keys(store)
    run = runs.current_run(store, key) if key in known else None
    if run is None:
        hint = f"Those that have are {some_of(known, 10)}." if known else "Run one with `fusion run STUDY`."
        raise FusionError(f"No study {key!r} has been run here. {hint}")

    def table(which: str) -> pl.DataFrame:
        if (rows := runs.read_run_table(store, which, key, run["run_key"])) is None:
            raise FusionError(f"The table {which} of {key} is damaged or gone. Run that study again.")
        return rows.collect()

    predictions, samples, folds = table("predictions").filter("scored", scheme="cv"), table("samples"), table("folds")
    if (own := predictions.filter(model=model or FUSED)).is_empty():
        models = some_of(set(predictions["model"]), 10) or "none"
        raise FusionError(f"{key} has no held-out predictions of {model or FUSED!r}. Its models are {models}.")
    rows = own.group_by("fold", "sample_id", "patient_id", "label", "predicted", maintain_order=True).agg(
        scores=pl.col("probability").sort_by("class")
    )
    # The first release published neither `person`, `evened` nor `outcome`.
    outcome = find_outcome(run.get("outcome") or "class").of(sorted(set(samples["label"])))
    people = samples.select("sample_id", person=samples.get_column("person", default=samples["patient_id"]))
    rows = rows.join(people, on="sample_id", maintain_order="left").with_columns(
        pl.col("scores").list.to_array(len(outcome.columns))
    )
    evened = "evened" in folds.columns and folds["evened"].any()
    cautions = [f"{key} is of synthetic data."] * run["synthetic"]
    if failed := table("checks").filter("blocking", ~pl.col("passed"))["name"].to_list():
        cautions.append(f"The audit blocked {key} ({', '.join(failed)}).")
    return HeldOut(name, outcome, rows, evened, cautions)


def _with_plain_ids(rows: pl.DataFrame) -> pl.DataFrame:
    plain = {name: pl.Series(list(map(id_key, rows[name]))) for name in ("sample_id", "patient_id")}
    return rows.with_columns(**plain, shown="sample_id")


def _shared_samples(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """A row per `key`, with `label` and `label_right`. Two samples are of one `person` if either study says so."""
    one, other = (rows.select("key", "shown", "person", "label").unique() for rows in (first, second))
    both = one.join(other, on="key").sort("key")
    both = both.filter(~pl.Series(list(map(contradict, both["shown"], both["shown_right"])), dtype=pl.Boolean))
    if both.is_empty():
        return both
    ours, theirs = (both[name].rank("dense").to_numpy().astype(int) - 1 for name in ("person", "person_right"))
    links = coo_array((np.ones(len(both)), (ours, theirs + len(both))), shape=(2 * len(both),) * 2)
    return both.with_columns(person=connected_components(links, directed=False)[1][ours])


def _agreed_labels(outcome: Outcome, shared: pl.DataFrame, names: str) -> pl.Series:
    """Where one study has followed a patient for longer, its label serves both."""
    labels, differing = [], []
    for sample, one, other in shared.select("shown", "label", "label_right").iter_rows():
        if one != other and outcome.contradicts(one, other):
            if outcome.contradicts(other, one):
                differing.append(f"{sample} ({one} against {other})")
            other = one
        labels.append(other)
    if differing:
        raise FusionError(
            f"{names} give {len(differing)} of their {len(shared)} shared samples different labels, such as "
            f"{differing[0]}. Run both with the same labels."
        )
    return pl.Series(labels)


def _scorable(outcome: Outcome, study: HeldOut, rows: pl.DataFrame, shared: pl.DataFrame) -> pl.DataFrame:
    """Its rows of the shared samples, as `Outcome.draws` takes them. What only a fitted decision knew stays unknown."""
    y, folds = outcome.targets(rows["label"]), []
    for (fold,), part in rows.group_by("fold", maintain_order=True):
        decision = outcome.decision().fit(np.empty((0, len(outcome.columns))), y[:0], np.empty(0))
        trained = y[(rows["fold"] != fold).to_numpy()]
        outcome.fit_by_modalities(decision, trained, np.ones((1, len(trained)), bool), None)
        calls = outcome.calls(decision, part["scores"].to_numpy(), with_sets=False).drop("predicted")
        folds.append(part.drop("label", "person").hstack(calls))
    found = pl.concat(folds).join(shared.select("key", "label", "person"), on="key", maintain_order="left")
    # As in the report, scores are compared within a fold unless the folds were evened or none holds two labels.
    pooled = study.evened or rows.n_unique(["fold", "label"]) == len(folds)
    return found.with_columns(
        y=outcome.targets(found["label"]),
        stratum=0 if pooled else pl.col("fold").rank("dense"),
        # The study's own call, which a threshold may have set.
        called=pl.col("predicted").replace_strict(outcome.columns, range(len(outcome.columns)), default=None),
    )


def _verdict(test: Row, heading: str, first: HeldOut, second: HeldOut) -> str:
    if test["low"] is None or test["low"] <= 0 <= test["high"]:
        return f"There is no clear difference in {heading}."
    return f"The {heading} of {(first if test['difference'] > 0 else second).name} is clearly higher."

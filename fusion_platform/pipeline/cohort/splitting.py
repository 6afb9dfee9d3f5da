"""A study's splits, and how they are dealt over the fold partitions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.home import study_folder
from fusion_platform.core.keys import key_of
from fusion_platform.evaluation.splits import (
    assign_folds,
    by_lot,
    counterweights,
    hold_out,
    is_stratified,
    site_folds,
)
from fusion_platform.modalities.data import FINAL
from fusion_platform.pipeline.cohort.assembly import Cohort
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.labels.folds import read_folds
from fusion_platform.study.schema import Study

FOLD_PARTITIONS = 10
SITE_FOLDS = 5
FEWEST_PER_FOLD = 2
"""Patients of a class. With fewer, the folds' training sets differ enough in their classes to bias pooled figures."""


@dataclass(frozen=True)
class Split:
    scheme: str
    """`cv` for the study's own splits, `site`, or `inner` within another split's training patients."""
    name: str
    partition: str
    train: frozenset[str]
    test: frozenset[str]
    """Both are patient ids."""
    evened: bool = False
    """Whether it is one of many small folds whose training sets were given the same class counts."""


def make_splits(study: Study, cohort: Cohort, by_site: bool, remember: bool) -> list[Split]:
    """The study's own splits, those by site, and last the final one, which tests nobody."""
    samples = cohort.internal
    patients = frozenset(samples["patient_id"])
    splits = _own_splits(study, cohort, remember)
    if by_site and study.evaluation.folds != "site":
        splits += _site_splits(cohort, study.seed)
    return [*splits, Split("cv", FINAL, FINAL, patients, frozenset())]


def inner_splits_of(split: Split, splits: list[Split], study: Study, cohort: Cohort) -> list[Split]:
    """Splits that hold each of `split`'s training patients out once."""
    own = [other for other in splits if other.scheme == "cv" and other.test]
    if split.partition == FINAL and not study.evaluation.holdout:
        return own  # fitted already
    samples = cohort.of_patients(split.train)
    folds = assign_folds(samples["group"], samples["person"], study.evaluation.inner_folds, study.seed)
    return [
        replace(inner, name=f"{split.name}, inner fold {inner.name}", partition=split.partition)
        for inner in _by_fold("inner", folds, samples)
    ]


def _own_splits(study: Study, cohort: Cohort, remember: bool) -> list[Split]:
    spec, samples, word = study.evaluation, cohort.internal, cohort.outcome.group_word
    if spec.holdout:
        draws = (f"{study.seed}.{repeat}" for repeat in range(spec.repeats))
        tests = [hold_out(samples["group"], samples["person"], spec.holdout, by_lot(draw)) for draw in draws]
        if not tests[0]:
            raise FusionError(f"evaluation.holdout: {spec.holdout} of each {word} is less than one patient.")
        return [_split("cv", number, samples, test) for number, test in enumerate(tests)]
    if spec.folds == "site":
        if splits := _site_splits(cohort, study.seed):
            return [replace(split, scheme="cv") for split in splits]
        raise FusionError(f'evaluation.folds = "site" needs each {word} at two sites or more. Set labels.site_column.')
    if spec.folds == "leave-one-out":
        splits = _by_fold("cv", {person: number for number, person in enumerate(sorted({*samples["person"]}))}, samples)
    elif isinstance(spec.folds, Path):
        given = read_folds(spec.folds, cohort.rows)
        splits = _by_fold("cv", {name: given[id_key(name)] for name in samples["patient_id"]}, samples, "patient_id")
    else:
        splits = _by_fold("cv", _lasting_folds(study, samples, int(spec.folds), remember), samples)
    if len(splits) < 2:
        raise FusionError("evaluation.folds: all patients are in one fold.")
    people, outcome = cohort.patients_by_group(), cohort.outcome
    # Given folds are kept as they are, unless they are as small as leave-one-out's.
    needed = (
        people.sum() if isinstance(spec.folds, Path) else people[np.isin(outcome.groups, outcome.needed_groups)].min()
    )
    return _evened(splits, samples, study.seed) if needed < FEWEST_PER_FOLD * len(splits) else splits


def _evened(splits: list[Split], samples: pl.DataFrame, seed: int) -> list[Split]:
    person_of = dict(samples.select("patient_id", "person").iter_rows())
    tests = [frozenset(person_of[patient] for patient in split.test) for split in splits]
    return [
        replace(split, train=frozenset(name for name in split.train if person_of[name] not in resting), evened=True)
        for split, resting in zip(splits, counterweights(samples["group"], samples["person"], tests, seed), strict=True)
    ]


def _site_splits(cohort: Cohort, seed: int) -> list[Split]:
    """None where holding a site out would leave a needed group untrained. Patients of no known site always train."""
    samples = cohort.internal
    placed = samples.drop_nulls("site").with_columns(pl.col("site").min().over("person"))
    if placed["site"].n_unique() < 2:
        return []
    by_site = site_folds(placed["group"].to_physical().to_numpy(), placed["site"].to_numpy(), SITE_FOLDS, seed)
    placed = placed.with_columns(fold=pl.col("site").replace_strict(by_site))
    splits = _by_fold("site", dict(placed.select("person", "fold").iter_rows()), samples)
    needed = set(samples["group"]) & set(cohort.outcome.needed_groups)
    return splits if all(needed <= set(cohort.of_patients(split.train)["group"]) for split in splits) else []


def _by_fold(scheme: str, folds: Mapping[str, int], samples: pl.DataFrame, by: str = "person") -> list[Split]:
    return [
        _split(scheme, number, samples, {name for name, fold in folds.items() if fold == number}, by)
        for number in sorted(set(folds.values()))
    ]


def _split(scheme: str, number: int, samples: pl.DataFrame, held_out: set[str], by: str = "person") -> Split:
    """`held_out` names values of the column `by`. Nobody trains who is held out under another id."""
    test = samples.filter(pl.col(by).is_in(list(held_out)))
    train = samples.filter(~pl.col("person").is_in(test["person"].to_list()))
    partition = str(number % FOLD_PARTITIONS)
    return Split(scheme, str(number), partition, frozenset(train["patient_id"]), frozenset(test["patient_id"]))


def _lasting_folds(study: Study, samples: pl.DataFrame, count: int, remember: bool) -> dict[str, int]:
    """Each person's fold. It lasts from run to run, so that two versions of a model can be compared."""
    if count > (patients := samples["patient_id"].n_unique()):
        raise FusionError(f"evaluation.folds is {count}, but there are only {patients} patients.")
    # Folds that were dealt for another label would not be stratified by this one.
    defining = {"rule", "column", "groups", "years", "gene", "change"}
    defining |= {"time_column", "event_column", "censored_column", "time_unit"} & study.labels.model_fields_set
    label = key_of(study.labels.model_dump(include=defining) | {"rule": study.labels.rule_in_force})
    memory = study_folder(study.cancer_type) / f"folds-{count}-seed-{study.seed}-{label[:8]}.json"
    earlier = read_json(memory, {})
    folds = assign_folds(samples["group"], samples["person"], count, study.seed, earlier)
    # The table's own labels may have been replaced, or its patients regrouped.
    if not is_stratified(samples["group"], samples["person"], folds, count):
        earlier, folds = {}, assign_folds(samples["group"], samples["person"], count, study.seed)
    if remember and folds.keys() - earlier.keys():
        write_json(memory, earlier | folds)
    return folds

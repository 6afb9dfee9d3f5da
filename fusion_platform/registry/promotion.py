"""Decides whether a new version replaces the champion."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from fusion_platform.evaluation.across_studies import shared_weights, with_training_noise
from fusion_platform.evaluation.audit import RESULT_QUESTIONS
from fusion_platform.evaluation.bootstrap import estimate
from fusion_platform.evaluation.estimates import Scorer
from fusion_platform.outcomes.base import Outcome, find_outcome
from fusion_platform.study.registry import RegistrySpec


@dataclass(frozen=True)
class Contender:
    version: int
    synthetic: bool
    held_out: pl.DataFrame
    """Each sample's `sample_id`, `patient_id` and `label`, and if it was scored a `probability` per `class`.

    `person` says which samples stayed in one fold, and `stratum` which are compared. Format 1 has neither.
    """
    outcome_name: str
    by_site: pl.DataFrame | None = None
    """With whole sites held out, where those are known: `sample_id`, `fold`, and a `probability` per `class`."""

    @property
    def outcome(self) -> Outcome:
        return find_outcome(self.outcome_name).of(sorted(set(self.held_out["label"])))


class SiteFigures(NamedTuple):
    """The primary metric with whole sites held out."""

    challenger: float
    champion: float
    differ_clearly: bool


@dataclass(frozen=True)
class Comparison:
    patients: int
    """Those that both versions scored."""
    changed_labels: int
    same_outcome: bool
    figures: tuple[float, float] | None
    """The challenger's and the champion's primary metric, on those patients and by the champion's labels."""
    regrouped: float = 0
    """The share of those samples whose person, as the challenger knows, the champion took for several patients."""
    by_site: SiteFigures | None = None

    @property
    def leak(self) -> float:
        """The most that this can have added to the champion's figure: the share of pairs with such a sample."""
        return 1 - (1 - self.regrouped) ** 2


@dataclass(frozen=True)
class Verdict:
    promoted: bool
    reason: str
    discredits_champion: bool = False
    """The champion's figure was a leak, and the challenger shows that nothing is left without it."""


def judge(challenger: Contender, champion: Contender | None, failed_checks: list[str], spec: RegistrySpec) -> Verdict:
    if failed_checks:
        reason = f"Blocking checks failed: {', '.join(failed_checks)}."
        if champion and spec.promote and _was_a_leak(challenger, champion, failed_checks, spec.tolerance):
            leak = f"Version {champion.version} owed its score to patients on both sides of a split, and is withdrawn."
            return Verdict(False, f"{reason} {leak}", discredits_champion=True)
        return Verdict(False, reason)
    verdict = _against(challenger, champion, spec.tolerance) if champion else Verdict(True, "There was no champion.")
    if verdict.promoted and not spec.promote:
        return Verdict(False, f"It qualifies, but automatic promotion is off. {verdict.reason}")
    return verdict


def compare(challenger: Contender, champion: Contender) -> Comparison:
    new, old = keyed(challenger.held_out, champion.held_out)
    labels = old.select("key", "label").unique().join(new.select("key", new_label="label").unique(), on="key")
    outcome, differing = champion.outcome, labels.filter(pl.col("label") != pl.col("new_label"))
    changed = sum(map(outcome.contradicts, differing["label"], differing["new_label"]))
    same_outcome = (challenger.outcome_name, challenger.outcome.columns) == (outcome.name, outcome.columns)

    shared = old.drop_nulls("probability").join(new.drop_nulls("probability"), on="key", how="semi")
    shared = shared.select("key", "patient_id", "label").unique()
    patients = shared["patient_id"].n_unique()
    if not same_outcome or shared["label"].n_unique() < 2:
        return Comparison(patients, changed, same_outcome, None)
    within_folds = "stratum" in new and "stratum" in old
    ours, theirs = (_primary(outcome, table, shared, within_folds) for table in (new, old))
    by_site = None
    if challenger.by_site is not None and champion.by_site is not None:
        tables = [
            rows.join(table.select("sample_id", "key").unique(), on="sample_id")
            for rows, table in ((challenger.by_site, new), (champion.by_site, old))
        ]
        by_site = _site_figures(outcome, tables, shared)
    return Comparison(patients, changed, same_outcome, (ours, theirs), _regrouped(new, old), by_site)


def _site_figures(outcome: Outcome, tables: list[pl.DataFrame], shared: pl.DataFrame) -> SiteFigures | None:
    """`tables` are the challenger's and the champion's `by_site`, with each sample's `key`."""
    # New patients can move sites between folds, so two samples are compared only if they share a fold in both.
    new, old = (table.select("key", "fold").unique() for table in tables)
    strata = new.join(old, on="key").select("key", stratum=pl.struct("fold", "fold_right").rank("dense"))
    samples = shared.join(strata, on="key", how="semi").with_columns(person="patient_id")
    if samples["label"].n_unique() < 2:
        return None
    rows = [_scored(outcome, table.join(strata, on="key"), samples, True) for table in tables]
    ours, theirs = map(outcome.primary_draws, rows, shared_weights(Scorer(outcome), rows))
    gain = estimate(with_training_noise(ours - theirs, new["fold"].n_unique()))
    if gain["value"] is None:
        return None
    differ_clearly = gain["low"] is not None and gain["high"] is not None and not gain["low"] <= 0 <= gain["high"]
    return SiteFigures(float(ours[0]), float(theirs[0]), differ_clearly)


def _regrouped(new: pl.DataFrame, old: pl.DataFrame) -> float:
    now, before = (
        table.select("key", person=table.get_column("person", default=table["patient_id"])) for table in (new, old)
    )
    both = now.unique().join(before.unique(), on="key", suffix="_before")
    return float(both.select((pl.col("person_before").n_unique().over("person") > 1).mean()).item())


def _was_a_leak(challenger: Contender, champion: Contender, failed_checks: list[str], tolerance: float) -> bool:
    """Whether the challenger is at chance on sound data, and its patient groups explain why the champion was not."""
    is_sound = set(failed_checks) <= set(RESULT_QUESTIONS) and challenger.synthetic <= champion.synthetic
    if "above_chance" not in failed_checks or not is_sound:
        return False
    found = compare(challenger, champion)
    return bool(
        found.figures and not found.changed_labels and tolerance < found.figures[1] - found.figures[0] <= found.leak
    )


def _against(challenger: Contender, champion: Contender, tolerance: float) -> Verdict:
    found, other = compare(challenger, champion), f"version {champion.version}"
    approval = "so it needs a person's approval."
    if challenger.synthetic and not champion.synthetic:
        return Verdict(False, f"It was trained on synthetic data and {other} was not, {approval}")
    if not found.same_outcome:
        return Verdict(False, f"Its outcome or classes differ from those of {other}, {approval}")
    figures, heading = "", champion.outcome.headings[champion.outcome.primary]
    if found.figures:
        figures = (
            f"Its held-out {heading} is {found.figures[0]:.4f} against {found.figures[1]:.4f} for {other}, "
            f"on the {found.patients} patients that they share"
        )
    if found.changed_labels:
        changed = f"The labels of {found.changed_labels} of the samples differ from those of {other}, {approval}"
        return Verdict(False, f"{changed} {figures} and by the earlier labels." if figures else changed)
    if not found.figures:
        return Verdict(False, f"It shares too few held-out patients with {other} to be compared, {approval}")
    gain, lower = found.figures[0] - found.figures[1], "lower"
    # Ordinary folds reward a model for knowing the sites, so alone they would prefer the worse one at a new hospital.
    if (sites := found.by_site) and sites.differ_clearly:
        gain, lower = gain + sites.challenger - sites.champion, "lower in sum"
        figures += f", and {sites.challenger:.4f} against {sites.champion:.4f} with sites held out"
    if gain < -tolerance - found.leak - 1e-12:
        return Verdict(False, f"{figures}: more than {tolerance + found.leak:.3g} {lower}.")
    if found.regrouped:
        wrong = f"{found.regrouped:.0%} of the samples were under the wrong patients in {other}, which flattered it"
        return Verdict(True, f"{figures}, but {wrong}.")
    return Verdict(True, f"{figures}.")


def keyed(*tables: pl.DataFrame) -> list[pl.DataFrame]:
    """A sample's id can change with the modalities, so a patient who has one sample in both is matched as a patient."""
    several = pl.concat(
        table.filter(pl.col("sample_id").n_unique().over("patient_id") > 1).select("patient_id") for table in tables
    )["patient_id"].to_list()
    in_both = list(set.intersection(*(set(table["sample_id"]) for table in tables)))
    key = (
        pl.when(pl.col("patient_id").is_in(several) | pl.col("sample_id").is_in(in_both))
        .then("sample_id")
        .otherwise("patient_id")
    )
    return [table.with_columns(key=key) for table in tables]


def _primary(outcome: Outcome, table: pl.DataFrame, samples: pl.DataFrame, within_folds: bool) -> float:
    """A version's figure on `samples`, by their `label`."""
    rows = _scored(outcome, table, samples, within_folds)
    figure = float(outcome.primary_draws(rows, np.ones((1, len(rows))))[0])
    return _primary(outcome, table, samples, False) if within_folds and math.isnan(figure) else figure


def _scored(outcome: Outcome, table: pl.DataFrame, samples: pl.DataFrame, within_folds: bool) -> pl.DataFrame:
    """The `samples` with their `y`, `scores` and `stratum`. Pooled, one that was scored repeatedly counts once."""
    scores = [pl.col("probability").filter(pl.col("class") == name).mean().fill_null(0) for name in outcome.columns]
    scored = table.drop_nulls("probability").group_by("key", stratum=pl.col("stratum") if within_folds else pl.lit(0))
    columns = {str(number): score for number, score in enumerate(scores)}
    rows = samples.join(scored.agg(**columns), on="key")
    return rows.with_columns(y=outcome.targets(rows["label"]), scores=pl.concat_arr(list(columns)))

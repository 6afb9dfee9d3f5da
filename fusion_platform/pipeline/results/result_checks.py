"""The audit's checks on a study's held-out results."""

import numpy as np
import polars as pl

from fusion_platform.evaluation.audit import LEVEL, QUESTIONS, Check, judge
from fusion_platform.evaluation.blocks import p_in_words
from fusion_platform.evaluation.chance import CROSS_VALIDATION, p_above_chance, p_independent, within_strata
from fusion_platform.evaluation.estimates import FUSED
from fusion_platform.pipeline.results.cohort_checks import confounders, depth_groups, site_word
from fusion_platform.pipeline.results.evaluating import Evaluation

ASSOCIATED = 0.05
"""The p-value under which a site or a batch is taken to go with the label."""
LARGEST_SITE = 0.75
"""Holding out a larger share of the patients leaves so few to train on that any model may fall to chance."""


def audit_results(evaluation: Evaluation) -> list[Check]:
    overall = _above_chance(evaluation)
    no_score = judge("beyond_shortcuts", None, "There is no clear signal to explain.")
    return [
        overall,
        _above_chance_elsewhere(evaluation),
        _beyond_shortcuts(evaluation) if overall.passed else no_score,
        _site_drop(evaluation),
        _fusion_gain(evaluation),
    ]


def _above_chance(evaluation: Evaluation) -> Check:
    area = evaluation.primary()
    if area["value"] is None:
        return judge("above_chance", 1, "No two different labels were scored, so the model cannot be told from chance.")
    p, shown = _p(evaluation, evaluation.rows(FUSED), "stratum", "person"), _with_interval(area)
    if area["low"] is not None and area["low"] <= evaluation.outcome.chance:
        return judge(
            "above_chance",
            max(p, 2 * LEVEL),
            f"The {evaluation.heading} is {shown}, and that interval includes chance.",
        )
    if p > LEVEL:
        doubt = f"noise would do as well in {p:.0%} of cohorts of this size"
        return judge(
            "above_chance", p, f"The {evaluation.heading} is {shown}, which is not clearly above chance: {doubt}."
        )
    return judge("above_chance", p, f"The {evaluation.heading} is {shown}, clearly above chance.")


def _above_chance_elsewhere(evaluation: Evaluation) -> Check:
    name, usual, apart = "site_chance", evaluation.primary(), evaluation.primary(FUSED, "site")
    if usual["value"] is None or apart["value"] is None:
        return judge(name, None, "There are no separate results with sites held out.")
    chance = evaluation.outcome.chance
    lowest = apart["value"] if apart["low"] is None else apart["low"]
    finding = f"With whole {site_word(evaluation.run)}s held out, the {evaluation.heading} is {_with_interval(apart)}"
    if lowest > chance:
        return judge(name, lowest, f"{finding}.", chance)
    if usual["value"] - apart["value"] <= QUESTIONS["site_drop"].threshold:
        return judge(name, None, f"{finding}: no clear fall from {usual['value']:z.3f}, and no clear signal.")
    if (share := _largest_site_fold(evaluation)) > LARGEST_SITE:
        return judge(name, None, f"{finding}, which is no test: one fold holds {share:.0%} of the patients.")
    return judge(name, lowest, f"{finding}: it falls to chance, from {usual['value']:z.3f}.", chance)


def _largest_site_fold(evaluation: Evaluation) -> float:
    """Its share of the patients."""
    splits = [split for split in evaluation.run.splits if split.scheme == "site"]
    return max(len(split.test) / len(split.test | split.train) for split in splits)


def _beyond_shortcuts(evaluation: Evaluation) -> Check:
    """Where a site or a batch goes with the label, the model must tell the labels apart without its help."""
    run, rows = evaluation.run, evaluation.rows(FUSED)
    site_rows = rows if run.study.evaluation.folds == "site" else evaluation.rows(FUSED, "site")
    ranks = within_strata(rows["scores"].to_numpy(), rows["stratum"].to_numpy())
    facts, found = confounders(run), {}
    for name in run.trained:
        if run.modalities[name].keeps_depth and (depths := depth_groups(run, name)) is not None:
            facts[f"depth {name}"] = f"depth of {name}", depths
    for check, (what, groups) in facts.items():
        known = run.cohort.table.select("sample_id", fact=groups).drop_nulls()
        grouped = rows.with_columns(scores=ranks).join(known, on="sample_id")
        # A site code is within one project by construction, so only holding codes out can test a label of projects.
        untestable = check == "site_alone" and run.labels.sites_are_codes and not run.holds_sites_out
        if untestable or not _goes_with_the_label(evaluation, grouped):
            continue
        found[what] = _p(evaluation, grouped, "fact", "person")
        if check == "site_alone" and len(site_rows):
            found[what] = min(found[what], _p(evaluation, site_rows, "stratum", "site"))
    if not found:
        return judge("beyond_shortcuts", None, "No site, batch, preparation or missing modality goes with the label.")
    what = max(found, key=found.__getitem__)
    if found[what] <= LEVEL:
        return judge("beyond_shortcuts", found[what], f"The signal is more than that of the {' or the '.join(found)}.")
    return judge(
        "beyond_shortcuts",
        found[what],
        f"The {what} goes with the label, and among samples that share it the model is not clearly above chance.",
    )


def _goes_with_the_label(evaluation: Evaluation, rows: pl.DataFrame) -> bool:
    people = rows.unique(["person", "fact", "label"])
    if people.is_empty():
        return False
    # An indicator that is no class, such as an amount, is cut into quarters.
    indicators = evaluation.outcome.indicators(people["y"].to_numpy())
    ranks = 1 + np.searchsorted(np.sort(indicators[:, 0]), indicators[:, 0])
    levels = indicators.argmax(axis=1) if indicators.shape[1] > 1 else ranks * 4 // (len(people) + 1)
    return p_independent(people["fact"].to_numpy(), levels) < ASSOCIATED


def _site_drop(evaluation: Evaluation) -> Check:
    """A drop counts if it is over the threshold, and over what the two figures' own noise explains."""
    drops = {}
    for model in (*evaluation.run.trained, FUSED):
        usual, apart = (evaluation.primary(model, scheme)["value"] for scheme in ("cv", "site"))
        if usual is not None and apart is not None:
            error = evaluation.scorer.error_of_difference(evaluation.rows(model), evaluation.rows(model, "site"))
            drops[model] = usual, apart, max(QUESTIONS["site_drop"].threshold, 1.96 * CROSS_VALIDATION * error)
    if not drops:
        return judge("site_drop", None, "There are no separate results with sites held out.")

    def severity(model: str) -> tuple[bool, float]:
        usual, apart, allowed = drops[model]
        return usual - apart > allowed, usual - apart

    model = max(drops, key=severity)
    usual, apart, allowed = drops[model]
    finding = f"With whole {site_word(evaluation.run)}s held out, the {evaluation.heading} of {model} "
    finding += f"goes from {usual:z.3f} to {apart:z.3f}"
    if model != FUSED and FUSED in drops and len(evaluation.run.trained) > 1:
        finding += ", and of fusion from {:z.3f} to {:z.3f}".format(*drops[FUSED])
    return judge("site_drop", usual - apart, f"{finding}.", round(allowed, 3))


def _fusion_gain(evaluation: Evaluation) -> Check:
    best = evaluation.best_single
    paired = evaluation.comparisons.filter(scheme="cv", model=FUSED, against=best, metric=evaluation.outcome.primary)
    if paired.drop_nulls("difference").is_empty():
        return judge("fusion_gain", None, "There is no second modality to compare with.")
    row = paired.row(0, named=True)
    against = f"its best modality, {best}, on the same {row['samples']} samples"
    if row["low"] is None:
        return judge("fusion_gain", row["difference"], f"Fusion has the {evaluation.heading} of {against}.")
    gain = f"{evaluation.heading} {row['difference']:+z.3f}"
    verdict = "better than" if row["low"] > 0 else "worse than" if row["high"] < 0 else "not clearly better than"
    interval = f"95% interval {row['low']:+z.3f} to {row['high']:+z.3f}, {p_in_words(row['p'])}"
    return judge(
        "fusion_gain",
        row["low"],
        f"Fusion is {verdict} {against}: {gain} ({interval}).",
    )


def _p(evaluation: Evaluation, rows: pl.DataFrame, strata: str, units: str) -> float:
    indicators, scores = evaluation.outcome.indicators(rows["y"].to_numpy()), rows["scores"].to_numpy()
    return p_above_chance(indicators, scores, rows[strata], rows[units], rows["fold"].n_unique() > 1)


def _with_interval(area: dict[str, float]) -> str:
    return f"{area['value']:z.3f}" + (
        "" if area["low"] is None else f" (95% interval {area['low']:z.3f} to {area['high']:z.3f})"
    )

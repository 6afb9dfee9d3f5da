"""The audit's checks on a study's cohort, which need no model."""

from collections import defaultdict

import numpy as np
import polars as pl

from fusion_platform.core.errors import some_of
from fusion_platform.evaluation.audit import QUESTIONS, Check, judge
from fusion_platform.evaluation.shortcuts import FEWEST_SAMPLES, SAME_ORDER, scores_from_fact
from fusion_platform.outcomes.base import FEWEST_PATIENTS
from fusion_platform.pipeline.results.label_leaks import Inspection, inspect, slide_preparation
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.labels.doubts import is_a_slip


def audit_cohort(run: StudyRun) -> list[Check]:
    inspections = {name: inspect(run, name) for name in run.trained}
    return [
        _patient_overlap(run),
        _duplicates(run),
        _class_size(run),
        _label_as_feature(inspections),
        _files_set_aside(run),
        *(_shortcut(run, check, what, groups) for check, (what, groups) in confounders(run).items()),
        _depth_alone(run),
    ]


def confounders(run: StudyRun) -> dict[str, tuple[str, pl.Series]]:
    """By check, a fact that is no biology: what it is called, and its value for each row of the cohort's table."""
    table = run.cohort.table
    return {
        "site_alone": (site_word(run), table["site"]),
        "preparation_alone": ("slide preparation", _preparations(run)),
        "batch_alone": ("batch", table["batch"]),
        "missing_alone": ("pattern of missing modalities", table.select(run.cohort.pattern(run.trained)).to_series()),
    }


def site_word(run: StudyRun) -> str:
    return "site code" if run.labels.sites_are_codes else "site"


def _patient_overlap(run: StudyRun) -> Check:
    """Splits keep the labels' patients whole, so a leak needs a source that knows two of them to be one person."""
    aliases: dict[str, set[str]] = defaultdict(set)
    for row in run.cohort.rows:
        aliases[id_key(row.patient_id)].add(row.patient_id)
    for name in run.trained:
        for row in run.cohort.rows:
            for item in run.cohort.members[name].get(str(row.sample_id), ()):
                aliases[run.cohort.owners[name][item]].add(row.patient_id)
    split = [" = ".join(sorted(patients)) for patients in aliases.values() if _are_split(run, patients)]
    finding = (
        f"One person by the data's own ids, but several in the labels: {some_of(split, 3)}. Give labels a patient_id."
    )
    return judge("patient_overlap", len(split), finding if split else "Each patient stays on one side of every split.")


def _duplicates(run: StudyRun) -> Check:
    """Copies stay in one fold. That cannot mend those whose labels differ, or that are in an external cohort too."""
    facts = {row.sample_id: (row.label, row.external) for row in run.cohort.rows}
    found = [(name, group) for name, groups in run.cohort.copies.items() for group in groups]
    wrong = [f"{name}: {' = '.join(group)}" for name, group in found if len({facts[i] for i in group}) > 1]
    if wrong:
        return judge("duplicates", len(wrong), f"Identical data with different labels or cohorts: {some_of(wrong, 3)}.")
    return judge(
        "duplicates", 0, "Each group of copies stays in one fold." if found else "No two patients' data is identical."
    )


def _are_split(run: StudyRun, patients: set[str]) -> bool:
    return len(patients) > 1 and any(patients & split.train and patients & split.test for split in run.splits)


def _class_size(run: StudyRun) -> Check:
    needed_groups = run.cohort.internal.filter(pl.col("group").is_in(run.outcome.needed_groups))
    sizes = needed_groups.group_by("group").agg(pl.col("person").n_unique())
    name, patients = sizes.sort("person", pl.col("group").cast(pl.String)).row(0)
    folds = len(run.own_splits) - 1
    needed = int(np.clip(folds, FEWEST_PATIENTS, QUESTIONS["class_size"].threshold))
    can_merge = name in run.cohort.table["label"]
    fixes = "add patients, use fewer folds, or merge classes" if can_merge else "add patients or use fewer folds"
    advice = f" These splits need {needed}: {fixes}." * (patients < needed)
    if can_merge and patients == 1 and (meant := [other for other in run.outcome.groups if is_a_slip(name, other)]):
        advice = f" It may be a typo for {meant[0]}.{advice}"
    return judge(
        "class_size",
        patients,
        f"The smallest {run.outcome.group_word}, {name}, has {patients} patients.{advice}",
        needed,
    )


def _label_as_feature(inspections: dict[str, Inspection]) -> Check:
    found = [
        (share, feature, name) for name, one in inspections.items() for feature, share in one.closest_to_label.items()
    ]
    if not found:
        return judge("label_as_feature", None, f"No modality has named features and {FEWEST_SAMPLES} samples.")
    share, feature, name = max(found)
    leaks = [
        f"{feature} in {name}" for share, feature, name in found if share > QUESTIONS["label_as_feature"].threshold
    ]
    if leaks:
        return judge("label_as_feature", share, f"The label under another name: {some_of(leaks)}. Leave it out.")
    echoes = {
        f"{feature} in {name} follows {source}": agreement
        for name, one in inspections.items()
        for (feature, source), agreement in one.following_sources.items()
    }
    if echoes:
        finding = f"What the label was made from, under another name: {some_of(echoes)}. Leave it out."
        return judge("label_as_feature", max(echoes.values()), finding, SAME_ORDER)
    return judge("label_as_feature", share, f"The closest feature, {feature} in {name}, explains {share:.0%}.")


def _files_set_aside(run: StudyRun) -> Check:
    def share(name: str) -> float:
        offered = {file.name for file in run.manifest[name].files}
        unusable = {found.item for found in run.files[name].left_out + run.features(name).left_out}
        return len(offered & unusable) / len(offered)

    allowed = {name: modality.max_set_aside for name, modality in run.modalities.items()}
    worst = max(run.modalities, key=lambda name: (share(name) > allowed[name], share(name)))
    finding = f"{share(worst):.0%} of the files of {worst} could not be used; the exclusions say why."
    return judge(
        "files_set_aside", share(worst), finding if share(worst) else "Every file could be read.", allowed[worst]
    )


def _preparations(run: StudyRun) -> pl.Series:
    found: dict[str, set[str]] = defaultdict(set)
    for modality in run.of_family("tiles"):
        ids = {item.name: item.source_id for item in run.features(modality.name).items}
        for sample_id, items in run.cohort.members[modality.name].items():
            found[sample_id] |= {kind for item in items if (kind := slide_preparation(ids[item]))}
    return pl.Series(["+".join(sorted(found[i])) or None for i in run.cohort.table["sample_id"]], dtype=pl.String)


def depth_groups(run: StudyRun, name: str) -> pl.Series | None:
    """For each row of the cohort's table, the fifth of the modality's depths that it is in."""
    samples = run.cohort.samples(name)
    if (depths := run.modalities[name].depths(run.features(name), samples)) is None:
        return None
    fifths = (pl.Series(depths).rank("min") - 1) * 5 // len(samples)
    return run.cohort.table["sample_id"].replace_strict(samples.ids, fifths, default=None)


def _depth_alone(run: StudyRun) -> Check:
    checks = [
        _shortcut(run, "depth_alone", f"depth of {name}", groups)
        for name in run.trained
        if (groups := depth_groups(run, name)) is not None
    ]
    no_depth = judge("depth_alone", None, "No modality has a depth.", _line(run, "depth_alone"))
    return max(checks, key=lambda check: check.value or 0, default=no_depth)


def _shortcut(run: StudyRun, check: str, what: str, facts: pl.Series) -> Check:
    samples = run.cohort.table.with_columns(fact=facts).filter(~pl.col("external")).drop_nulls("fact")
    line = _line(run, check)
    if samples["fact"].n_unique() < 2:
        return judge(check, None, f"The {what} is {'the same throughout' if len(samples) else 'not known'}.", line)
    outcome, y, fact = run.outcome, samples["y"].to_numpy(), samples["fact"].to_numpy()
    tested, scores = [], []
    for split in run.own_splits:
        train, test = (samples["patient_id"].is_in(list(side)).to_numpy() for side in (split.train, split.test))
        if train.any() and test.any():
            tested += np.flatnonzero(test).tolist()
            scores.append(scores_from_fact(fact, outcome.indicators(y), train)[test])
    found = outcome.discrimination(y[tested], np.vstack(scores), np.ones((1, len(tested))))[0] if tested else np.nan
    if np.isnan(found).all():
        return judge(check, None, f"The {what} is known for one {outcome.group_word} only.", line)
    area, name = np.nanmax(found), outcome.columns[int(np.nanargmax(found))]
    target = name if name in outcome.groups else "the outcome"
    finding = f"The {what} alone predicts {target} with {outcome.headings[outcome.primary]} {area:z.2f}."
    projects = {run.labels.projects[patient] for patient in samples["patient_id"] if patient in run.labels.projects}
    if check == "site_alone" and run.labels.sites_are_codes and len(projects) > 1:
        finding += " A TCGA site code is one hospital within one project, so it always gives the project away."
    return judge(check, area, finding, line)


def _line(run: StudyRun, check: str) -> float:
    """A shortcut's threshold is an AUC. That of another metric lies as far along the way from chance to 1."""
    return round(1 - (1 - QUESTIONS[check].threshold) * (1 - run.outcome.chance) / 0.5, 9)

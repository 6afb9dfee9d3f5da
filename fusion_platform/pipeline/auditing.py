"""Runs the audit's checks on a study."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from fusion_platform.errors import some_of
from fusion_platform.evaluation.audit import QUESTIONS, Check, judge
from fusion_platform.evaluation.shortcuts import FEWEST_SAMPLES, aucs_from_groups
from fusion_platform.pipeline.candidates import FUSED
from fusion_platform.pipeline.cohort import FEWEST_PATIENTS, patient_of
from fusion_platform.pipeline.evaluating import Evaluation
from fusion_platform.pipeline.inspection import Inspection, inspect, slide_preparation
from fusion_platform.pipeline.run import StudyRun
from fusion_platform.sources.barcodes import id_key


def audit_cohort(run: StudyRun) -> list[Check]:
    """The checks that need no model."""
    patterns = run.cohort.table.select(run.cohort.pattern(run.trained)).to_series()
    inspections = {name: inspect(run, name) for name in run.trained}
    return [
        _patient_overlap(run),
        _duplicates(run, inspections),
        _class_size(run),
        _label_as_feature(inspections),
        _files_set_aside(run),
        _shortcut(run, "site_alone", site_word(run), run.cohort.table["site"]),
        _shortcut(run, "preparation_alone", "slide preparation", _preparations(run)),
        _shortcut(run, "batch_alone", "batch", run.cohort.table["batch"]),
        _shortcut(run, "missing_alone", "pattern of missing modalities", patterns),
    ]


def audit_results(evaluation: Evaluation) -> list[Check]:
    return [_site_drop(evaluation), _fusion_gain(evaluation)]


def site_word(run: StudyRun) -> str:
    return "site code" if run.labels.sites_are_codes else "site"


def _patient_overlap(run: StudyRun) -> Check:
    """Splits keep the labels' patients whole, so a leak needs a source that knows two of them to be one person."""
    aliases: dict[str, set[str]] = defaultdict(set)
    for row in run.cohort.rows:
        aliases[id_key(row.patient_id)].add(row.patient_id)
    for name in run.trained:
        items, samples = {item.name: item for item in run.features(name).items}, run.cohort.samples(name)
        for patient, names in zip(samples.patients.tolist(), samples.items, strict=True):
            for item in names:
                aliases[id_key(patient_of(items[item]))].add(patient)
    split = [" = ".join(sorted(patients)) for patients in aliases.values() if _are_split(run, patients)]
    finding = (
        f"One person by the data's own ids, but several in the labels: {some_of(split, 3)}. Give labels a patient_id."
    )
    return judge("patient_overlap", len(split), finding if split else "Each patient stays on one side of every split.")


def _duplicates(run: StudyRun, inspections: dict[str, Inspection]) -> Check:
    owners: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name, inspection in inspections.items():
        for content, patient, sample_id in _contents(run, name, inspection):
            owners[name, content][patient] = sample_id
    copies = {
        f"{name}: {' = '.join(sorted(found.values()))}"
        for (name, _), found in owners.items()
        if _are_split(run, set(found))
    }
    finding = f"Identical data under different patients, in different folds: {some_of(copies, 3)}."
    return judge("duplicates", len(copies), finding if copies else "No file or profile is shared across a split.")


def _contents(run: StudyRun, name: str, inspection: Inspection) -> Iterator[tuple[str, str, str]]:
    """A hash of each file and profile of each sample, with the patient and the sample."""
    samples, md5 = run.cohort.samples(name), {file.name: file.md5 for file in run.files[name].files}
    for sample_id, patient, items in zip(samples.ids, samples.patients.tolist(), samples.items, strict=True):
        hashes = [*map(md5.get, items), inspection.profiles.get(sample_id)]
        yield from ((content, patient, sample_id) for content in hashes if content)


def _are_split(run: StudyRun, patients: set[str]) -> bool:
    return len(patients) > 1 and any(patients & split.train and patients & split.test for split in run.splits)


def _class_size(run: StudyRun) -> Check:
    sizes = run.cohort.internal.group_by("label").agg(pl.col("patient_id").n_unique())
    name, patients = sizes.sort("patient_id", "label").row(0)
    folds = len(run.own_splits) - 1
    needed = int(np.clip(folds, FEWEST_PATIENTS, QUESTIONS["class_size"].threshold))
    advice = f" These splits need {needed}: add patients, use fewer folds, or merge classes." * (patients < needed)
    return judge("class_size", patients, f"The smallest class, {name}, has {patients} patients.{advice}", needed)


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
    return judge("label_as_feature", share, f"The closest feature, {feature} in {name}, explains {share:.0%}.")


def _files_set_aside(run: StudyRun) -> Check:
    def share(name: str) -> float:
        offered = {file.name for file in run.manifest[name].files}
        unusable = {found.item for found in run.files[name].left_out + run.features(name).left_out}
        return len(offered & unusable) / len(offered)

    usual = QUESTIONS["files_set_aside"].threshold
    allowed = {name: getattr(modality.spec, "max_set_aside", usual) for name, modality in run.modalities.items()}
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


def _shortcut(run: StudyRun, check: str, what: str, groups: pl.Series) -> Check:
    samples = run.cohort.table.with_columns(group=groups).filter(~pl.col("external")).drop_nulls("group")
    if samples["group"].n_unique() < 2:
        return judge(check, None, f"The {what} is {'the same throughout' if len(samples) else 'not known'}.")
    patients = samples["patient_id"]
    sides = (
        (patients.is_in(list(split.train)).to_numpy(), patients.is_in(list(split.test)).to_numpy())
        for split in run.own_splits
    )
    splits = [(train, test) for train, test in sides if train.any() and test.any()]
    areas = aucs_from_groups(samples["group"].to_numpy(), samples["y"].to_numpy(), splits) if splits else np.nan
    if np.isnan(areas).all():
        return judge(check, None, f"The {what} is known for one class only.")
    area, name = np.nanmax(areas), run.cohort.classes[int(np.nanargmax(areas))]
    finding = f"The {what} alone predicts {name} with AUC {area:.2f}."
    if check == "site_alone" and run.labels.sites_are_codes:
        finding += " A TCGA site code is one hospital within one project, so it always gives the project away."
    return judge(check, area, finding)


def _site_drop(evaluation: Evaluation) -> Check:
    word = site_word(evaluation.run)
    areas = {
        model: (usual, apart)
        for model in (*evaluation.run.trained, FUSED)
        if (usual := evaluation.pooled(model, "auc")["value"]) is not None
        and (apart := evaluation.pooled(model, "auc", "site")["value"]) is not None
    }
    if not areas:
        return judge("site_drop", None, "There are no separate results with sites held out.")
    model = max(areas, key=lambda name: areas[name][0] - areas[name][1])
    usual, apart = areas[model]
    finding = f"With whole {word}s held out, the AUC of {model} goes from {usual:.3f} to {apart:.3f}"
    rest = (
        "."
        if model == FUSED or len(evaluation.run.trained) == 1
        else ", and of fusion from {:.3f} to {:.3f}.".format(*areas[FUSED])
    )
    return judge("site_drop", usual - apart, finding + rest)


def _fusion_gain(evaluation: Evaluation) -> Check:
    best = evaluation.best_single
    paired = evaluation.comparisons.filter(scheme="cv", model=FUSED, against=best, metric="auc")
    if paired.drop_nulls("difference").is_empty():
        return judge("fusion_gain", None, "There is no second modality to compare with.")
    row = paired.row(0, named=True)
    against = f"its best modality, {best}, on the same {row['samples']} samples"
    if row["low"] is None:
        return judge("fusion_gain", row["difference"], f"Fusion has the AUC of {against}.")
    verdict = "better than" if row["low"] > 0 else "worse than" if row["high"] < 0 else "not clearly better than"
    interval = f"95% interval {row['low']:+.3f} to {row['high']:+.3f}, p = {row['p']:.3f}"
    return judge(
        "fusion_gain", row["low"], f"Fusion is {verdict} {against}: AUC {row['difference']:+.3f} ({interval})."
    )

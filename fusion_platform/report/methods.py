"""The methods paragraph, written from the study file."""

from pathlib import Path
from typing import Any

from fusion_platform import __version__
from fusion_platform.learners.tabular.logistic import FOCUS
from fusion_platform.pipeline.results.cohort_checks import site_word
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.pipeline.training.compared_models import FUSED
from fusion_platform.report.page import Block
from fusion_platform.study.source import SourceSpec

_RULES = {
    "auto": "their plain mean, unless weights fitted on out-of-fold training scores gave a clearly higher AUC there",
    "mean": "their plain mean",
    "f1": "a mean weighted by each modality's F1 on resamples of the training samples",
    "convex": "the weighted mean with the least log loss on out-of-fold training scores",
    "stacking": "linear regression on out-of-fold training scores",
    "logistic": "logistic regression on out-of-fold training scores",
    "early": "a random forest on principal components of the joined features, or by their mean where one was missing",
}
_NOT_METHODS = ("learner", "signature", "max_set_aside", "worksheet", "sample_column", "patient_column", "samples_in")
_LEARNERS = {
    "logistic": "L2 logistic regression on winsorised, scaled features, penalised and calibrated on inner folds",
    "mean": "L2 logistic regression on the mean of each sample's tile features",
    "votes": "the shares of a tile classifier's votes",
}
_FOCUSED = (
    "; where features outnumbered training samples, inner folds chose by log loss between that fit and one on the "
    f"{FOCUS} features that best separated the classes in training, penalised less the better they did so"
)


def methods(results: Results) -> list[Block]:
    run, study, spec = results.run, results.run.study, results.run.study.evaluation
    samples, sizes = run.cohort.table, run.cohort.table["label"].value_counts()
    counts = ", ".join(f"{sizes.filter(label=name)['count'][0]} {name}" for name in run.cohort.classes)
    sentences = [
        f"We classified {len(samples)} {'synthetic ' * study.synthetic}samples ({counts}) from "
        f"{samples['patient_id'].n_unique()} patients with fusion_platform {__version__} (seed {study.seed}).",
        *(_modality(results, name) for name in run.trained),
    ]
    if len(run.trained) > 1:
        method = "mean" if study.fusion.rule.method == "auto" and run.tied_to_folds else study.fusion.rule.method
        sentences.append(f"The modalities that a sample had were fused by {_RULES.get(method, method)}.")
        if samples.select(run.cohort.pattern(run.trained)).n_unique() > 1:
            sentences.append("Their probabilities were first moved to the same class prior.")
    if run.cohort.same_person:
        sentences.append("Patients whose samples were far more alike than the rest were treated as one patient.")
    sentences.append(
        f"Performance was estimated by {_design(results)}. Normalisation, selection, tuning and fusion were fitted "
        "on each split's training patients only."
    )
    if spec.threshold:
        aim = "to maximise Youden's index" if spec.threshold == "youden" else f"for {spec.threshold:.0%} sensitivity"
        sentences.append(f"The threshold for calling {spec.positive} was set {aim} on out-of-fold training scores.")
    if spec.coverage:
        sentences.append(f"Class-conditional {spec.coverage:.0%} conformal sets were calibrated on out-of-fold scores.")
    sentences.append(
        f"Intervals are 95% percentile intervals over {spec.resamples} bootstrap draws of patients, with the fitted "
        "models held fixed, and paired tests use the same draws for both models. The AUC is the mean over classes of "
        "each class against the rest, comparing "
        + ("samples of the same split." if results.evaluation.rows(FUSED)["stratum"].sum() else "all samples.")
    )
    return [" ".join(sentences)]


def _modality(results: Results, name: str) -> str:
    run, spec = results.run, results.run.study.modalities[name]
    about = f"{name} ({spec.kind}; {len(run.cohort.members[name])} samples"
    if spec.kind == "scores":
        return f"Modality {about}) was class probabilities from a model trained elsewhere."
    settings = spec.model_dump(exclude={*SourceSpec.model_fields, *_NOT_METHODS}, exclude_none=True)
    learner = _LEARNERS.get(spec.learner.method) if not spec.learner.settings else None
    if learner and spec.learner.method in ("logistic", "mean") and run.features(name).dimensions > FOCUS:
        learner += _FOCUSED
    return (
        f"Modality {about}, {run.features(name).dimensions} features"
        + "".join(f"; {key.replace('_', ' ')}: {_setting(value)}" for key, value in settings.items() if value)
        + f") was classified by {learner or _setting(spec.learner.model_dump())}."
    )


def _setting(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_setting, value))
    if not isinstance(value, dict):
        return "yes" if value is True else value.name if isinstance(value, Path) else str(value)
    given = {key: item for key, item in value.items() if item not in (None, (), [], {})}
    name = str(given.pop("method", None) or given.pop("name", ""))
    rest = ", ".join(f"{key} = {_setting(item)}" for key, item in given.items())
    return f"{name} [{rest}]".strip() if rest else name


def _design(results: Results) -> str:
    spec, splits = results.run.study.evaluation, results.run.own_splits
    count = len(splits) - 1
    if spec.holdout:
        own = f"{count} stratified hold-out{'s' * (count > 1)} of {spec.holdout:.0%} of the patients"
    elif spec.folds == "leave-one-out":
        own = "leaving one patient out at a time, with the classes in training kept in the same numbers"
    elif spec.folds == "site":
        own = f"{count}-fold cross-validation by {site_word(results.run)}"
    else:
        own = f"{count}-fold cross-validation, {'stratified, ' * isinstance(spec.folds, int)}by patient"
    if spec.folds != "leave-one-out" and splits[0].evened:
        own += ", with the classes in training kept in the same numbers"
    by_site = sum(split.scheme == "site" for split in results.run.splits)
    return own + f", and again by {by_site} folds that hold whole {site_word(results.run)}s out" * bool(by_site)

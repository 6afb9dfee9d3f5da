"""The methods paragraph, written from the study file."""

import polars as pl

from fusion_platform import __version__
from fusion_platform.evaluation.blocks import cell
from fusion_platform.evaluation.estimates import FUSED
from fusion_platform.pipeline.results.cohort_checks import site_word
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.pipeline.training.transfer import load_prior
from fusion_platform.report.page import Block
from fusion_platform.study.fields import in_words
from fusion_platform.study.source import SourceSpec

_NOT_METHODS = (
    "learner",
    "signature",
    "max_set_aside",
    "worksheet",
    "sample_column",
    "patient_column",
    "samples_in",
    "gene_symbols",
    "pathway_scores",
)


def methods(results: Results) -> list[Block]:
    run, study, spec = results.run, results.run.study, results.run.study.evaluation
    samples, outcome = run.cohort.table, run.outcome
    sentences = [
        cohort(results),
        f"The software was fusion_platform {__version__} (seed {study.seed}).",
        *(_modality(results, name) for name in run.trained),
        *site_robust(results),
    ]
    if len(run.trained) > 1 and (rule := results.fusing.candidates[FUSED].rule):
        sentences.append(f"The modalities that a sample had were fused by {rule.in_words}.")
        if samples.select(run.cohort.pattern(run.trained)).n_unique() > 1:
            sentences.append("Their scores were first moved to the same starting point.")
    for name, step in run.priors.items():
        donors = {study: count for study, count in load_prior(step).patients.items() if count}
        sentences.append(
            f"For {name}, a model of {sum(donors.values())} other patients, stratified by study ({', '.join(donors)}), "
            "gave a prior score whose weight was learned in training."
        )
    if run.cohort.same_person:
        sentences.append("Patients whose samples were far more alike than the rest were treated as one patient.")
    sentences.append(
        f"Performance was estimated by {design(results)}. Normalisation, selection, tuning and fusion were fitted "
        "on each split's training patients only."
    )
    if results.externals:
        sentences.append(
            "External cohorts were scored by the final model or, where they lacked features that it needs, by the same "
            "procedure refitted on the shared features of the training patients. Patients who were also in training "
            "were left out. Shift was measured, and any correction estimated, without the cohorts' labels."
        )
    sentences += outcome.methods()
    for name, cut in outcome.cuts(results.decision(run.splits[-1])).items():
        sentences.append(f"On all patients, the threshold for {name} was {cell(cut)}.")
    sentences += _explanations(results)
    among = "samples of the same split" if results.evaluation.fused()["stratum"].sum() else "all samples"
    sentences.append(
        f"Intervals are 95% percentile intervals over {spec.resamples} bootstrap draws of patients, with the fitted "
        "models held fixed, and paired tests use the same draws for both models. "
        f"The {results.evaluation.heading} compares {among}."
    )
    return [" ".join([*sentences, *(study.note or "").split()])]


def cohort(results: Results) -> str:
    """Who was modelled and, where they are fewer, whom the held-out figures cover."""
    run, groups = results.run, results.run.outcome.groups

    def counted(samples: pl.DataFrame) -> str:
        counts = ", ".join(f"{len(samples.filter(group=name))} {name}" for name in groups)
        what = f"{'synthetic ' * run.study.synthetic}samples{f' ({counts})' * (len(groups) > 1)}"
        return f"{len(samples)} {what} from {samples['patient_id'].n_unique()} patients"

    own, subset = run.cohort.internal, run.study.evaluation.subset
    scored = own.filter(pl.col("sample_id").is_in(results.evaluation.fused()["sample_id"].implode()))
    text = f"We modelled {counted(own)}."
    if len(scored) < len(own):
        marked = f", all marked by the column {subset}; unmarked samples took part in training only" * bool(subset)
        text += f" The held-out figures cover {counted(scored)}{marked}."
    for one in results.external_results:
        text += f" The external cohort {one.name} had {one.predictions['sample_id'].n_unique()} scored samples."
    return text


def _explanations(results: Results) -> list[str]:
    if results.tables["enrichment"].head(1).collect().is_empty():
        return []
    return [
        "A gene set's p-value was the larger of two: a rank-sum test of its genes' weights in the final model, and a "
        "score test across patients of its mean z-score against the label, both alone and less that of all genes. "
        "False discovery rates are Benjamini and Hochberg's."
    ]


def _modality(results: Results, name: str) -> str:
    run, spec, features = results.run, results.run.study.modalities[name], results.run.features(name)
    settings = spec.model_dump(exclude={*SourceSpec.model_fields, *_NOT_METHODS}, exclude_none=True)
    return (
        f"Modality {name} ({spec.kind}; {len(run.cohort.members[name])} samples, {features.dimensions} features"
        + "".join(f"; {key.replace('_', ' ')}: {in_words(value)}" for key, value in settings.items() if value)
        + f") was {run.trainers[name].in_words(features)}."
    )


def site_robust(results: Results) -> list[str]:
    """How training allowed for sites and batches, and what the final models chose."""
    run, final = results.run, results.run.own_splits[-1:]
    choices = {
        name: choice
        for name, trainer in run.trained.items()
        for fold in run.folds(name, final)
        if (choice := trainer.site_choice(fold))
    }
    if not choices:
        return []
    words = {"site": f"{site_word(run)}s", "batch": "batches"}
    tried = " or ".join(word for by, word in words.items() if any(by in found["tried"] for found in choices.values()))
    chosen = [
        f"a strength of {choice['strength']:.0f} for {name} (by {words[choice['by']]})"
        if choice["by"]
        else f"no correction for {name}"
        for name, choice in choices.items()
    ]
    return [
        f"In each training set, inner folds of whole {tried} tested a linear discriminant that adds a multiple (the "
        "strength) of the covariance between them to the features' own, and the model was corrected by it only "
        "where that clearly did better than no correction.",
        f"On all patients they chose {', '.join(chosen)}.",
    ]


def design(results: Results) -> str:
    spec, splits = results.run.study.evaluation, results.run.own_splits
    count = len(splits) - 1
    evened = f", with each {results.run.outcome.group_word} in training kept at the same size"
    by_group = len(results.run.outcome.groups) > 1
    if spec.holdout:
        own = f"{count} {'stratified ' * by_group}hold-out{'s' * (count > 1)} of {spec.holdout:.0%} of the patients"
    elif spec.folds == "leave-one-out":
        own = f"leaving one patient out at a time{evened}"
    elif spec.folds == "site":
        own = f"{count}-fold cross-validation by {site_word(results.run)}"
    else:
        stratified = "stratified, " * (by_group and isinstance(spec.folds, int))
        own = f"{count}-fold cross-validation, {stratified}by patient"
    if spec.folds != "leave-one-out" and splits[0].evened:
        own += evened
    by_site = sum(split.scheme == "site" for split in results.run.splits)
    return own + f", and again by {by_site} folds that hold whole {site_word(results.run)}s out" * bool(by_site)

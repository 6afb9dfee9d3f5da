"""Every asset, and what it needs. A test holds this against what the steps really read."""

from collections.abc import Callable
from typing import Any

import dagster as dg

from fusion_platform.defs.assets import cohort, folds, report
from fusion_platform.defs.assets.learning_curve import learning_curve
from fusion_platform.defs.assets.made import Needs, fold_asset, study_asset
from fusion_platform.defs.partitions import cancer_types, final_needs_every_fold
from fusion_platform.evaluation.audit import COHORT_QUESTIONS, RESULT_QUESTIONS

SOURCES = {
    "label_source": "The label table or the GDC's cases, and the study's [labels].",
    "data_sources": "The modalities' files, on disk or at the GDC.",
    "external_sources": "The labels and files of each [external.NAME] cohort, and its settings.",
    "donor_studies": "The latest runs of the studies that [transfer] names.",
    "modality_settings": "How each modality is read and learned, and the versions of the numeric libraries.",
    "evaluation_settings": "The study's [evaluation] and [fusion], and its seed.",
    "publishing_settings": "The study's title, note and [registry], the MLflow server, and the platform's code.",
}
"""Outside the platform, so they are observed and not made. `freshness.source_versions` gives their versions."""

_TABLES = ["omics_matrices", "clinical_features", "radiograph_features"]
_MODELS = ["modality_models", "tile_models", "inner_models"]
_COHORT: dict[Callable[..., Any], Needs] = {
    cohort.labels: ["label_source"],
    cohort.gdc_manifest: ["data_sources"],
    cohort.raw_files: ["gdc_manifest", "data_sources"],
    cohort.omics_matrices: ["raw_files", "modality_settings"],
    cohort.clinical_features: ["raw_files", "modality_settings"],
    cohort.radiograph_features: ["raw_files", "modality_settings"],
    cohort.tile_features: ["raw_files", "modality_settings"],
    cohort.tile_index: ["tile_features"],
    cohort.cohort: ["labels", *_TABLES, "tile_features", "evaluation_settings"],
    cohort.folds: ["cohort", "evaluation_settings"],
    cohort.transfer_priors: ["cohort", "donor_studies", "modality_settings"],
    cohort.external_cohorts: ["cohort", "external_sources", "donor_studies"],
    cohort.prospective_test: ["cohort", "transfer_priors"],
}
_FOLDS: dict[Callable[..., Any], Needs] = {
    folds.normalized_expression: ["folds", *_TABLES, "modality_settings"],
    folds.selected_signatures: ["normalized_expression", "modality_settings"],
    folds.modality_models: [
        "folds",
        "omics_matrices",
        "normalized_expression",
        "selected_signatures",
        "transfer_priors",
        "modality_settings",
    ],
    folds.tile_models: ["folds", "tile_features", "transfer_priors", "modality_settings"],
    folds.inner_models: [
        "folds",
        *_TABLES,
        "tile_features",
        "transfer_priors",
        "modality_settings",
        "evaluation_settings",
    ],
    folds.early_fusion_models: [*_MODELS, "evaluation_settings"],
    folds.modality_scores: ["folds", *_MODELS, "early_fusion_models", "evaluation_settings"],
    folds.tile_predictions: ["tile_models", "modality_scores"],
    folds.fusion_weights: ["folds", final_needs_every_fold("modality_scores"), "evaluation_settings"],
    folds.fold_predictions: ["folds", "modality_scores", "fusion_weights"],
    learning_curve: ["folds", *_TABLES, "tile_features", "transfer_priors", "modality_settings", "evaluation_settings"],
}
_REPORT: dict[Callable[..., Any], Needs] = {
    report.external_validation: ["external_cohorts", "modality_models", "tile_models", "fusion_weights"],
    report.evaluation_report: [
        "external_validation",
        "folds",
        "fold_predictions",
        "learning_curve",
        "tile_predictions",
        "evaluation_settings",
        "publishing_settings",
    ],
    report.registered_model: [
        "evaluation_report",
        "modality_models",
        "tile_models",
        "fusion_weights",
        "publishing_settings",
    ],
    report.champion: ["registered_model", "prospective_test", "publishing_settings"],
    report.unlabelled_predictions: ["champion"],
}
_QUESTIONS = {"folds": COHORT_QUESTIONS, "evaluation_report": RESULT_QUESTIONS}

ASSETS = [
    *(study_asset("cohort", work, needs, _QUESTIONS.get(work.__name__, {})) for work, needs in _COHORT.items()),
    *(fold_asset(work, needs) for work, needs in _FOLDS.items()),
    *(study_asset("report", work, needs, _QUESTIONS.get(work.__name__, {})) for work, needs in _REPORT.items()),
]
"""Each comes after all that it needs."""
SOURCE_ASSETS = [
    dg.AssetSpec(name, description=about, partitions_def=cancer_types, group_name="sources")
    for name, about in SOURCES.items()
]

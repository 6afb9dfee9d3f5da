"""The assets, and a job for each stage: one Dagster job cannot mix partition definitions."""

import dagster as dg

from fusion_platform.defs import resources
from fusion_platform.defs.assets import champion, cohort, features, folds, model, report, sources, tiles
from fusion_platform.workflows.freshness import STAGES

graph = dg.Definitions(
    assets=[
        sources.gdc_manifest,
        sources.raw_files,
        tiles.tiles,
        features.omics_matrices,
        features.clinical_features,
        features.radiograph_features,
        cohort.cohort,
        cohort.folds,
        champion.prospective_test,
        folds.normalized_expression,
        folds.selected_signatures,
        folds.modality_models,
        folds.tile_models,
        folds.tile_predictions,
        folds.modality_scores,
        folds.fusion_weights,
        folds.fold_predictions,
        report.evaluation_report,
        model.registered_model,
        champion.unlabelled_predictions,
    ],
    jobs=[dg.define_asset_job(f"{stage}_stage", dg.AssetSelection.groups(stage)) for stage in STAGES],
    resources={"studies": resources.studies},
    # The assets spread their own work over the cores; a process per step would only add start-up time.
    executor=dg.in_process_executor,
)

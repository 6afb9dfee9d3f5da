"""Stage 1: who is in the study, and in which fold."""

import dagster as dg

from fusion_platform.defs.assets.features import clinical_features, omics_matrices, radiograph_features
from fusion_platform.defs.assets.tiles import tile_features
from fusion_platform.defs.checks import check_results, check_specs
from fusion_platform.defs.metadata import bar_chart, labelled, preview
from fusion_platform.defs.partitions import cancer_types
from fusion_platform.defs.resources import StudiesParam
from fusion_platform.evaluation.audit import COHORT_QUESTIONS


@dg.asset(
    partitions_def=cancer_types,
    group_name="cohort",
    deps=[omics_matrices, clinical_features, radiograph_features, tile_features],
)
def cohort(context: dg.AssetExecutionContext, studies: StudiesParam) -> dg.MaterializeResult:
    """Labels joined to the modalities. One row is a labelled sample that has data in at least one."""
    run = studies.run(context.partition_key)
    metadata = {
        "samples": len(run.cohort.rows),
        "patients": run.cohort.table["patient_id"].n_unique(),
        f"by {run.outcome.group_word}": preview(run.cohort.counts(), 50),
        "plot": bar_chart(run.cohort.counts()),
        "left out": len(run.exclusions),
        "left out: preview": preview(map(vars, run.exclusions)),
    }
    return dg.MaterializeResult(metadata=labelled(run, metadata))


@dg.asset(
    partitions_def=cancer_types, group_name="cohort", deps=[cohort], check_specs=check_specs("folds", COHORT_QUESTIONS)
)
def folds(context: dg.AssetExecutionContext, studies: StudiesParam) -> dg.MaterializeResult:
    """Patient-wise splits. One row is a patient and the fold in which they are held out."""
    run = studies.run(context.partition_key)
    sizes = (
        {"scheme": split.scheme, "fold": split.name, "training": len(split.train), "held out": len(split.test)}
        for split in run.splits
    )
    return dg.MaterializeResult(
        metadata=labelled(run, {"splits": len(run.splits), "patients": preview(sizes, 25)}),
        check_results=check_results(studies.results(context.partition_key).cohort_checks),
    )

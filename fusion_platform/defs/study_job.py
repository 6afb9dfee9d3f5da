"""The job that runs a whole study with one launch from the web UI."""

import dagster as dg

from fusion_platform.core.errors import FusionError
from fusion_platform.defs.launch import launch
from fusion_platform.defs.partitions import cancer_types
from fusion_platform.study.loading import load_recorded
from fusion_platform.workflows import freshness


@dg.op(description="Materializes whatever is missing or stale, from the manifest to the registered model.")
def run_study(context: dg.OpExecutionContext) -> None:
    key = context.partition_key
    try:
        study_file = load_recorded(key)
        freshness.poll(study_file.study)
        launch(study_file, context.instance, context.log.info)
    except (FusionError, OSError) as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    shown: dict[str, dg.MetadataValue] = {}
    for asset in ("registered_model", "champion"):
        latest = dg.AssetRecordsFilter(dg.AssetKey(asset), asset_partitions=[key])
        for record in context.instance.fetch_materializations(latest, limit=1).records:
            shown |= record.asset_materialization.metadata if record.asset_materialization else {}
    context.add_output_metadata(shown)


@dg.job(partitions_def=cancer_types, executor_def=dg.in_process_executor)
def study() -> None:
    """Runs one cancer type from its manifest to its registered model."""
    run_study()

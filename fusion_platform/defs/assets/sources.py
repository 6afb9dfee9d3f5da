"""Stage 1: the study's files."""

import dagster as dg

from fusion_platform.defs.metadata import labelled, preview
from fusion_platform.defs.partitions import cancer_types
from fusion_platform.defs.resources import LAUNCH_TAG, StudiesParam


@dg.asset(partitions_def=cancer_types, group_name="cohort")
def gdc_manifest(context: dg.AssetExecutionContext, studies: StudiesParam) -> dg.MaterializeResult:
    """What the study's sources offer. One row is a file, with the sample that it holds."""
    from fusion_platform.pipeline.cohort import ingest
    from fusion_platform.workflows import freshness

    run = studies.run(context.partition_key)
    if LAUNCH_TAG not in context.run.tags:  # a launch of the whole study has asked the GDC already
        freshness.poll(run.study)
    # Labels are read first, so that a fault in them shows before hours of slide work.
    metadata = {"study file": dg.MetadataValue.path(run.study_file.path), "labels": len(run.labels.rows)}
    if plan := ingest.plan(run.study, run.modalities, run.manifest):
        metadata["download"] = str(plan)
    for name, listing in run.manifest.items():
        metadata[f"{name}: files"] = len(listing.files)
        metadata[f"{name}: preview"] = preview(
            {"file": file.name, "id": file.source_id, "bytes": file.size} for file in listing.files
        )
    return dg.MaterializeResult(metadata=labelled(run, metadata))


@dg.asset(partitions_def=cancer_types, group_name="cohort", deps=[gdc_manifest])
def raw_files(context: dg.AssetExecutionContext, studies: StudiesParam) -> dg.MaterializeResult:
    """The files, checked against their manifest. One row is a file with its MD5, the key of its features."""
    run = studies.run(context.partition_key)
    files = [file for listing in run.files.values() for file in listing.files]
    left_out = [exclusion for listing in run.files.values() for exclusion in listing.left_out]
    metadata = {
        "files": len(files),
        "megabytes": round(sum(file.size for file in files) / 1e6, 1),
        "preview": preview({"file": file.name, "md5": file.md5} for file in files),
        "left out": preview(map(vars, left_out)),
    }
    return dg.MaterializeResult(metadata=labelled(run, metadata))

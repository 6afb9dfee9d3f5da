"""Stage 3: the registered model."""

import dagster as dg

from fusion_platform.defs.assets.folds import fusion_weights, modality_models, tile_models
from fusion_platform.defs.assets.report import evaluation_report
from fusion_platform.defs.metadata import labelled, links
from fusion_platform.defs.partitions import cancer_types
from fusion_platform.defs.resources import StudiesParam


@dg.asset(
    partitions_def=cancer_types,
    group_name="report",
    deps=[evaluation_report, modality_models, tile_models, fusion_weights],
)
def registered_model(context: dg.AssetExecutionContext, studies: StudiesParam) -> dg.MaterializeResult:
    """The final fold's model as a version in MLflow, champion if it qualifies. The run then shows in the catalogue."""
    from fusion_platform.report.slide_pages import slide_pages
    from fusion_platform.workflows.publishing import publish

    results = studies.results(context.partition_key)
    published = publish(results)
    studies.outputs += published.outputs
    metadata = {
        "model": published.model_uri,
        "model version": published.version,
        "promotion": f"{published.promotion}: {published.promotion_reason}",
        "report": dg.MetadataValue.url(published.report_url),
    }
    if pages := slide_pages(results):
        folder = published.report_url.rpartition("/")[0]
        metadata["every slide's pictures"] = links({f"{folder}/{page.file}": page.title for page in pages})
    return dg.MaterializeResult(metadata=labelled(results.run, metadata))

"""Stage 3: the evaluation."""

import dagster as dg

from fusion_platform.defs.assets.folds import fold_predictions
from fusion_platform.defs.checks import check_results, check_specs
from fusion_platform.defs.metadata import labelled, plot, preview
from fusion_platform.defs.partitions import cancer_types
from fusion_platform.defs.resources import StudiesParam
from fusion_platform.evaluation.audit import RESULT_QUESTIONS


@dg.asset(
    partitions_def=cancer_types,
    group_name="report",
    deps=[fold_predictions],
    check_specs=check_specs("evaluation_report", RESULT_QUESTIONS),
)
def evaluation_report(context: dg.AssetExecutionContext, studies: StudiesParam) -> dg.MaterializeResult:
    """One HTML file with the audit and every model's held-out results. Beside it lie its tables and every slide."""
    from fusion_platform.report.slide_pages import slide_pages
    from fusion_platform.report.verdict import verdict
    from fusion_platform.report.writing import report

    results = studies.results(context.partition_key)
    page = report(results)
    studies.outputs += [page, *(page.with_name(part.file) for part in slide_pages(results))]
    pooled = results.metrics.filter(fold="pooled").select("scheme", "model", *results.run.outcome.headline)
    metadata = {
        "verdict": " ".join(verdict(results)),
        "report": dg.MetadataValue.path(page),
        "results": preview(pooled.to_dicts(), 30),
    }
    if picture := results.run.outcome.picture(results.evaluation):
        metadata["plot"] = plot(picture)
    checks = check_results(check for check in results.checks if check.name in RESULT_QUESTIONS)
    return dg.MaterializeResult(metadata=labelled(results.run, metadata), check_results=checks)

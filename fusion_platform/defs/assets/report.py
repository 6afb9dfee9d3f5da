"""The last stage: the evaluation, the registered model and its promotion."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import dagster as dg

from fusion_platform.defs.assets.made import Made
from fusion_platform.defs.metadata import champion_scores, in_viewer, links, plot, preview

if TYPE_CHECKING:
    from fusion_platform.pipeline.results.tables import Results
    from fusion_platform.workflows.publishing import Registered

_registered: "WeakKeyDictionary[Results, Registered]" = WeakKeyDictionary()
"""Spares `champion` from finding the version again, where `registered_model` has just run."""


def external_validation(results: "Results") -> Made:
    """The final model on each external cohort, after any correction. One row is a model's answer for a sample.

    Where a cohort lacks features that the model needs, it is refitted here on the shared ones, from training data.
    """
    validations = results.validations
    answers = [one.predictions.select("fold", "model", "sample_id", "label", "predicted") for one in validations]
    metadata = {
        f"{one.name}: preview": preview(rows.to_dicts()) for one, rows in zip(validations, answers, strict=True)
    }
    outputs = [path for one in validations for path in one.outputs]
    content = [(one.external.key, one.key) for one in validations]
    return Made(content, {"cohorts": len(validations)} | metadata, outputs)


def evaluation_report(results: "Results") -> Made:
    """One HTML file with the audit and every model's held-out results. Beside it lie its tables and every slide."""
    from fusion_platform.report.slide_pages import slide_pages
    from fusion_platform.report.verdict import verdict
    from fusion_platform.report.writing import report

    # `registered_model` comes next, and MLflow takes about as long to load as the plots do to draw.
    page = report(results, meanwhile=partial(import_module, "fusion_platform.registry.tracking"))
    pooled = results.metrics.filter(fold="pooled").select("scheme", "model", *results.run.outcome.headline)
    metadata = {
        "verdict": " ".join(verdict(results)),
        "report": dg.MetadataValue.path(page),
        "results": preview(pooled.to_dicts(), 30),
    }
    if picture := results.run.outcome.picture(results.evaluation):
        metadata["plot"] = plot(picture)
    pages = [page, *(page.with_name(part.file) for part in slide_pages(results))]
    return Made(results.key, metadata | in_viewer(results.run), pages, results.checks)


def registered_model(results: "Results") -> Made:
    """The final fold's model, as a version in MLflow."""
    from fusion_platform.report.slide_pages import slide_pages
    from fusion_platform.workflows.publishing import register_run

    registered = _registered[results] = register_run(results)
    url = registered.report_url
    metadata = {"model": registered.model_uri, "model version": registered.version, "report": dg.MetadataValue.url(url)}
    if pages := slide_pages(results):
        metadata["every slide's pictures"] = links({f"{url.rpartition('/')[0]}/{p.file}": p.title for p in pages})
    return Made((results.key, registered.version), metadata | in_viewer(results.run), registered.outputs)


def champion(results: "Results") -> Made:
    """The version that is served: the new one, if it qualifies. The run then shows in the catalogue."""
    from fusion_platform.workflows.publishing import publish

    published = publish(results, _registered.get(results))
    metadata = {
        "champion version": published.champion or "none",
        "promotion": f"{published.promotion}: {published.promotion_reason}",
    }
    return Made((results.key, published.champion), metadata | in_viewer(results.run), published.outputs)


def unlabelled_predictions(results: "Results") -> Made:
    """The champion on patients who have data but no label. One row is a sample's class."""
    from fusion_platform.workflows import champion

    scored = champion.unlabelled_predictions(results.run)
    return Made(scored.rows.drop("scored_at").rows(), champion_scores(scored), [scored.path] if scored.path else [])

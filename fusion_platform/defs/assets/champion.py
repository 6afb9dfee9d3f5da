"""Stages 1 and 3: what the champion says of patients whom it has never seen."""

from typing import TYPE_CHECKING

import dagster as dg

from fusion_platform.defs.assets.cohort import cohort
from fusion_platform.defs.assets.model import registered_model
from fusion_platform.defs.metadata import Metadata, labelled, preview
from fusion_platform.defs.partitions import cancer_types
from fusion_platform.defs.resources import StudiesParam

if TYPE_CHECKING:
    from fusion_platform.workflows.champion import ChampionScores


@dg.asset(partitions_def=cancer_types, group_name="cohort", deps=[cohort])
def prospective_test(context: dg.AssetExecutionContext, studies: StudiesParam) -> dg.MaterializeResult:
    """The champion on newly labelled patients, before any model has trained on them. One row is a sample's class."""
    from fusion_platform.pipeline.results.prospective import prospective_summary, summarise
    from fusion_platform.workflows import champion

    run = studies.run(context.partition_key)
    scored = champion.prospective_test(run)
    metadata = _describe(scored)
    if not scored.skipped:
        figures = summarise(run, scored.rows)
        metadata |= {name: figures[name] for name in run.outcome.headline if figures.get(name) is not None}
    tests = prospective_summary(run)
    metadata["all tests"] = preview(tests.reverse().iter_rows(named=True))
    return dg.MaterializeResult(metadata=labelled(run, metadata))


@dg.asset(partitions_def=cancer_types, group_name="report", deps=[registered_model])
def unlabelled_predictions(context: dg.AssetExecutionContext, studies: StudiesParam) -> dg.MaterializeResult:
    """The champion on patients who have data but no label. One row is a sample's class."""
    from fusion_platform.workflows import champion

    run = studies.run(context.partition_key)
    scored = champion.unlabelled_predictions(run)
    studies.outputs += [scored.path] if scored.path else []
    return dg.MaterializeResult(metadata=labelled(run, _describe(scored)))


def _describe(scored: "ChampionScores") -> Metadata:
    if scored.skipped:
        return {"samples": 0, "why none": scored.skipped}
    is_called = scored.rows["class"] == scored.rows["predicted"]
    calls = (scored.rows.filter(is_called) if is_called.any() else scored.rows).sort("sample_id")
    shown = calls.select("sample_id", "label", "predicted", "probability", "modalities")
    return {
        "samples": len(calls),
        "model version": calls["model_version"][0],
        "preview": preview(shown.iter_rows(named=True), 25),
    }

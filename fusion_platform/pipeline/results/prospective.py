"""How each champion did on the patients who arrived after it."""

from typing import Any

import polars as pl

from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.store import champion_predictions

_OF_A_SAMPLE = ["sample_id", "patient_id", "label", "predicted"]


def prospective_summary(run: StudyRun) -> pl.DataFrame:
    """A row per champion that has been tested."""
    tested = champion_predictions.read(run.store, run.study.cancer_type).drop_nulls("label")
    tests = tested.sort("scored_at", maintain_order=True).partition_by("model_version", "scored_at")
    return pl.DataFrame([summarise(run, rows) for rows in tests], infer_schema_length=None)


def summarise(run: StudyRun, rows: pl.DataFrame) -> dict[str, Any]:
    """The figures are left out for a champion from before the study changed its outcome."""
    samples = rows.group_by(_OF_A_SAMPLE, maintain_order=True).agg(scores="probability")
    outcome = run.outcome_type(rows["class"].unique(maintain_order=True).to_list())
    about = {
        "model_version": rows["model_version"][0],
        "scored_at": f"{rows['scored_at'][0]:%Y-%m-%d %H:%M} UTC",
        "patients": samples["patient_id"].n_unique(),
        "samples": len(samples),
    }
    if not all(map(outcome.knows, samples["label"])):
        return about
    scores = pl.col("scores").list.to_array(len(outcome.columns))
    return about | outcome.summary(samples.with_columns(scores, y=outcome.targets(samples["label"]), stratum=0))

"""The table in which a model answers."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fusion_platform.fusion.rule import is_scored
from fusion_platform.serving.bundle import Bundle
from fusion_platform.serving.fused_model import Answers


class Scored(NamedTuple):
    answers: Answers
    far: np.ndarray
    """Modalities x samples: 1 or 0, and NaN where there is nothing to judge."""
    warnings: Sequence[str | None]
    contributions: Sequence[list[dict[str, Any]]] | None = None
    """Each sample's rows, where they were asked for."""


def answer_table(
    bundle: Bundle, sample_ids: list[str], batches: Sequence[Scored], faults: Mapping[int, str] | None = None
) -> pd.DataFrame:
    """`batches` holds the samples in order, less the rows in `faults`, which get only their reason.

    Columns with gaps are nullable, because MLflow would send NaN, which is not JSON.
    """
    rows, faults = range(len(sample_ids)), faults or {}
    columns = _columns(bundle, batches)
    if faults:
        numbers = count()
        places = [-1 if row in faults else next(numbers) for row in rows]
        columns = {name: _with_gaps(column, places) for name, column in columns.items()}
    about = {
        "set_aside": pd.array([faults.get(row) for row in rows], "string"),
        "model_version": pd.array([bundle.version] * len(rows), "Int64"),
        "synthetic": np.full(len(rows), bundle.synthetic),
        "blocked": pd.array([bundle.blocked] * len(rows), "string"),
    }
    last = {"contributions": columns.pop("contributions")} if "contributions" in columns else {}
    return pd.DataFrame({"sample_id": sample_ids} | columns | about | last)


def _columns(bundle: Bundle, batches: Sequence[Scored]) -> dict[str, Any]:
    def joined(field: str, sample_axis: int = 0) -> np.ndarray:
        return np.concatenate([getattr(batch.answers, field) for batch in batches], sample_axis)

    model, far = bundle.model, np.hstack([batch.far for batch in batches])
    classes = model.classes
    decision = model.outcome.decision_for(model.decision, is_scored(joined("scores", 1)))
    is_far = (far == 1).any(axis=0)
    columns = model.outcome.hedged(model.outcome.answer(decision, joined("fused")), is_far)
    columns["far_from_training"] = is_far
    layers = zip(bundle.model.modalities, joined("scores", 1), joined("weights", 1), far, strict=True)
    for modality, scores, weights, flags in layers:
        for name, column in zip(classes, scores.T, strict=True):
            columns[f"score_{modality}_{name}"] = pd.arrays.FloatingArray(column, np.isnan(column))
        columns[f"weight_{modality}"] = np.nan_to_num(weights)
        columns[f"far_{modality}"] = pd.arrays.BooleanArray(flags == 1, np.isnan(flags))
    if batches[0].contributions is not None:
        columns["contributions"] = [rows for batch in batches for rows in batch.contributions or ()]
    return columns | {"warning": pd.array([text for batch in batches for text in batch.warnings], "string")}


def _with_gaps(column: Any, places: list[int]) -> Any:
    """A place of -1 is a gap, which in a column of lists is an empty one."""
    if isinstance(column[0], list):
        return [[] if place < 0 else column[place] for place in places]
    return pd.array(column).take(places, allow_fill=True)

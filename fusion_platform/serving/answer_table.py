"""The table in which a model answers."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fusion_platform.fusion.rule import is_scored
from fusion_platform.serving.bundle import Bundle
from fusion_platform.serving.fused_model import Answers

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, Any]
"""By name, a list or an array. One that may have gaps is a masked array."""


class Scored(NamedTuple):
    answers: Answers
    far: np.ndarray
    """Modalities x samples: 1 or 0, and NaN where there is nothing to judge."""
    warnings: Sequence[str | None]
    contributions: Sequence[list[dict[str, Any]]] | None = None
    """Each sample's rows, where they were asked for."""


def answer_table(bundle: Bundle, sample_ids: list[str], batches: Sequence[Scored]) -> "pd.DataFrame":
    return as_frame(answer_columns(bundle, sample_ids, batches))


def answer_columns(
    bundle: Bundle, sample_ids: list[str], batches: Sequence[Scored], faults: Mapping[int, str] | None = None
) -> Columns:
    """`batches` holds the samples in order, less the rows in `faults`, which get only their reason."""
    rows, faults = range(len(sample_ids)), faults or {}
    columns = _of_scored(bundle, batches)
    if faults:
        numbers = count()
        places = np.array([-1 if row in faults else next(numbers) for row in rows])
        columns = {name: _with_gaps(column, places) for name, column in columns.items()}
    about = {
        "set_aside": _texts([faults.get(row) for row in rows]),
        "model_version": np.ma.array(np.full(len(rows), bundle.version or 0), mask=bundle.version is None),
        "synthetic": np.full(len(rows), bundle.synthetic),
        "blocked": _texts([bundle.blocked] * len(rows)),
    }
    last = {"contributions": columns.pop("contributions")} if "contributions" in columns else {}
    return {"sample_id": sample_ids} | columns | about | last


def as_rows(columns: Columns) -> list[dict[str, Any]]:
    """Plain values, with None for a gap."""
    lists = (column if isinstance(column, list) else column.tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def as_frame(columns: Columns) -> "pd.DataFrame":
    """Columns that may have gaps are nullable, because MLflow would send NaN, which is not JSON."""
    import pandas as pd

    nullable = {"f": pd.arrays.FloatingArray, "i": pd.arrays.IntegerArray, "b": pd.arrays.BooleanArray}

    def for_pandas(column: Any) -> Any:
        if not isinstance(column, np.ma.MaskedArray):
            return column
        if column.dtype.kind in nullable:
            return nullable[column.dtype.kind](column.data, np.ma.getmaskarray(column))
        return pd.array(column.tolist(), "string")

    return pd.DataFrame({name: for_pandas(column) for name, column in columns.items()})


def _of_scored(bundle: Bundle, batches: Sequence[Scored]) -> Columns:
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
            columns[f"score_{modality}_{name}"] = np.ma.array(column, mask=np.isnan(column))
        columns[f"weight_{modality}"] = np.nan_to_num(weights)
        columns[f"far_{modality}"] = np.ma.array(flags == 1, mask=np.isnan(flags))
    if batches[0].contributions is not None:
        columns["contributions"] = [rows for batch in batches for rows in batch.contributions or ()]
    return columns | {"warning": _texts([text for batch in batches for text in batch.warnings])}


def _texts(texts: list[str | None]) -> np.ma.MaskedArray:
    return np.ma.array(texts, object, mask=[text is None for text in texts])


def _with_gaps(column: Any, places: np.ndarray) -> Any:
    """A place of -1 is a gap, which in a column of lists is an empty one."""
    if isinstance(column[0], list):
        return [[] if place < 0 else column[place] for place in places]
    taken = np.ma.array(column)[places]
    is_nan = np.isnan(taken.data) if taken.dtype.kind == "f" else False
    return np.ma.masked_where((places < 0) | is_nan, taken)

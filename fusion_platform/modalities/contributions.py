"""Each prediction's largest contributions, as rows that add up to its score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.learners.terms import Terms
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.outcomes.base import Outcome

LARGEST = 10
"""How many features get a row of their own, for each class of a prediction."""
OTHERS, INTERCEPT, LIMIT = "(other features)", "(intercept)", "(limit on certainty)"


def contributions(model: ModalityModel, values: Any, ids: Sequence[Any], outcome: Outcome) -> pl.DataFrame | None:
    """`sample_id`, `class`, `feature`, `symbol`, `contribution` and `scale`. None if the model cannot say.

    `values` is as `predict` takes it. A class's features come largest first, and then the rows that hold the rest.
    """
    batches = [(*_largest(terms), terms.scale) for terms in model.terms(values)]
    if not batches:
        return None
    features, sizes = (np.concatenate([batch[part] for batch in batches]) for part in (0, 1))
    kept = (sizes != 0) | (features == features.max() - 1)  # the intercept is always given
    samples, columns, _ = np.nonzero(kept)
    rest = pl.DataFrame({"feature": [OTHERS, INTERCEPT, LIMIT]}).with_columns(symbol="feature")
    scale = batches[0][2]
    return pl.concat([model.term_names(), rest])[features[kept]].select(
        pl.Series("sample_id", ids).gather(samples),
        pl.Series("class", outcome.columns).gather(model.classes_[columns]),
        pl.all(),
        contribution=sizes[kept],
        scale=pl.lit(outcome.score_word if scale == "score" else scale),
    )


def _largest(terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """Each samples x columns x rows: the features' numbers, with the three last rows after them, and their sizes."""
    width = terms.parts.shape[2]
    # A focused fit gives most features no weight, and so many ties make the search for the largest slow.
    used = np.flatnonzero(terms.parts.any(axis=(0, 1)) | (np.arange(width) < LARGEST))
    parts = terms.parts if len(used) == width else terms.parts[..., used]
    top = np.argpartition(np.abs(parts), -min(LARGEST, width))[..., -LARGEST:]
    top = np.take_along_axis(top, np.argsort(-np.abs(np.take_along_axis(parts, top, 2)), kind="stable"), 2)
    sizes = np.take_along_axis(parts, top, 2)
    others = (parts.sum(axis=2) - sizes.sum(axis=2)) * (np.count_nonzero(parts, axis=2) > LARGEST)
    rest = np.stack(np.broadcast_arrays(others, terms.start, terms.limit), axis=2)
    return np.dstack([used[top], np.broadcast_to(width + np.arange(3), rest.shape)]), np.dstack([sizes, rest])

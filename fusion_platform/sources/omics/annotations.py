"""Finds the rows and columns of numbers that describe a matrix's genes or samples, whatever they are called.

They stand at either end, and are headed by words, such as `gc_content` or `purity`, where the others have ids.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from fusion_platform.core.column_blocks import some_columns
from fusion_platform.core.items import Exclusion
from fusion_platform.core.matrix import Matrix
from fusion_platform.omics.units import LARGEST_PANEL

_NO_SAMPLE = re.compile(r"\D+")
_NO_FEATURE = re.compile(r"\D*[a-z]{3}\D*")
"""Many genes have no digit, but those are in capitals."""
_FEWEST_SAMPLES = 3


def words_at_the_ends(names: Sequence[str], word: re.Pattern[str] = _NO_SAMPLE) -> list[int]:
    """The indices of the words that come before or after all the ids. Empty unless nearly all between are ids."""
    ends = (range(len(names)), range(len(names) - 1, -1, -1))
    found = {index for order in ends for index in takewhile(lambda at: word.fullmatch(names[at]), order)}
    if not found or len(found) == len(names):
        return []
    between = sum(map(bool, map(word.fullmatch, names))) - len(found)
    return sorted(found) if between <= 0.01 * len(names) else []


def without_annotations(matrix: Matrix) -> Matrix:
    """The matrix less the features that describe samples, and the samples that describe features."""
    notes = []
    features = words_at_the_ends(matrix.features.tolist(), _NO_FEATURE) if len(matrix.features) > LARGEST_PANEL else []
    if features:
        notes += [
            Exclusion(None, str(matrix.features[i]), "it describes the samples, and is no feature") for i in features
        ]
        symbols = None if matrix.symbols is None else np.delete(matrix.symbols, features)
        values = np.delete(matrix.values, features, axis=1)
        matrix = replace(matrix, features=np.delete(matrix.features, features), symbols=symbols, values=values)
    if rows := _unlike_the_samples(matrix.values, words_at_the_ends([item.name for item in matrix.items])):
        notes += [Exclusion(None, matrix.items[i].name, "it describes the features, and is no sample") for i in rows]
        kept = np.delete(np.arange(len(matrix.items)), rows)
        summaries = matrix.summaries and [matrix.summaries[row] for row in kept]
        matrix = replace(
            matrix, items=[matrix.items[row] for row in kept], values=matrix.values[kept], summaries=summaries
        )
    return replace(matrix, left_out=matrix.left_out + notes)


def _unlike_the_samples(values: np.ndarray, suspects: list[int]) -> list[int]:
    """Those of the rows `suspects` whose values no sample could have. A sample may well be called `control`."""
    if not suspects or len(values) - len(suspects) < _FEWEST_SAMPLES or values.shape[1] <= LARGEST_PANEL:
        return []
    values = np.nan_to_num(some_columns(values))
    samples = np.delete(values, suspects, axis=0)
    profile = np.median(samples, axis=0)
    is_high = profile > np.median(profile)
    # In any sample, the genes that are usually high are mostly high. By chance, half of them would be.
    agreement = ((values > np.median(values, axis=1, keepdims=True)) == is_high).mean(axis=1) - 0.5
    least = np.delete(agreement, suspects).min()
    is_whole = ~(values % 1).any(axis=1)
    is_unlike = (agreement < least / 2) & (least > 0.15)
    is_unlike |= np.median(abs(values), axis=1) > np.quantile(abs(samples), 0.999)
    is_unlike |= ~np.isin(is_whole, np.delete(is_whole, suspects))
    return [row for row in suspects if is_unlike[row]]

"""Finds the rows and columns of numbers that describe a matrix's genes or samples, whatever they are called.

They stand at either end, and are headed by words, such as `gc_content` or `purity`, where the others have ids.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from fusion_platform.core.column_blocks import some_columns
from fusion_platform.core.items import Exclusion
from fusion_platform.core.matrix import Matrix
from fusion_platform.omics.units import LARGEST_PANEL

_NO_SAMPLE = re.compile(r"\D+")
_NO_FEATURE = re.compile(r"\D*[a-z]{3}\D*(?<!_at)")
"""Many genes have no digit, but those are in capitals. Some of Affymetrix's probes have none either."""
_FEWEST_SAMPLES = 3


def words_at_the_ends(names: Sequence[str], word: re.Pattern[str] = _NO_SAMPLE) -> list[int]:
    """The indices of the words that come before or after all the ids. Empty unless nearly all between are ids."""
    ends = (range(len(names)), range(len(names) - 1, -1, -1))
    found = {index for order in ends for index in takewhile(lambda at: word.fullmatch(names[at]), order)}
    if not found or len(found) == len(names):
        return []
    between = sum(map(bool, map(word.fullmatch, names))) - len(found)
    return sorted(found) if between <= 0.01 * len(names) else []


def without_false_features(matrix: Matrix) -> Matrix:
    """The matrix less the features that describe its samples. In a small panel, any may have been chosen."""
    names = matrix.features.tolist()
    if len(names) <= LARGEST_PANEL or not (found := words_at_the_ends(names, _NO_FEATURE)):
        return matrix
    notes = [Exclusion(None, names[index], "it describes the samples, and is no feature") for index in found]
    return replace(
        matrix,
        features=np.delete(matrix.features, found),
        symbols=None if matrix.symbols is None else np.delete(matrix.symbols, found),
        values=np.delete(matrix.values, found, axis=1),
        left_out=matrix.left_out + notes,
    )


def without_false_samples(matrix: Matrix) -> Matrix:
    """The matrix less the samples that describe its features."""
    names = [item.name for item in matrix.items]
    suspects = {*words_at_the_ends(names), *words_at_the_ends(_lone_words_without_digits(names))}
    if not (found := _unlike_the_samples(matrix.values, sorted(suspects))):
        return matrix
    notes = [Exclusion(None, names[row], "it describes the features, and is no sample") for row in found]
    kept = np.delete(np.arange(len(names)), found)
    return replace(
        matrix,
        items=[matrix.items[row] for row in kept],
        values=matrix.values[kept],
        summaries=matrix.summaries and [matrix.summaries[row] for row in kept],
        left_out=matrix.left_out + notes,
    )


def _lone_words_without_digits(names: list[str]) -> list[str]:
    """The names, with the digits taken out of words such as `log2FC` or `hg38_start`.

    Ids come in series that differ only in their digits. A word has letters that no other name has.
    """
    letters = [re.sub(r"\d", "", name) for name in names]
    uses = Counter(letters)
    return [
        own if uses[own] == 1 and re.search("[a-z]{2}", own) else name for name, own in zip(names, letters, strict=True)
    ]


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

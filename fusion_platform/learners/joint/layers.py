"""The joint network after its encoders, in operators that NumPy and PyTorch share.

The output is a sum of terms: one for each modality's encoding, and one for the product of each pair's. Every term is
centred on the training samples that have it, so on average it adds nothing, and its presence cannot be evidence.
Several networks, the members, are computed at once. `has` is modalities x samples, of 0 and 1.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any


def with_pairs(by_modality: Sequence[Any]) -> list[Any]:
    """The terms of encodings, or from `has`, which samples have each term."""
    return [*by_modality, *(first * second for first, second in combinations(by_modality, 2))]


def summed(outputs: Sequence[Any], has: Any, redundancy: Any) -> Any:
    """Members x samples x columns, from the same for each term.

    `redundancy` is 0 where the modalities' evidence adds up, and 1 where they repeat each other.
    """
    total = sum(term * present[:, None] for term, present in zip(outputs, with_pairs(has), strict=True))
    return total / has.sum(0).clip(1)[:, None] ** redundancy

"""Pairs ids with the column names that R makes of them: `LU.07` of `LU-07`, and `X7` of `7`."""

import re
from collections.abc import Iterable

from fusion_platform.core.grouping import sets_by_key
from fusion_platform.sources.identity.barcodes import id_key, patient_in


def as_in_r(key: str) -> str:
    """An `id_key` as R's `make.names` would spell it."""
    return re.sub(r"[^\w.]", ".", key if re.match(r"[^\W\d_]|\.(?!\d)", key) else f"X{key}")


def respelled(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """For each of `names` that differs from one `known` id only by R's changes, that id, by the name's `id_key`.

    Nothing is paired where two ids would look the same after R.
    """
    spellings = {id_key(name): name for name in known if not patient_in(name)}
    ours = sets_by_key((as_in_r(key), key) for key in map(id_key, names))
    theirs = sets_by_key((as_in_r(key), key) for key in spellings)
    # R changes all the names of a file, so one that it would not have left shows that it changed none.
    if not any(all(keys == {form} for form, keys in side.items()) for side in (ours, theirs)):
        return {}
    pairs = ((keys, theirs[form]) for form, keys in ours.items())
    return {
        min(keys): spellings[min(others)] for keys, others in pairs if len(keys) == len(others) == 1 and keys != others
    }

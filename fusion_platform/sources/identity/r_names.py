"""Pairs ids with the column names that R makes of them: `LU.07` of `LU-07`, and `X7` of `7`."""

import re
from collections.abc import Iterable

from fusion_platform.core.grouping import lists_by_key
from fusion_platform.sources.identity.barcodes import id_key, patient_in


def as_in_r(name: str) -> str:
    """The name as R's `make.names` would spell it."""
    return re.sub(r"[^\w.]", ".", name if re.match(r"[^\W\d_]|\.(?!\d)", name) else f"X{name}")


def respelled(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """For each of `names` that differs from one `known` id only by R's changes, that id, by the name's `id_key`.

    Nothing is paired where two ids would look the same after R.
    """
    ours, theirs = _by_r_name(names), _by_r_name(known)
    # R changes all the names of a file, so one that it would not have left shows that it changed none.
    if not any(all(as_in_r(name) == name for alike in side.values() for name in alike) for side in (ours, theirs)):
        return {}
    pairs = [(*alike, *theirs[form]) for form, alike in ours.items() if len(alike) == len(theirs.get(form, ())) == 1]
    # The letter that R puts first is a capital.
    return {
        id_key(name): other
        for name, other in pairs
        if id_key(name) != id_key(other) and (len(name) == len(other) or "X" in (name[0], other[0]))
    }


def _by_r_name(names: Iterable[str]) -> dict[str, list[str]]:
    """One spelling of each id, by the key of R's name for it. Barcodes are read with R's dots already."""
    spellings = {id_key(name): name.strip() for name in names if name.strip() and not patient_in(name)}
    return lists_by_key((as_in_r(key), name) for key, name in spellings.items())

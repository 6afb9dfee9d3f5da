"""Tells the cells that name a patient from those that do not: blanks, ditto marks and words for "unknown"."""

from collections import Counter
from collections.abc import Callable, Sequence

import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.identity.barcodes import id_key, patient_in
from fusion_platform.sources.tabular.cells import is_missing
from fusion_platform.sources.tabular.tables import without_dittos

_NOBODY = r"^([^\p{L}\p{N}]*|none|nil|unk|n\.?d\.?|n/k|tb[acd]|not (known|recorded|given)|same|#(ref|value)!)$"


def named_patients(cells: Sequence[str | None]) -> list[str | None]:
    """Each cell's patient, or None where it names nobody."""
    text = pl.lit(pl.Series(without_dittos(cells), dtype=pl.String)).str.strip_chars()
    nobody = is_missing(text, loosely=True) | text.str.to_lowercase().str.contains(_NOBODY)
    return pl.select(pl.when(~nobody).then(text)).to_series().to_list() if len(cells) else []


def without_fillers(patients: Sequence[str | None]) -> list[str | None]:
    """The patients, with None for placeholders: words that repeat among ids with digits, such as `unbekannt`."""
    counts = Counter(filter(None, patients))
    words = {patient for patient in counts if not any(map(str.isdigit, patient))}
    fillers = {word for word in words if counts[word] > 1} if len(words) <= len(counts) / 10 else set()
    return [None if patient in fillers else patient for patient in patients]


def refuse_unknown_patients(table: pl.DataFrame, samples: str, patients: str, place: Callable[[int], str]) -> None:
    """Raise for a sample whose patient is given by neither its own row, another row nor its barcode.

    A wholly empty patient column is ignored. `place(row)` describes a row for the message.
    """
    owners = without_fillers(named_patients(table[patients].to_list()))
    if not any(owners):
        return
    names = [id_key(name or "") for name in named_patients(table[samples].to_list())]
    told = {name for name, owner in zip(names, owners, strict=True) if owner}
    # Ignore trailing rows that hold only a sample cell: they are footnotes, or samples with no data yet.
    says_more = table.select(pl.any_horizontal(pl.all().exclude(samples).fill_null("") != "")).to_series()
    rows = range(says_more.arg_true()[-1] + 1)
    if unknown := [row for row in rows if names[row] and names[row] not in told and not patient_in(names[row])]:
        raise unknown_patient(place(unknown[0]), table[samples][unknown[0]], patients, len(unknown))


def unknown_patient(place: str, sample: str, column: str, count: int) -> FusionError:
    """The error for `count` samples that have no patient, of which `sample` is the first."""
    others = f", nor have {count - 1} more" if count > 1 else ""
    return FusionError(
        f"{place}: {sample} has no patient in the column {column!r}{others}. Write the patient's id in every row, "
        "also where cells were merged. Give a sample an id of its own only if no other is of the same person."
    )

"""Handles labs whose sample ids and patient ids look alike, as when both count from 1."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from fusion_platform.sources.identity.barcodes import id_key, patient_in

_CLEARLY_MORE = 0.1


def look_alike(patients: Mapping[str, str], more_patients: Iterable[str] = ()) -> bool:
    """Whether a sample's id could also be another patient's id. `patients` maps sample ids to patient ids.

    `more_patients` come from tables with no sample ids. Of those, only bare numbers can equal a sample id by chance.
    """
    pairs = [(id_key(one), id_key(other)) for one, other in patients.items() if not patient_in(one)]
    pairs = [(sample, patient) for sample, patient in pairs if sample != patient]
    of_patients = {_form(patient) for _, patient in pairs} | ({"#"} & set(map(_form, more_patients)))
    return any(_form(sample) in of_patients for sample, _ in pairs)


def what_ids_name(
    ids: Collection[str], samples: Collection[str], patients: Collection[str]
) -> Literal["samples", "patients", "either"]:
    """Guess whether `ids` are samples' or patients', from their overlap with each. All are `id_key`s.

    Returns "either" if they match some samples, but match the patients clearly better.
    """
    as_samples, as_patients = len(set(ids) & set(samples)), len(set(ids) & set(patients))
    if not as_samples:
        return "patients" if as_patients else "samples"
    fit_better = as_patients >= as_samples and as_patients / len(patients) > as_samples / len(samples) + _CLEARLY_MORE
    return "either" if fit_better else "samples"


def _form(key: str) -> str:
    """The id with each number replaced: `P01` and `P7` both give `P#`."""
    return re.sub(r"\d+", "#", key)

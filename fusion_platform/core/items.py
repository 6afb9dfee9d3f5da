"""Records of one input measurement, and of one input that a study leaves out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Item:
    """One measurement: a file, or one sample of a matrix."""

    name: str
    source_id: str
    patient_id: str | None = None


@dataclass(frozen=True)
class Exclusion:
    """Something that a study does not use, and why."""

    modality: str | None
    item: str
    reason: str

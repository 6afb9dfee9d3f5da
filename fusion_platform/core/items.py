"""Records of one input measurement, and of one input that a study leaves out."""

from dataclasses import dataclass

NO_DATA, NOT_ON_DISK = "no data in any modality", "listed in a sheet, but not on disk"
"""How the reasons begin for what a table only lists. One that covers a larger cohort gives thousands of these."""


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

    @property
    def never_had_data(self) -> bool:
        return self.reason.startswith((NO_DATA, NOT_ON_DISK))

"""Labelled samples and patients, as the rest of the platform takes them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Exclusion
from fusion_platform.sources.identity.barcodes import id_key

REDACTED, NOT_A_TUMOUR, OTHER_TYPE = "redacted", "not a tumour", "its sample type"
"""How the reasons begin for which a sample is no part of the study, and not merely without a label."""


@dataclass(frozen=True)
class Labelled:
    """A labelled sample or, where `sample_id` is None, a patient whose tumours carry the label."""

    sample_id: str | None
    patient_id: str
    label: str
    scored: bool = True
    site: str | None = None
    batch: str | None = None
    sex: str | None = None
    age: float | None = None
    external: bool = False
    """Belongs to a cohort that nothing is trained on."""
    sample_type: str | None = None
    """TCGA's code. On a patient's row, it is their samples of this type that carry the label."""
    made_from: tuple[tuple[str, float], ...] = ()
    """The known numbers that the label was worked out from, by column: days and event, or the rank of a stage."""
    settled: bool = False
    """The study file says which column holds the patients, so that no other is asked about."""
    implied: bool = False
    """A sample that a patient's label stands for. Its id is made from the patient's."""
    stage: str | None = None
    number: float | None = None
    """The time or the amount, if the label is no class."""

    @property
    def coarse_label(self) -> str:
        """What many samples share: a class, or whether a time is censored. All amounts have the same."""
        return self.label if self.number is None else "censored" * ("+ " in self.label)


@dataclass(frozen=True)
class Labels:
    rows: list[Labelled]
    classes: list[str]
    left_out: list[Exclusion]
    sites_are_codes: bool = False
    """`site` holds TCGA site codes, which the source does not resolve to institutions."""
    warnings: tuple[str, ...] = ()
    patients: dict[str, str] = field(default_factory=dict)
    """By `id_key` of every sample in the table, with a label or not. Empty if the table names no patients."""
    tumours_only: bool = False
    """A labelled sample is left out if any source, such as a sheet, shows it to be normal tissue."""
    normal: str | None = None
    """The class that such a sample gets instead, if it is solid tissue."""
    ids: tuple[str, ...] = ()
    """The `id_key` of every sample and patient in the table, with a label or not."""
    external_ids: tuple[str, ...] = ()
    """Those that `labels.external` marks."""
    projects: dict[str, str] = field(default_factory=dict)
    """TCGA projects by patient, where the table or the label tells."""


def numbers_of(rows: Iterable[Labelled]) -> dict[str, float]:
    """By label, its time or amount. Empty for classes."""
    return {row.label: row.number for row in rows if row.number is not None}


def patients_named(ids: Iterable[tuple[str | None, ...]]) -> dict[str, str]:
    """From pairs of a sample and a patient, by `id_key` of the sample. Empty if each is only called by the sample."""
    patients = {id_key(sample): patient for sample, patient in ids if sample and patient}
    return patients if any(sample != id_key(patient) for sample, patient in patients.items()) else {}


def how_to_deny(samples_only: bool) -> str:
    """The sentence that tells a user how to say that a column does not hold the patients."""
    if samples_only:
        return (
            "If each sample is of another person, set both `sample_column` and `patient_column` in [labels] to the "
            "heading of the sample ids."
        )
    return "If it does not, set `patient_column` in [labels] to the heading of the patient ids."


def check_cohorts_apart(rows: list[Labelled], source: str) -> None:
    if split := {row.patient_id for row in rows if row.external} & {row.patient_id for row in rows if not row.external}:
        raise FusionError(f"labels.external: {source} puts {some_of(split)} both inside and outside that cohort.")

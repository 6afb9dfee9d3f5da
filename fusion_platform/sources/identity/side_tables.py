"""Searches a study's sheets and clinical tables for samples of one person that the labels keep apart."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.sources.clinical.reading import clinical_rows
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.identity.identities import Offer, Stated
from fusion_platform.sources.identity.patient_columns import ask_about_groups
from fusion_platform.sources.identity.row_ids import NoIdColumn
from fusion_platform.sources.labels.labelled import Labelled, how_to_deny, numbers_of
from fusion_platform.sources.tabular.headings import ID_COLUMNS

_COPY = "copy it into the label table as `patient_id`"


@dataclass(frozen=True)
class SideTable:
    path: Path
    rows: pl.DataFrame
    fix: str
    """Advice for the user on declaring that `{column}` holds the patients."""

    def ask_about_groups(self, labels: Sequence[Labelled]) -> None:
        """Raise if another column of this table seems to group the labelled samples by patient."""
        by_sample = {id_key(row.sample_id): row for row in labels if row.sample_id}
        by_patient = {id_key(row.patient_id): row for row in labels}
        rows = [
            by_sample.get(id_key(sample)) if sample and by_sample else by_patient.get(id_key(patient or ""))
            for sample, patient in self.rows.select(ID_COLUMNS).iter_rows()
        ]
        table = self.rows.filter(pl.Series([row is not None for row in rows], dtype=pl.Boolean))
        patients, classes = [row.patient_id for row in rows if row], [row.label for row in rows if row]
        deny = how_to_deny(all(row.sample_id == row.patient_id for row in labels))
        fix = f"If it names the patients, {self.fix}. {deny}"
        ask_about_groups(table, patients, classes, ID_COLUMNS, str(self.path), fix, numbers_of(labels))


def side_tables(offers: Mapping[str, Offer], for_splitting: bool) -> Iterator[SideTable]:
    """Yield each sheet and clinical table that has ids. `for_splitting`: the labels name no patients."""
    for name, offer in offers.items():
        sources: list[tuple[Path, tuple[str | None, ...], str]] = []
        if offer.sheet and offer.sheet.suffix.lower() != ".json":
            sources.append((offer.sheet, (None, None, None), "rename it `patient_id`"))
        if offer.describes_patient and len(offer.files) == 1:
            fix = f'set `patient_column = "{{column}}"` in [modalities.{name}]'
            sources.append((offer.files[0].path, offer.id_settings, fix))
        for path, (worksheet, sample_column, patient_column), fix in sources:
            with suppress(NoIdColumn):
                rows = clinical_rows(path, worksheet, sample_column, patient_column, for_splitting=for_splitting)
                yield SideTable(path, rows, fix if for_splitting and rows["sample_id"].count() else _COPY)


def refuse_gaps(modality: str, stated: Mapping[str, Stated], patients: Mapping[str, str], samples: set[str]) -> None:
    """Raise if a matrix names the patients of some labelled `samples`, and no source names those of the rest."""
    if not any(one.patient_id and not one.is_patient for one in stated.values()):
        return
    untold = samples - patients.keys()
    if unknown := [name for name, one in stated.items() if id_key(one.source_id) in untold]:
        raise FusionError(
            f"modalities.{modality} names the patient of some samples, but not of {some_of(unknown, 3)}. "
            "Write the patient's id in every row, also where cells were merged, or give the labels a `patient_id`."
        )

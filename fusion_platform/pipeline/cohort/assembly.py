"""The labelled samples of a study, and their data in each modality."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Exclusion
from fusion_platform.modalities.data import Samples
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.identity.joining import Offer, join
from fusion_platform.sources.labels.folds import read_folds
from fusion_platform.sources.labels.reading import Labelled, Labels
from fusion_platform.study.schema import Study

_SAMPLE_COLUMNS = {
    "sample_id": pl.String,
    "patient_id": pl.String,
    "label": pl.String,
    "scored": pl.Boolean,
    "site": pl.String,
    "batch": pl.String,
    "sex": pl.String,
    "age": pl.Float64,
    "external": pl.Boolean,
}
FEWEST_PATIENTS = 3
"""Of a class in a modality: one to hold out, one for the inner folds, and one to train on."""
_NEEDED = f"a class needs {FEWEST_PATIENTS}"


@dataclass(frozen=True)
class Cohort:
    classes: list[str]
    rows: list[Labelled]
    members: dict[str, dict[str, list[str]]]
    """Item names by modality and sample id."""
    left_out: list[Exclusion]
    warnings: list[str]
    owners: dict[str, dict[str, str]] = field(default_factory=dict)
    """`id_key` of the patient by modality and item name, also of the items that are not used."""
    ids_look_alike: bool = False
    same_person: dict[str, str] = field(default_factory=dict)
    """For each patient whose data shows them to be another too, the first id of that person."""
    copies: dict[str, list[list[str]]] = field(default_factory=dict)
    """By modality, the groups of samples that have identical data under different patients."""

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row per sample; `y` is its class's number, and `person` who must not be on both sides of a split."""
        table = pl.DataFrame([vars(row) for row in self.rows], schema=_SAMPLE_COLUMNS)
        return table.with_columns(
            y=pl.col("label").cast(pl.Enum(self.classes)).to_physical().cast(pl.Int64),
            person=pl.col("patient_id").replace(self.same_person),
        )

    @cached_property
    def internal(self) -> pl.DataFrame:
        """The samples that may be trained on."""
        return self.table.filter(~pl.col("external"))

    def patients_by_class(self, modality: str) -> np.ndarray:
        rows = self.internal.filter(pl.col("sample_id").is_in(list(self.members[modality])))
        return np.bincount(rows.unique(["person", "y"])["y"], minlength=len(self.classes))

    def learnable(self, modality: str) -> np.ndarray:
        """For each class, whether the modality has enough patients to learn it."""
        return self.patients_by_class(modality) >= FEWEST_PATIENTS

    def shortfalls(self) -> list[Exclusion]:
        """The modalities, and the classes within one, that have too few patients to train on."""
        found = []
        for name in self.members:
            counts = dict(zip(self.classes, self.patients_by_class(name).tolist(), strict=True))
            few = {label: count for label, count in counts.items() if count < FEWEST_PATIENTS}
            if len(counts) - len(few) < 2:
                listed = ", ".join(f"{count} of class {label}" for label, count in few.items())
                found.append(Exclusion(name, "the whole modality", f"too few patients ({listed}); {_NEEDED}"))
            else:
                found += [
                    Exclusion(name, f"class {label}", f"not learned from only {count} patients; {_NEEDED}")
                    for label, count in few.items()
                    if count
                ]
        return found

    def of_patients(self, patients: Iterable[str]) -> pl.DataFrame:
        return self.table.filter(pl.col("patient_id").is_in(list(patients)))

    def samples(self, modality: str, patients: Iterable[str] | None = None) -> Samples:
        """Those that have the modality: of these patients, or of all."""
        members = self.members[modality]
        rows = self.table if patients is None else self.of_patients(patients)
        rows = rows.filter(pl.col("sample_id").is_in(list(members)))
        ids = rows["sample_id"].to_list()
        return Samples(ids, [members[i] for i in ids], rows["y"].to_numpy(), np.array(rows["person"], dtype=str))

    def pattern(self, modalities: Iterable[str]) -> pl.Expr:
        """Which of them a sample has, as `rna + slide`."""
        has = (pl.when(pl.col("sample_id").is_in(list(self.members[name]))).then(pl.lit(name)) for name in modalities)
        return pl.concat_str(has, separator=" + ", ignore_nulls=True)

    def unlabelled(self, modality: str) -> list[str]:
        """The items of patients who are not in the study, and so are never held out."""
        patients = {id_key(row.patient_id) for row in self.rows}
        used = {name for names in self.members[modality].values() for name in names}
        return [name for name, owner in self.owners[modality].items() if name not in used and owner not in patients]

    def counts(self) -> list[dict[str, object]]:
        """Samples by class, in all and in each modality."""
        ids = {name: {row.sample_id for row in self.rows if row.label == name} for name in self.classes}
        return [
            {"class": name, "all samples": len(found)}
            | {f"with {modality}": len(found & members.keys()) for modality, members in self.members.items()}
            for name, found in ids.items()
        ]


def assemble(study: Study, labels: Labels, offers: dict[str, Offer]) -> Cohort:
    joined = join(labels.rows, offers, study.labels.join == "patient", labels.patients)
    for name, matched in joined.members.items():
        if not matched:
            raise FusionError(
                f"modalities.{name} has no ids in common with the labels. Its ids look like "
                f"{some_of([item.source_id for item in offers[name].items], 3)}; the labels' like "
                f"{some_of([row.sample_id or row.patient_id for row in labels.rows], 3)}."
            )
    rows, left_out = joined.samples, labels.left_out + joined.left_out
    if isinstance(study.evaluation.folds, Path):
        given = read_folds(study.evaluation.folds, rows)
        unplaced = [row for row in rows if id_key(row.patient_id) not in given and not row.external]
        left_out += [Exclusion(None, str(row.sample_id), "its patient is not in the fold file") for row in unplaced]
        rows = [row for row in rows if id_key(row.patient_id) in given or row.external]
    classes = [name for name in labels.classes if any(row.label == name for row in rows)]
    if len(classes) < 2:
        raise FusionError(f"A study needs two classes with data and folds, but has {some_of(classes) or 'none'}.")
    if unseen := set(classes) - {row.label for row in rows if not row.external}:
        raise FusionError(f"labels.external leaves no sample of {some_of(unseen)} to train on.")
    if study.evaluation.positive not in (None, *classes):
        raise FusionError(f"evaluation.positive: {study.evaluation.positive!r} is none of {', '.join(classes)}.")
    if not any(row.scored for row in rows):
        raise FusionError(f"evaluation.subset: the column {study.evaluation.subset!r} marks no sample that has data.")
    kept = {row.sample_id for row in rows}
    members = {name: {i: items for i, items in found.items() if i in kept} for name, found in joined.members.items()}
    warnings = [*labels.warnings, *joined.warnings]
    return Cohort(
        classes, rows, members, left_out, warnings, owners=joined.owners, ids_look_alike=joined.ids_look_alike
    )

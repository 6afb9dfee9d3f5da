"""The labelled samples of a study, and their data in each modality."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import NO_DATA, Exclusion
from fusion_platform.modalities.data import Samples
from fusion_platform.outcomes.base import FEWEST_PATIENTS, Outcome, find_outcome
from fusion_platform.sources.identity.barcodes import id_key, patient_in
from fusion_platform.sources.identity.joining import Joined, Offer, join
from fusion_platform.sources.labels.folds import read_folds
from fusion_platform.sources.labels.labelled import Labelled, Labels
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
    "stage": pl.String,
    "external": pl.Boolean,
}
_OUTCOME_KEYS = ("coverage", "positive", "threshold", "times")
"""The keys of `[evaluation]` that only some outcomes take."""


@dataclass(frozen=True)
class Cohort:
    outcome: Outcome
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
        """A row per sample. `group` is what stratifies, and `person` who must not be on both sides of a split."""
        table = pl.DataFrame([vars(row) for row in self.rows], schema=_SAMPLE_COLUMNS)
        y, groups = self.outcome.targets(table["label"]), self.outcome.groups
        return table.with_columns(
            y=y,
            group=pl.Series(groups, dtype=pl.Enum(groups)).gather(self.outcome.group_numbers(y)),
            person=pl.col("patient_id").replace(self.same_person),
        )

    @cached_property
    def internal(self) -> pl.DataFrame:
        """The samples that may be trained on."""
        return self.table.filter(~pl.col("external"))

    def patients_by_group(self, modality: str | None = None) -> np.ndarray:
        rows = self._having(modality, self.internal).unique(["person", "group"])
        return np.bincount(rows["group"].to_physical(), minlength=len(self.outcome.groups))

    def learnable(self, modality: str) -> np.ndarray:
        """For each group, whether the modality has enough patients to learn from it."""
        return self.outcome.learnable(self.patients_by_group(modality))

    def shortfalls(self) -> list[Exclusion]:
        """The modalities, and the groups within one, that have too few patients to train on."""
        found, word = [], self.outcome.group_word
        needed = f"a {word} needs {FEWEST_PATIENTS}"
        for name in self.members:
            counts = list(zip(self.outcome.groups, self.patients_by_group(name), self.learnable(name), strict=True))
            if not self.learnable(name).any():
                few = ", ".join(f"{count} of {word} {group}" for group, count, _ in counts if count < FEWEST_PATIENTS)
                found.append(Exclusion(name, "the whole modality", f"too few patients ({few}); {needed}"))
            else:
                found += [
                    Exclusion(name, f"{word} {group}", f"not learned from only {count} patients; {needed}")
                    for group, count, is_learned in counts
                    if count and not is_learned
                ]
        return found

    def without(self, reasons: Mapping[str, str]) -> "Cohort":
        """Less the samples that have a reason to be left out."""
        return replace(
            self,
            rows=[row for row in self.rows if row.sample_id not in reasons],
            members={
                name: {i: its for i, its in found.items() if i not in reasons} for name, found in self.members.items()
            },
            left_out=[*self.left_out, *(Exclusion(None, sample, reason) for sample, reason in reasons.items())],
        )

    def without_unknown_labels(self) -> "Cohort":
        """Less the external samples of a class that is not trained on."""
        unknown = {
            str(row.sample_id): row.label for row in self.rows if row.external and not self.outcome.knows(row.label)
        }
        found = self.without(
            {sample: f"its label, {label}, is no class in training" for sample, label in unknown.items()}
        )
        warning = (
            f"{len(unknown)} external samples are not scored, since training has no {some_of(set(unknown.values()))}."
        )
        return replace(found, warnings=[*self.warnings, warning]) if unknown else self

    def of_patients(self, patients: Iterable[str]) -> pl.DataFrame:
        return self.table.filter(pl.col("patient_id").is_in(list(patients)))

    def samples(self, modality: str | None, patients: Iterable[str] | None = None) -> Samples:
        """Those that have the modality: of these patients, or of all. With no modality, all samples and no items."""
        rows = self._having(modality, self.table if patients is None else self.of_patients(patients))
        ids = rows["sample_id"].to_list()
        items = [self.members[modality][i] if modality else [] for i in ids]
        names = (np.array(rows[name].fill_null(""), dtype=str) for name in ("person", "site", "batch"))
        return Samples(ids, items, rows["y"].to_numpy(), *names)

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
        """Samples by group, in all and in each modality."""
        return [
            {self.outcome.group_word: group, "all samples": len(rows)}
            | {f"with {modality}": len(self._having(modality, rows)) for modality in self.members}
            for group in self.outcome.groups
            for rows in [self.table.filter(group=group)]
        ]

    def _having(self, modality: str | None, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(pl.col("sample_id").is_in(list(self.members[modality]))) if modality else rows


def assemble(study: Study, labels: Labels, offers: dict[str, Offer]) -> Cohort:
    by_patient = study.labels.join == "patient"
    joined = join(labels.rows, offers, by_patient, labels.patients, labels.tumours_only, labels.normal, labels.ids)
    refuse_strangers(joined, offers, labels)
    rows, left_out = joined.samples, label_exclusions(study, labels, joined) + joined.left_out
    if isinstance(study.evaluation.folds, Path):
        given = read_folds(study.evaluation.folds, rows)
        unplaced = [row for row in rows if id_key(row.patient_id) not in given and not row.external]
        left_out += [Exclusion(None, str(row.sample_id), "its patient is not in the fold file") for row in unplaced]
        rows = [row for row in rows if id_key(row.patient_id) in given or row.external]
    outcome = _outcome(study, labels, rows)
    if not any(row.scored for row in rows):
        raise FusionError(f"evaluation.subset: the column {study.evaluation.subset!r} marks no sample that has data.")
    kept = {row.sample_id for row in rows}
    members = {name: {i: items for i, items in found.items() if i in kept} for name, found in joined.members.items()}
    warnings = [*labels.warnings, *joined.warnings]
    cohort = Cohort(outcome, rows, members, left_out, warnings, joined.owners, joined.ids_look_alike)
    return cohort.without_unknown_labels()


def label_exclusions(study: Study, labels: Labels, joined: Joined) -> list[Exclusion]:
    """The label table's rows that give no label. Of those who have no data either, that is said first."""
    if any(spec.gdc for spec in study.modalities.values()):  # only the labelled patients' files were asked for
        return labels.left_out

    def lacks_data(name: str) -> bool:
        patient = patient_in(name) or labels.patients.get(id_key(name), name)
        return id_key(name) in listed and joined.measured.isdisjoint(map(id_key, (name, patient)))

    listed = set(labels.ids)
    return [replace(one, reason=f"{NO_DATA}; {one.reason}") if lacks_data(one.item) else one for one in labels.left_out]


def refuse_strangers(joined: Joined, offers: dict[str, Offer], labels: Labels) -> None:
    for name, matched in joined.members.items():
        if not matched:
            raise FusionError(
                f"modalities.{name} has no ids in common with the labels. Its ids look like "
                f"{some_of([item.source_id for item in offers[name].items], 3)}; the labels' like "
                f"{some_of([row.sample_id or row.patient_id for row in labels.rows], 3)}."
            )


def _outcome(study: Study, labels: Labels, rows: list[Labelled]) -> Outcome:
    kind, spec = find_outcome(study.labels.outcome), study.evaluation
    present = {row.label for row in rows if not row.external}
    if len(present) < 2 and (unseen := {row.label for row in rows} - present):
        raise FusionError(f"labels.external leaves no sample of {some_of(unseen)} to train on.")
    for key in _OUTCOME_KEYS:
        if key in spec.model_fields_set and getattr(spec, key) and key not in kind.evaluation_keys:
            raise FusionError(f'evaluation.{key} does not apply to outcome = "{kind.name}". Leave it out.')
    settings = {key: getattr(spec, key) or None for key in kind.evaluation_keys}
    outcome = kind.of([name for name in labels.classes if name in present], **settings)
    by_patient = {row.patient_id: row.label for row in rows if not row.external}
    return outcome.for_cohort(pl.Series(list(by_patient.values()), dtype=pl.String))

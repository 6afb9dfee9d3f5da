"""Who is in an external cohort, and what data they have. Nothing is trained here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.files import read_json
from fusion_platform.core.keys import key_of
from fusion_platform.modalities.data import Samples
from fusion_platform.pipeline.cohort.assembly import Cohort
from fusion_platform.pipeline.cohort.stage import CohortStage
from fusion_platform.pipeline.external import sources
from fusion_platform.pipeline.external.overlap import overlap_step
from fusion_platform.pipeline.external.pairing import Pairing, Side, pairing_type
from fusion_platform.pipeline.training.transfer import find_donors
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.labels.labelled import Labels
from fusion_platform.store.steps import Step
from fusion_platform.study.external import MARKED


class ExternalCohort:
    """An `[external.NAME]` table, or else the patients whom `labels.external` marks among the study's own files."""

    def __init__(self, run: CohortStage, name: str) -> None:
        self.run, self.name, self.spec = run, name, run.study.external.get(name)
        self.place = f"external.{name}" if self.spec else "labels.external"
        self.wants_correction = (
            self.spec.correct if self.spec else bool(run.study.labels.external and run.study.labels.external.correct)
        )
        with self.blamed():
            self.labels: Labels = sources.labels_of(run, self.spec.labels) if self.spec else run.labels
            self.stage = sources.stage_of(run, self.spec) if self.spec else run
            self._labelled = sources.cohort_of(run, self.stage, self.labels) if self.spec else self._marked()

    @contextmanager
    def blamed(self, modality: str | None = None) -> Iterator[None]:
        try:
            yield
        except FusionError as error:
            raise FusionError(f"{self.place}{f', {modality}' if modality else ''}: {str(error).rstrip('.')}.") from None

    @cached_property
    def cohort(self) -> Cohort:
        """The samples that are scored: those with a label that the model knows, of patients who are not in training."""
        seen = self.in_training
        found = self._labelled.without(
            {str(row.sample_id): seen[row.patient_id] for row in self._labelled.rows if row.patient_id in seen}
        )
        if not found.rows:
            with self.blamed():
                raise FusionError(
                    f"every patient is in training too ({some_of(seen, 3)}), so none is external. "
                    "If they are other people who share ids with the study's, give them other ids"
                    if seen
                    else "no sample has both data and a label that the model knows"
                )
        if seen:
            warning = f"{len(seen)} patients are in training too, and are not scored: {some_of(seen, 3)}."
            found = replace(found, warnings=[*found.warnings, warning])
        return found

    @cached_property
    def in_training(self) -> dict[str, str]:
        """By patient, how it shows that they were trained on."""
        labelled, reasons = self._labelled, {}
        for name, step in self._overlaps.items():
            for item, sample in read_json(step.run()).items():
                reasons[labelled.owners[name][item]] = f"by its {name}, its patient is that of {sample}, in training"
        # The study's own table has told its patients apart already.
        patients, samples = self._trained_ids() if self.spec else (set(), set())
        for row in labelled.rows:
            if id_key(row.patient_id) in patients or id_key(str(row.sample_id)) in samples:
                reasons[id_key(row.patient_id)] = "its id, or its patient's, is in training too"
        return {row.patient_id: why for row in labelled.rows if (why := reasons.get(id_key(row.patient_id)))}

    @cached_property
    def pairings(self) -> dict[str, Pairing]:
        """By modality, in the study's order. A preview has none for the files that it has not read."""
        found, probe_map = {}, self.spec.probe_map if self.spec else None
        for name in (name for name in self.run.trained if name in self.stage.modalities):
            ours, theirs = (Side(s.modalities[name], s.features(name)) for s in (self.run, self.stage))
            if ours.features.key and theirs.features.key and (everyone := self._everyone(name)):
                found[name] = pairing_type(ours.modality)(ours, theirs, everyone, probe_map)
                with self.blamed(name):
                    found[name].check()
        return found

    @cached_property
    def key(self) -> str:
        """Changes with its features, its labels and its settings."""
        cohort = self.cohort
        return key_of(
            self.name,
            self.wants_correction,
            [one.key for one in self.pairings.values()],
            cohort.rows,
            cohort.members,
            cohort.left_out,
            cohort.warnings,
        )

    @property
    def outputs(self) -> list[Path]:
        features = [path for name in self.stage.modalities for path in self.stage.features(name).outputs]
        return features + [step.path for step in self._overlaps.values()]

    def overlap_in_words(self, name: str) -> str:
        shared, every = self.pairings[name].counts
        return f"It has {'all' if shared == every else f'{shared:,} of'} the study's {every:,} features."

    @cached_property
    def _overlaps(self) -> dict[str, Step]:
        patients = self.run.cohort.internal["patient_id"]
        return {
            name: overlap_step(one, self.run.cohort.samples(name, patients), "likeness")
            for name, one in self.pairings.items()
        }

    def _marked(self) -> Cohort:
        whole = self.run.cohort
        return replace(
            whole.without({str(row.sample_id): "" for row in whole.rows if not row.external}), left_out=[], warnings=[]
        )

    def _trained_ids(self) -> tuple[set[str], set[str]]:
        """The `id_key`s of the patients and of the samples that the model learns from, in this study or in a donor."""
        tables = [
            self.run.cohort.internal,
            *(donor.samples for donors in find_donors(self.run).values() for donor in donors),
        ]
        patients, samples = (
            {id_key(name) for table in tables for name in table[column]} for column in ("patient_id", "sample_id")
        )
        return patients, samples

    def _everyone(self, name: str) -> Samples:
        """All measurements in its files. In files that it shares, those that its label table names, labelled or not."""
        items, path = self.stage.features(name).items, self.stage.modalities[name].spec.path
        study = self.run.study
        others = [study.modalities, *(spec.modalities for spec in study.external.values() if spec is not self.spec)]
        if not self.spec or any(name in other and other[name].path == path for other in others):
            named, owners = set(self.labels.ids if self.spec else self.labels.external_ids), self._labelled.owners[name]
            items = [item for item in items if {owners[item.name], id_key(item.source_id)} & named]
        return Samples.unlabelled({item.name: [item.name] for item in items})


def external_cohorts(run: CohortStage) -> list[ExternalCohort]:
    marked = [MARKED] * any(row.external for row in run.cohort.rows)
    return [ExternalCohort(run, name) for name in [*marked, *run.study.external]]

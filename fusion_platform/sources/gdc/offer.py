"""The GDC's cases and files for one study, and the reasons for leaving some out."""

import json
import time
from collections import Counter
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from fusion_platform.core.errors import FusionError, SourceDown, some_of
from fusion_platform.core.files import atomic, read_json, write_json
from fusion_platform.core.grouping import sets_by_key
from fusion_platform.core.home import study_folder
from fusion_platform.core.items import Exclusion
from fusion_platform.core.keys import key_of
from fusion_platform.core.progress import console
from fusion_platform.sources.gdc.annotations import objection_in
from fusion_platform.sources.gdc.client import Client, Record
from fusion_platform.sources.gdc.download import Download
from fusion_platform.sources.gdc.entries import Entry, read_entry
from fusion_platform.sources.gdc.queries import CASES, MUTATIONS, PAIRED, Query, gdc_folder
from fusion_platform.sources.identity.barcodes import id_key, parse_barcode, sample_type_code
from fusion_platform.sources.listing import matches
from fusion_platform.sources.source_files import Listing, SourceFile
from fusion_platform.store.digests import new_md5
from fusion_platform.study.kinds.tiles import SlidesSpec
from fusion_platform.study.schema import Study

if TYPE_CHECKING:
    from fusion_platform.sources.labels.labelled import Labelled


class GdcOffer:
    """One study's view of the GDC. After the first query, only `poll` and `recheck` use the network."""

    def __init__(self, study: Study) -> None:
        assert study.gdc, "the study has no [gdc] table"
        self.study, self.spec = study, study.gdc
        self.client = Client.of(self.spec)
        self._data = {name: spec.gdc for name, spec in study.modalities.items() if spec.gdc}
        self._verdicts = study_folder(study.cancer_type) / "unavailable"
        self._codes = {word: sample_type_code(word) for word in self.spec.sample_types or ()}
        if unknown := [word for word, code in self._codes.items() if code is None]:
            raise FusionError(f"gdc.sample_types: {some_of(unknown)} is not a sample type such as Primary Tumor.")

    def poll(self) -> SourceDown | None:
        """Refresh the stored listings. If the GDC is down, keep the old ones and return the error."""
        try:
            for query in self._queries():
                query.ask()
        except SourceDown as error:
            if not self._has_answers():
                raise
            console.print(f"{error} Going on with the files that it listed last.")
            return error
        return None

    def recheck(self) -> None:
        """If the GDC now serves a file that it refused before, make the study stale, so that it tries them again."""
        refused = {path.stem: path for path in self._verdicts.glob("*.json")}
        files = chain.from_iterable(listing.files for listing in self._file_listings()) if refused else ()
        if any(file.remote.is_served() for file in files if file.remote and file.md5 in refused):
            write_json(self._verdicts.with_name("recovered.json"), time.time())
            for path in refused.values():
                path.unlink(missing_ok=True)

    def state(self) -> str | None:
        """A hash of all that the study uses from the GDC. None until the GDC has been queried."""
        if not self._has_answers():
            return None
        uses_cases = CASES in (*self.study.labels.gdc_data, *self._data.values())
        files = [
            ([(f.name, f.md5, f.source_id, f.patient_id, f.sample_type, f.project) for f in got.files], got.left_out)
            for got in self._file_listings()
        ]
        recovered = read_json(self._verdicts.with_name("recovered.json"))
        return key_of(files, (self.cases(), self.cases_left_out()) if uses_cases else None, recovered)

    def cases(self) -> list[Record]:
        """Records in the form of a cart's clinical JSON, with samples and the tissue source site."""
        return [case for case in self._query(CASES).records() if case["submitter_id"] not in self._patients_left_out]

    def all_cases(self) -> list[Record]:
        """Like `cases`, but including those that `max_patients` leaves out."""
        return [case for case in self._query(CASES).records() if case["submitter_id"] not in self._objections]

    def cases_left_out(self) -> list[Exclusion]:
        return [Exclusion(None, patient, reason) for patient, reason in sorted(self._patients_left_out.items())]

    def listing(self, name: str) -> Listing:
        """A modality's files, none of them fetched."""
        if self._data[name] == CASES:
            return Listing([self._clinical_file()], [])
        return self._listing(name, self._data[name], self.study.modalities[name].pattern)

    def maf_listing(self) -> Listing:
        """The MAFs that the labels need, none of them fetched. Each stands for its tumour aliquot."""
        return self._listing(None, MUTATIONS, None) if MUTATIONS in self.study.labels.gdc_data else Listing([], [])

    def _file_listings(self) -> list[Listing]:
        return [self.maf_listing(), *(self.listing(name) for name, data in self._data.items() if data != CASES)]

    def _has_answers(self) -> bool:
        return all(query.path.exists() for query in self._queries())

    def _queries(self) -> list[Query]:
        # Cases come first, since they show a mistyped project.
        return [self._query(data) for data in dict.fromkeys([CASES, *self.study.labels.gdc_data, *self._data.values()])]

    def _query(self, data: str) -> Query:
        return Query(self.client, self.spec.projects, data)

    def _listing(self, name: str | None, data: str, pattern: str | None) -> Listing:
        entries, left_out = [], []
        for entry in self._entries(data, pattern):
            if reason := entry.objection or self._patients_left_out.get(str(entry.patient_id)):
                left_out.append(Exclusion(name, entry.name, reason))
            else:
                entries.append(entry)
        smallest = [self._download(entry, data) for entry in sorted(entries, key=lambda entry: entry.size)[:3]]
        files = []
        for entry, unique_name in zip(entries, _unique_names(entries), strict=True):
            others = tuple(other for other in smallest if other.file_id != entry.file_id)
            download = replace(self._download(entry, data), witnesses=others)
            facts = (entry.source_id, entry.patient_id, entry.md5, entry.sample_type, entry.project)
            files.append(SourceFile(unique_name, download.kept_path, entry.size, *facts, download))
        return Listing(files, left_out)

    def _entries(self, data: str, pattern: str | None) -> list[Entry]:
        entries = [read_entry(record, data in PAIRED) for record in self._query(data).records()]
        entries = [entry for entry in entries if matches(entry.name, pattern)]
        entries.sort(key=lambda entry: (entry.name, entry.file_id))
        # The GDC has kept a partial image listed beside the whole one that replaced it.
        slides = [entry for entry in entries if _are_slides(data) and parse_barcode(str(entry.source_id))]
        largest = {entry.source_id: entry for entry in sorted(slides, key=lambda e: (not e.objection, e.size))}

        def objection(entry: Entry) -> str | None:
            if entry.controlled and not self.client.token_file:
                return "controlled access; name your token's file in gdc.token_file"
            if self._codes and entry.sample_type not in self._codes.values():
                return "its sample type is not in gdc.sample_types"
            whole = largest.get(entry.source_id, entry)
            return None if whole is entry else f"a larger image of the same slide is used: {whole.name}"

        return [replace(entry, objection=entry.objection or objection(entry)) for entry in entries]

    def _download(self, entry: Entry, data: str) -> Download:
        return Download(
            self.client,
            entry.file_id,
            entry.name,
            entry.size,
            entry.md5,
            gdc_folder(),
            self._verdicts,
            controlled=entry.controlled,
            streamed=self.spec.streaming and _are_slides(data),
            connections=self.spec.connections,
        )

    @cached_property
    def _objections(self) -> dict[str, str]:
        """Why the GDC's annotations forbid a case, by patient."""
        reasons = {}
        for case in self._query(CASES).records():
            own = [note for note in case.get("annotations", []) if note.get("entity_type") == "case"]
            if objection := objection_in(own):
                reasons[case["submitter_id"]] = objection
        return reasons

    @cached_property
    def _patients_left_out(self) -> dict[str, str]:
        reason = f"beyond gdc.max_patients = {self.spec.max_patients}"
        return self._objections | dict.fromkeys(self.beyond_trial, reason)

    @cached_property
    def beyond_trial(self) -> set[str]:
        """The patients for whom `max_patients` leaves no room."""
        if not self.spec.max_patients:
            return set()
        from fusion_platform.sources.gdc.trial import trial_order

        projects = {case["submitter_id"]: case["project"]["project_id"] for case in self.all_cases()}
        tissues = {
            name: self._tissues(data, self.study.modalities[name].pattern)
            for name, data in self._data.items()
            if data != CASES
        }
        return set(trial_order(self.study, projects, tissues, self._labels_known())[self.spec.max_patients :])

    def _tissues(self, data: str, pattern: str | None) -> dict[str, set[str]]:
        """The sample types of each patient's usable files. One of no known type counts as the primary tumour."""
        usable = (entry for entry in self._entries(data, pattern) if not entry.objection)
        return dict(sets_by_key((str(entry.patient_id), entry.sample_type or "01") for entry in usable))

    def _labels_known(self) -> "list[Labelled]":
        """The labels known before any download. If MAFs decide, all patients who have one form a single class."""
        from fusion_platform.sources.labels.folds import read_folds
        from fusion_platform.sources.labels.labelled import Labelled
        from fusion_platform.sources.labels.reading import read_labels

        spec, evaluation = self.study.labels, self.study.evaluation
        try:
            placed = read_folds(evaluation.folds) if isinstance(evaluation.folds, Path) else None
            if MUTATIONS in spec.gdc_data:
                rows = [Labelled(None, patient, "sequenced") for patient in self._tissues(MUTATIONS, None)]
            else:
                rows = read_labels(spec, evaluation.subset, self.all_cases()).rows
        except FusionError:
            return []  # the run reads them too, before any download, and says what is wrong
        return [row for row in rows if placed is None or row.external or id_key(row.patient_id) in placed]

    def _clinical_file(self) -> SourceFile:
        content = json.dumps(self.cases()).encode()
        md5 = new_md5(content).hexdigest()
        path = Path(gdc_folder(), "files", md5, "clinical.json")
        if not path.exists():
            with atomic(path) as temporary:
                temporary.write_bytes(content)
        return SourceFile(path.name, path, len(content), None, md5=md5)


def _are_slides(data: str) -> bool:
    return data in SlidesSpec.gdc_data


def _unique_names(entries: list[Entry]) -> list[str]:
    counts = Counter(entry.name for entry in entries)
    return [entry.name if counts[entry.name] == 1 else f"{entry.file_id}/{entry.name}" for entry in entries]

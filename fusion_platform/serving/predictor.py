"""The one code path from raw input to answers, behind Python, the command line and REST."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.core.progress import console, track
from fusion_platform.core.rows import is_frame
from fusion_platform.serving.answer_table import Columns, Scored, answer_columns, as_frame, as_rows
from fusion_platform.serving.bundle import Bundle
from fusion_platform.serving.correction import BatchCorrection, corrections_for
from fusion_platform.serving.reading import Case, Locate, Reader, anywhere, blamed_on, is_absent

if TYPE_CHECKING:
    import pandas as pd

Record = Mapping[str, Any]
"""One sample: an optional `sample_id`, and input under the names of any of the modalities."""

_BATCH = 64  # keeps whole-genome input within the processor's cache, and memory flat
_BATCH_BYTES = 32 * 2**20
"""Of files of embeddings that are read together."""

Corrections = Mapping[str, BatchCorrection]
OnAnswer = Callable[[Case, dict[str, Any]], object]


class Predictor:
    """A registered model, loaded."""

    def __init__(self, bundle: Bundle, locate: Locate = anywhere) -> None:
        self.bundle = bundle
        self.locate = locate
        self.cancer_type = bundle.cancer_type
        self.version = bundle.version
        self.classes = list(bundle.model.classes)
        self.modalities = list(bundle.model.modalities)

    def __repr__(self) -> str:
        return f"<model of {self.cancer_type}, version {self.version}: {', '.join(self.modalities)}>"

    def predict(
        self, samples: "Record | Sequence[Record] | pd.DataFrame", correct: bool = False, explain: bool = False
    ) -> "pd.DataFrame":
        """A row of answers for each sample. With `correct`, they are one cohort, whose shift is taken away first.

        `explain` adds the column `contributions`.
        """
        return self.answer(self.cases(samples), correct=correct, explain=explain)

    def predict_all(
        self, correct: bool = False, explain: bool = False, **inputs: "str | Path | pd.DataFrame | Sequence[str | Path]"
    ) -> "pd.DataFrame":
        """Score every sample in these files, folders or frames (a row per sample), matched as in training."""
        from fusion_platform.serving.gathering import gather

        with gather(self, inputs) as gathered:
            for note in gathered.notes:
                console.print(note)
            return self.answer(gathered.cases, correct=correct, explain=explain)

    def reader(self, name: str) -> Reader:
        if name not in self.modalities:
            raise FusionError(f"The model has no modality {name!r}. It takes {', '.join(self.modalities)}.")
        return Reader(self.bundle.model.modalities[name], self.locate)

    def cases(self, samples: "Record | Sequence[Record] | pd.DataFrame") -> list[Case]:
        if is_frame(samples):
            columns = {name: samples[name].to_numpy(dtype=object) for name in samples}
            samples = [{name: column[row] for name, column in columns.items()} for row in range(len(samples))]
        records = [samples] if isinstance(samples, Mapping) else samples
        if not isinstance(records, Sequence) or not all(isinstance(record, Mapping) for record in records):
            raise FusionError("Give a list of samples, each a mapping from modality name to input.")
        readers = {name: self.reader(name) for name in {key for record in records for key in record} - {"sample_id"}}
        cases = []
        for number, record in enumerate(records):
            named = None if is_absent(record.get("sample_id")) else str(record["sample_id"])
            case = Case(named or str(number), {})
            for name, reader in readers.items():
                if not is_absent(record.get(name)):
                    with blamed_on(f"{name} of sample {case.sample_id}"):
                        case.inputs[name] = reader.raw(record[name], named)
                    case.files[name] = reader.file_names(record[name])
            cases.append(case)
        return cases

    def answer(
        self, cases: Sequence[Case], on_answer: OnAnswer | None = None, correct: bool = False, explain: bool = False
    ) -> "pd.DataFrame":
        return as_frame(self.answer_columns(cases, on_answer, correct, explain))

    def answer_columns(
        self, cases: Sequence[Case], on_answer: OnAnswer | None = None, correct: bool = False, explain: bool = False
    ) -> Columns:
        """`on_answer` is called with each case that gets one, while its slides are in memory."""
        takes = f"Each sample needs at least one of: {', '.join(self.modalities)}."
        if not cases:
            raise FusionError(f"No sample was given. {takes}")
        if empty := [case.sample_id for case in cases if not case.inputs]:
            raise FusionError(f"No modality was given for sample {some_of(empty)}. {takes}")
        corrections = corrections_for(self.bundle, cases) if correct else {}
        answers = self._in_batches(cases, on_answer, corrections, explain)
        _print_warnings(answers)
        return answers

    def _in_batches(
        self, cases: Sequence[Case], on_answer: OnAnswer | None, corrections: Corrections, explain: bool
    ) -> Columns:
        """A sample with a file that cannot be used gets no answer, rather than one from the rest of its input."""
        unread = sum(case.unread_size for case in cases)
        if on_answer or np.isinf(unread):  # so that a mistake in other input shows before hours of encoding
            for start in range(0, len(cases), _BATCH):
                self._prepared(cases[start : start + _BATCH], corrections)
        ids, scored, faults = [case.sample_id for case in cases], [], {}
        batches = _batches(cases, 1 if on_answer else _BATCH)
        for rows in track(batches, len(batches), "Scoring") if on_answer or unread > _BATCH_BYTES else batches:
            batch = []
            for row in rows:
                try:
                    batch.append(cases[row].loaded())
                except FusionError as error:
                    faults[row] = str(error)
            if batch:
                scored.append(self._score(batch, corrections, explain))
            if batch and on_answer:
                on_answer(batch[0], as_rows(answer_columns(self.bundle, [batch[0].sample_id], scored[-1:]))[0])
        if not scored:
            raise FusionError(faults[0] + f" None of the {len(cases)} samples can be scored." * (len(cases) > 1))
        for fault in faults.values():
            console.print(f"Not scored: {fault}")
        return answer_columns(self.bundle, ids, scored, faults)

    def _score(self, cases: Sequence[Case], corrections: Corrections, explain: bool) -> Scored:
        given = self._prepared(cases, corrections)
        answers = self.bundle.model.answer(given, len(cases))
        gaps = np.isnan(answers.fused).any(axis=1)
        if unanswered := [case.sample_id for case, gap in zip(cases, gaps, strict=True) if gap]:
            raise FusionError(f"The model cannot answer for sample {some_of(unanswered)} from the input given.")
        far = self._far(given, len(cases))
        warnings = [self._warning(case, flags, corrections) for case, flags in zip(cases, far.T, strict=True)]
        return Scored(answers, far, warnings, self.bundle.model.contributions(given, len(cases)) if explain else None)

    def _warning(self, case: Case, far: np.ndarray, corrections: Corrections) -> str | None:
        """One line for each thing that a reader of the case's answer should know."""
        lines = []
        for (name, model), is_far in zip(self.bundle.model.modalities.items(), far == 1, strict=True):
            if name not in case.inputs:
                continue
            if remark := model.remark(case.inputs[name]):
                lines.append(f"{name} {remark}.")
            if name in corrections and (found := corrections[name].correction).method != "no shift":
                lines.append(f"{name} is of a batch that differs. {found.in_words()}")
            if is_far:
                advice = " A batch from another platform can be corrected." * (
                    model.can_be_corrected and not corrections
                )
                lines.append(f"{name} is far from the training data, so the answer may not hold.{advice}")
        return "\n".join(lines) or None

    def _prepared(self, cases: Sequence[Case], corrections: Corrections) -> dict[str, tuple[list[int], Any]]:
        """By modality, the rows of the cases whose input has been read, and its prepared values."""
        given = {}
        for name in self.modalities:
            if rows := [row for row, case in enumerate(cases) if case.has_read(name)]:
                given[name] = rows, self._prepare(name, [cases[row] for row in rows], corrections)
        return given

    def _prepare(self, name: str, cases: list[Case], corrections: Corrections) -> Any:
        model = corrections.get(name) or self.bundle.model.modalities[name]
        try:
            with blamed_on(f"{name} of sample {cases[0].sample_id}" if len(cases) == 1 else name):
                return model.prepare([case.inputs[name] for case in cases])
        except FusionError:
            for case in cases if len(cases) > 1 else ():
                self._prepare(name, [case], corrections)  # to name the sample at fault
            raise

    def _far(self, given: dict[str, tuple[list[int], Any]], count: int) -> np.ndarray:
        """Modalities x samples: 1 or 0, and NaN where there is nothing to judge."""
        far = np.full((len(self.modalities), count), np.nan)
        for flags, (name, model) in zip(far, self.bundle.model.modalities.items(), strict=True):
            if name in given and name in self.bundle.familiarity:
                rows, values = given[name]
                flags[rows] = self.bundle.familiarity[name].is_far(model.represent(values))
        return far


def _print_warnings(answers: Columns) -> None:
    """Each warning once, with the samples that it is about."""
    pairs = zip(answers["sample_id"], answers["warning"].filled(""), strict=True)
    for line, samples in lists_by_key((line, name) for name, text in pairs for line in text.splitlines()).items():
        console.print(f"Warning ({some_of(samples, 3)}): {line}")


def _batches(cases: Sequence[Case], most: int) -> list[list[int]]:
    """The rows of the cases that are in memory together."""
    batches: list[list[int]] = []
    size = 0.0
    for row, case in enumerate(cases):
        size += case.unread_size
        if not batches or len(batches[-1]) == most or size > _BATCH_BYTES:
            batches.append([])
            size = case.unread_size
        batches[-1].append(row)
    return batches

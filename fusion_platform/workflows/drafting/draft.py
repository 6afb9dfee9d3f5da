"""Looks at a lab's folder, and drafts its study. It writes nothing but small temporary copies."""

import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import lists_by_key, sets_by_key
from fusion_platform.core.progress import track
from fusion_platform.sources.archives import is_archive
from fusion_platform.sources.identity.barcodes import id_key, is_tumour, sample_type_in
from fusion_platform.sources.identity.joining import Joined
from fusion_platform.sources.identity.sheets import is_sheet
from fusion_platform.sources.labels.folds import read_folds
from fusion_platform.sources.labels.labelled import Labelled, Labels
from fusion_platform.sources.listing import walk
from fusion_platform.sources.tabular.tables import find_column, numbered
from fusion_platform.sources.tabular.text_files import is_gzip
from fusion_platform.study.fields import can_be_typed
from fusion_platform.study.loading import load_study, recorded_keys
from fusion_platform.workflows.drafting import file_sets
from fusion_platform.workflows.drafting.candidates import Candidate
from fusion_platform.workflows.drafting.label_choice import ChosenLabels, choose_labels
from fusion_platform.workflows.drafting.meeting import joined, leave_out_unwise, meet
from fusion_platform.workflows.drafting.sections import Section, comment
from fusion_platform.workflows.drafting.table_kinds import candidate_of
from fusion_platform.workflows.drafting.tables import Table, keys_of, open_table, table_paths

MOST_TABLES, MOST_ARCHIVES = 60, 10
_MOST_NAMED = 20
_FEWEST_OF_A_CLASS = 3
_SMALL_COHORT = 50
_PREFACE = (
    "Drafted by `fusion init --from`. Where the files could not tell, it asks a marked question. Answer those, then "
    "`fusion check` this file. A table or a setting that begins with # is not used until the # is taken away."
)


@dataclass
class Draft:
    folder: Path
    key: str
    is_synthetic: bool
    labels: Section = field(default_factory=lambda: Section({}))
    modalities: dict[str, Section] = field(default_factory=dict)
    evaluation: Section = field(default_factory=lambda: Section({}))
    unused: dict[Path, str] = field(default_factory=dict)
    """Why each other file is no part of the study."""

    @property
    def questions(self) -> int:
        return sum(len(section.questions) for section in self._sections().values())

    def text(self, beside: Path) -> str:
        """The study file, for the folder `beside`."""
        parts = ["\n".join(comment(_PREFACE))]
        parts += [section.text(heading, beside) for heading, section in self._sections().items()]
        if lines := [line for remark in self._unused_in_words() for line in comment(remark)]:
            parts.append("\n".join(["# Not used:", *lines]))
        return "\n\n".join(parts) + "\n"

    def _sections(self) -> dict[str | None, Section]:
        top = Section({"cancer_type": self.key} | ({"synthetic": True} if self.is_synthetic else {}))
        if not any(section.is_used for section in self.modalities.values()):
            top.ask("What should the model learn from? A study needs a [modalities.NAME] table, and none is in use.")
        sections: dict[str | None, Section] = {None: top, "labels": self.labels}
        for name, section in sorted(self.modalities.items(), key=lambda named: not named[1].is_used):
            sections[f"modalities.{name}"] = section
        has_evaluation = self.evaluation.settings or self.evaluation.questions
        return sections | ({"evaluation": self.evaluation} if has_evaluation else {})

    def _unused_in_words(self) -> list[str]:
        by_reason = lists_by_key((why, str(path.relative_to(self.folder))) for path, why in self.unused.items())
        remarks = [f"{some_of(names, 3)}: {why}" for why, names in by_reason.items()]
        more = len(remarks) - _MOST_NAMED
        return remarks[:_MOST_NAMED] + [f"Others, for {more:,} more reasons."] * (more > 0)


def draft_study(folder: Path) -> Draft:
    if not folder.is_dir():
        raise FusionError(f"{folder} is no folder. Name the folder that holds the labels and the data.")
    if not can_be_typed(folder):
        raise FusionError(f"A study file cannot name {folder}, which has a $, a backslash or an unprintable letter.")
    draft, files = Draft(folder, _free_key(folder), any(map(_says_synthetic, folder.glob("*.toml")))), walk(folder)
    draft.unused = {
        file: "its name has a $, a backslash or an unprintable letter." for file in files if not can_be_typed(file)
    }
    files = [file for file in files if file not in draft.unused]
    with tempfile.TemporaryDirectory(prefix="fusion-") as scratch:
        candidates, tables = _look_at(draft, files, Path(scratch))
        if not (candidates or tables):
            held = f" It holds {some_of(draft._unused_in_words(), 3)}" if draft.unused else ""
            raise FusionError(f"{folder} holds no table, slide or other data that a study reads.{held}")
        folds = _sources_of_folds(tables)
        draft.unused |= {
            table.path.parent: "its splits are no folds of this cohort." for table in tables if table.is_split
        }
        tables = [table for table in tables if not table.is_split]
        chosen = choose_labels(tables, _find_ids(tables, candidates))
        for table in track(tables, len(tables), "Reading tables"):
            with _or_unused(draft, table.path, table.head, table.narrow):
                if candidate := candidate_of(table, chosen):
                    candidates.append(candidate)
                elif not is_sheet(table.path):
                    draft.unused[table.path] = "it holds no measurements of samples."
        if [one.kind for one in candidates] == ["clinical"]:  # there is nothing else to learn from
            candidates[0].section.is_used = True
        draft.labels = chosen.section
        named = dict(zip(numbered((_name_of(one, folder) for one in candidates), "_"), candidates, strict=True))
        draft.modalities = {name: candidate.section for name, candidate in named.items()}
        if chosen.labels:
            sheets = [table.path for table in tables if table.is_sheet] + list(filter(is_sheet, files))
            leave_out_unwise([meet(candidate, chosen, sheets[:MOST_ARCHIVES]) for candidate in candidates])
            _describe_cohort(draft, chosen, {name: one for name, one in named.items() if one.section.is_used}, folds)
    for section in draft._sections().values():
        for value in [*section.settings.values(), *(v for one in section.questions for v in one.answer.values())]:
            if isinstance(value, Path):
                draft.unused.pop(value, None)
    return draft


def _look_at(draft: Draft, files: list[Path], scratch: Path) -> tuple[list[Candidate], list[Table]]:
    """The candidates that are sets of files, and the tables. Those nearest the top are opened first."""
    sets = file_sets.find_sets(draft.folder, files)
    candidates, taken = file_sets.candidates_in(sets, files, scratch), {file for one in sets for file in one.files}
    rest = sorted((file for file in files if file not in taken), key=lambda file: len(file.parts))
    # A sample sheet can be the labels. A manifest, and the metadata that repeats a cart's clinical file, say less.
    paths = table_paths([file for file in rest if not is_sheet(file) or "sample_sheet" in file.name.lower()])
    archives = [file for file in rest if file.suffix.lower() in (".zip", ".tar", ".gz", ".tgz") and is_archive(file)]
    known = {*paths, *archives}
    for file in (file for file in rest if file not in known and not is_sheet(file) and file.suffix != ".toml"):
        if file.parent not in known:
            ending = "".join(file.suffixes[-2:]) if is_gzip(file) else file.suffix or "nothing"
            draft.unused[file] = f"files that end in {ending} are not read, or too few to be a modality."
    draft.unused |= dict.fromkeys(paths[MOST_TABLES:] + archives[MOST_ARCHIVES:], "there are too many to look into.")
    for archive in archives[:MOST_ARCHIVES]:
        with _or_unused(draft, archive):
            candidates += (found := file_sets.candidates_of_archive(archive, scratch))
            if not found:
                draft.unused[archive] = "its first files are no set of samples. Unpack it to have it looked into."
    tables = []
    for path in (path for path in paths[:MOST_TABLES] if path not in archives):
        with _or_unused(draft, path):
            tables.append(open_table(path, scratch))
    return candidates, tables


@contextmanager
def _or_unused(draft: Draft, path: Path, *copies: Path) -> Iterator[None]:
    """A file that cannot be read is listed, with the reader's reason."""
    try:
        yield
    except (FusionError, OSError, pl.exceptions.PolarsError) as error:
        reason = str(error)
        for name in (*copies, path):
            reason = reason.replace(str(name), "the file")
        draft.unused[path] = reason[:400]


def _find_ids(tables: list[Table], candidates: list[Candidate]) -> dict[int, int]:
    """Find the id columns that have unusual headings. Returns how many of each table's ids are also elsewhere."""
    of_files = keys_of([name for one in candidates for item in one.items for name in (item.source_id, item.patient_id)])
    own = [table.ids() for table in tables]
    sources = Counter(name for ids in (of_files, *own) for name in ids)
    for table, ids in zip(tables, own, strict=True):
        table.find_ids({name for name, count in sources.items() if count > (name in ids)})
    own = [table.ids() for table in tables]
    sources = Counter(name for ids in (of_files, *own) for name in ids)
    # A table that is also a sheet may reach its files by their names, and a matrix may hold its own labels.
    alone = [table.is_sheet or table.is_annotated or table.narrow != table.head for table in tables]
    return {number: sum(sources[name] > 1 for name in ids) or alone[number] for number, ids in enumerate(own)}


def _describe_cohort(draft: Draft, chosen: ChosenLabels, used: dict[str, Candidate], folds: list[Path]) -> None:
    assert chosen.labels
    labels, samples = chosen.labels, chosen.labels.rows
    counts = Counter(row.label for row in samples if row.number is None)
    classes = f": {', '.join(f'{name} {count:,}' for name, count in counts.most_common(12))}" * bool(counts)
    draft.labels.notes.append(
        f"{len(samples):,} labels of {len({row.patient_id for row in samples}):,} patients{classes}."
    )
    if not used or any(one.has_more for one in used.values()):
        return
    with suppress(FusionError):  # each modality has asked about its own
        samples = (strict := joined(labels, used)).samples
        _ask_about_tumours(draft.labels, labels, used, strict)
    patients = sets_by_key((row.label, row.patient_id) for row in samples if row.number is None)
    rare = [name for name, found in patients.items() if len(found) < _FEWEST_OF_A_CLASS]
    if rare and len(patients) - len(rare) > 1:
        draft.labels.settings["classes"] = [name for name in labels.classes if name in patients and name not in rare]
        draft.labels.ask(f"Is {some_of(rare)} a slip? Too few patients with data have it, so `classes` leaves it out.")
    _choose_folds(draft.evaluation, samples, folds)


def _ask_about_tumours(section: Section, labels: Labels, used: dict[str, Candidate], by_sample: Joined) -> None:
    def with_all(found: Joined) -> int:
        return len(set.intersection(*map(set, found.members.values())))

    types = {sample_type_in(item.source_id) for one in used.values() for item in one.items}
    if len(used) < 2 or sum(is_tumour(code) for code in types if code) < 2:
        return
    if (wide := with_all(joined(labels, used, by_patient=True))) > 1.2 * (strict := with_all(by_sample)):
        section.ask(
            "May a patient's tumours of different types, such as a primary and a metastasis, stand for one another? "
            f"Then {wide:,} samples have every modality, and not {strict:,}.",
            join="patient",
        )


def _sources_of_folds(tables: list[Table]) -> list[Path]:
    """The tables that have a column `fold`, and the folders of splits."""
    given = [table.path for table in tables if find_column(table.cells, "fold")]
    return given + list(dict.fromkeys(table.path.parent for table in tables if table.is_split))


def _choose_folds(section: Section, samples: list[Labelled], sources: list[Path]) -> None:
    patients = {id_key(row.patient_id) for row in samples}
    for path in sources:
        with suppress(FusionError):
            folds = read_folds(path, samples)
            placed = len(patients & folds.keys())
            share = f"{path.name} gives {placed:,} of the {len(patients):,} patients a fold"
            if placed >= 0.9 * len(patients) and len(set(folds.values())) > 1:
                section.settings["folds"] = path
                section.notes.append(f"{share}." + " The rest are left out." * (placed < len(patients)))
                return
            if placed:
                section.ask(f"Should its folds be used? {share}, and the rest would be left out.", folds=path)
    if len(patients) < _SMALL_COHORT and not section.questions:
        section.settings["folds"] = max(2, min(5, len(patients) // 4))
        section.notes.append(f"Fewer than the usual 10 folds, for {len(patients)} patients.")


def _free_key(folder: Path) -> str:
    """The folder's name as a key, numbered if a study in this home has it already."""
    name, taken = re.sub(r"[^a-z0-9]+", "-", _ascii(folder.name).lower())[:56].strip("-") or "study", recorded_keys()
    keys = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
    return next(key for key in keys if key not in taken)


def _says_synthetic(study_file: Path) -> bool:
    try:
        return load_study(study_file).study.synthetic
    except FusionError:
        return False


def _name_of(candidate: Candidate, folder: Path) -> str:
    """A modality is called after its file or folder, a cart after the folder that it lies in, or else by its kind."""
    path = candidate.path.parent if candidate.path.name.startswith("gdc_download") else candidate.path
    name = re.sub(r"[^a-z0-9]+", "_", _ascii(path.name.partition(".")[0]).lower())[:40].strip("_")
    is_fit = name[:1].isalpha() and name not in ("fused", "sample_id", "labels") and path != folder
    return name if is_fit else candidate.kind


def _ascii(name: str) -> str:
    return unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()

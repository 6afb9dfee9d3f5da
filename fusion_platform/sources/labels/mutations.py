"""Labels by a mutation, from MAF files. Only a tumour that was sequenced can be wild type."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.core.items import Exclusion
from fusion_platform.sources.archives import is_archive, unpack
from fusion_platform.sources.clinical.reading import read_clinical
from fusion_platform.sources.identity.barcodes import canonical_id, id_key, is_tumour, patient_in, sample_type_in
from fusion_platform.sources.identity.sheets import sheets_of
from fusion_platform.sources.labels.rules import Unlabelled, Verdict, Verdicts
from fusion_platform.sources.listing import described_files, walk
from fusion_platform.sources.source_files import Listing, SourceFile
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.headings import ID_COLUMNS
from fusion_platform.sources.tabular.table_finder import open_grid

if TYPE_CHECKING:
    from fusion_platform.study.labels import LabelsSpec

MUTANT, WILD_TYPE = "mutant", "wild-type"
MAF_NAME = re.compile(r".*\.maf(\.txt)?(\.gz)?|data_mutations.*\.txt", re.IGNORECASE)

_CHANGE_COLUMNS = ("hgvsp_short", "protein_change", "amino_acid_change", "aachange")
# The GDC numbers BRAF on a transcript that is 40 residues longer than the clinic's.
_CLINICAL_CODONS = {("BRAF", "V640"): "V600"}
_ALTERS_PROTEIN = re.compile(r"(missense|nonsense|nonstop|frame_shift|in_frame|splice_site|translation_start)")
_OTHER_CLASSIFICATIONS = re.compile(
    r"silent|intron|[35]'?(utr|flank)|igr|(linc)?rna|(targeted|splice).region|de.novo.start.*|(start|stop).codon.*"
    r"|fusion|unknown|na|\.?",
    re.IGNORECASE,
)


@dataclass
class Calls:
    """Whether each sequenced tumour carries the mutation."""

    mutant: dict[str, bool] = field(default_factory=dict)
    """By sample id."""
    patients: dict[str, str] = field(default_factory=dict)
    left_out: list[Exclusion] = field(default_factory=list)

    def add(self, sample: str, patient: str | None, mutant: bool) -> None:
        sample = canonical_id(sample)
        self.mutant[sample] = mutant or self.mutant.get(sample, False)
        self.patients.setdefault(sample, patient_in(sample) or canonical_id(patient or sample))


def call_mutations(spec: LabelsSpec, remote: Sequence[SourceFile] | None) -> Calls:
    """Read the study's own MAFs, or else the GDC's `remote` ones, for mutations in `spec.gene`."""
    calls = Calls()
    with tempfile.TemporaryDirectory() as scratch:
        listing = _local_mafs(spec.mafs, Path(scratch, "files")) if spec.mafs else Listing(list(remote or []), [])
        calls.left_out += listing.left_out
        for file in listing.files:
            with file.on_disk() as path:
                found = _read_maf(path, spec)
            if file.source_id and len(found) <= 1:  # outside TCGA, a MAF names its aliquot but not its patient
                calls.add(file.source_id, file.patient_id, any(found.values()))
                continue
            for sample, mutant in found.items():
                calls.add(sample, None, mutant)
            if not found:
                reason = "the MAF has no variant, and no sheet names its sample"
                calls.left_out.append(Exclusion(None, file.name, reason))
    if spec.sequenced and listing.left_out:
        raise FusionError(
            f"labels.sequenced: {listing.left_out[0].item} cannot be used ({listing.left_out[0].reason}), so its "
            "tumour would pass for wild type. Restore it, or take it off the sheet and its sample off the list."
        )
    if spec.sequenced:
        _add_sequenced(calls, spec.sequenced)
    if not any(calls.mutant.values()):
        wanted = " ".join([str(spec.gene), *(spec.change or [])])
        hint = " The MAFs may number the gene on another transcript." if spec.change else ""
        raise FusionError(
            f"labels.gene: none of the {len(calls.mutant)} sequenced tumours has a mutation in {wanted}.{hint}"
        )
    return calls


def by_mutation(table: pl.DataFrame, calls: Calls) -> tuple[pl.DataFrame, Verdicts]:
    """The table and a class for each row. A patient whose sequenced tumours differ gets one row per tumour."""
    by_sample = {id_key(sample): mutant for sample, mutant in calls.mutant.items()}
    tumours = lists_by_key((id_key(patient), sample) for sample, patient in calls.patients.items())
    positions, samples, verdicts = [], [], list[Verdict]()
    for index, (sample, patient) in enumerate(table.select(ID_COLUMNS).iter_rows()):
        sequenced = tumours[id_key(patient or "")]
        if sample and id_key(sample) in by_sample:
            options = {sample: {by_sample[id_key(sample)]}}
        elif sample:
            alike = [other for other in sequenced if sample_type_in(other) in (None, sample_type_in(sample))]
            options = {sample: {calls.mutant[other] for other in alike}}
        else:
            options = {None: {calls.mutant[other] for other in sequenced}}
            if len(options[None]) > 1:
                options = {other: {calls.mutant[other]} for other in sequenced}
        for name, found in options.items():
            positions.append(index)
            samples.append(name)
            if len(found) == 1:
                verdicts.append(MUTANT if True in found else WILD_TYPE)
            else:
                verdicts.append(Unlabelled("its MAFs disagree" if found else "no MAF, so not known to be wild type"))
    table = table[positions].with_columns(sample_id=pl.Series(samples, dtype=pl.String))
    return table, Verdicts(verdicts, [MUTANT, WILD_TYPE])


def _add_sequenced(calls: Calls, path: Path) -> None:
    """Add as wild type the listed tumours that no MAF names."""
    for sample, patient in sequenced_in(path, calls.mutant).items():
        if sample in calls.mutant:
            calls.patients[sample] = patient  # a lab's MAF does not say whose sample it is
        else:
            calls.add(sample, patient, False)


def sequenced_in(path: Path, in_mafs: Iterable[str]) -> dict[str, str]:
    """The listed tumours' patients, by the id in `in_mafs` if any. One of those barcodes cut short is passed over."""
    named = {id_key(sample): sample for sample in in_mafs}
    cut = {sample[:end] for sample in named if patient_in(sample) for end in range(len(sample))}
    found = {}
    for sample, patient in read_clinical(path).select("sample_id", "patient_id").iter_rows():
        key = id_key(sample or patient)
        if key in named or (not (patient_in(key) and key in cut) and may_be_tumour(key)):
            found[named.get(key, sample or patient)] = patient
    return found


def _local_mafs(path: Path, scratch: Path) -> Listing:
    if path.is_file() and not is_archive(path):
        return Listing([SourceFile(path.name, path, path.stat().st_size, None)], [])
    root = unpack(path, scratch) if is_archive(path) else path
    mafs = {maf.relative_to(root).as_posix(): maf for maf in walk(root) if MAF_NAME.fullmatch(maf.name)}
    if not mafs:
        raise FusionError(f"labels.mafs: no file in {path} ends in .maf or .maf.gz.")
    listing = described_files(None, mafs, sheets := sheets_of(path, root))
    named = {name for key in sheets if MAF_NAME.fullmatch(name := Path(key).name)}
    absent = sorted(named - {maf.name for maf in mafs.values()})
    return Listing(listing.files, listing.left_out + [Exclusion(None, name, "the file is absent") for name in absent])


def _read_maf(path: Path, spec: LabelsSpec) -> dict[str, bool]:
    wanted = str(spec.gene).upper()
    found: dict[str, bool] = {}
    for gene, sample, variant in variants_in(path, as_changes=bool(spec.change)):
        is_mutant = gene.upper() == wanted and (
            any(_matches(name, spec.change) for name in _names_of(wanted, variant))
            if spec.change
            else alters_protein(variant, path)
        )
        found[sample] = found.get(sample, False) or is_mutant
    return {sample: mutant for sample, mutant in found.items() if may_be_tumour(sample)}


def variants_in(path: Path, as_changes: bool = False) -> Iterator[tuple[str, str, str]]:
    """Each row's gene, its sample, and its classification or else its protein change."""
    grid = open_grid(path)
    index = {plain(name): number for number, name in enumerate(grid.header)}
    effect = next((name for name in _CHANGE_COLUMNS if name in index), "hgvsp_short")
    needed = ("hugo_symbol", "tumor_sample_barcode", effect if as_changes else "variant_classification")
    if absent := set(needed) - set(index):
        raise FusionError(f"{path} is not a MAF that can be used: it lacks {some_of(absent)}.")
    columns = [index[name] for name in needed]
    for line, cells in grid.rows(max(columns) + 1):
        if len(cells) < columns[1] + 1:
            raise FusionError(f"{grid.place(line)} has fewer cells than the header. The file may be cut short.")
        gene, sample, variant = (cells[column].strip() if column < len(cells) else "" for column in columns)
        if sample and gene.lower() != grid.header[columns[0]].lower():  # files joined end to end repeat the header
            yield gene, sample, variant


@lru_cache(maxsize=256)
def alters_protein(classification: str, path: Path) -> bool:
    """Raises for a word that is not the MAF format's, which would otherwise pass for wild type."""
    if _ALTERS_PROTEIN.match(plain(classification)):
        return True
    if _OTHER_CLASSIFICATIONS.fullmatch(classification):
        return False
    raise FusionError(
        f"{path}: {classification!r} is no Variant_Classification of the MAF format, so it is not known to "
        "alter the protein or not. Use Missense_Mutation, Nonsense_Mutation, Silent and so on."
    )


def may_be_tumour(sample: str) -> bool:
    return is_tumour(sample_type_in(sample) or "01")


def _names_of(gene: str, variant: str) -> list[str]:
    """The variant as the MAF writes it, and with the codon number that clinicians use."""
    return [variant, re.sub(r"[A-Z]\d+", lambda codon: _CLINICAL_CODONS.get((gene, codon[0]), codon[0]), variant)]


def _matches(variant: str, changes: list[str]) -> bool:
    seen = variant.upper().removeprefix("P.")
    for change in (change.upper().removeprefix("P.") for change in changes):
        is_codon = re.fullmatch(r"[A-Z]\d+", change)
        # A codon matches whatever alters it: not V600= or V600V, which are silent, nor V6001.
        if seen == change or (is_codon and re.match(rf"{change}(?!\d|=|{change[0]}$|$)", seen)):
            return True
    return False

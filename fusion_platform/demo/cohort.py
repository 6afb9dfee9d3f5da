"""A synthetic lung cohort in the GDC's formats, in which each modality carries part of the signal."""

import hashlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusion_platform.core.progress import track
from fusion_platform.demo.aperio import write_svs
from fusion_platform.demo.counts import draw_star_file
from fusion_platform.demo.tissue import draw_slide

CLASSES = ("LUAD", "LUSC", "normal")
PATIENTS = 60
STUDY = Path(__file__).with_name("demo.toml")


@dataclass(frozen=True)
class Sample:
    number: int
    label: str
    has_rna: bool
    has_slide: bool

    @property
    def patient(self) -> str:
        return f"TCGA-Z{self.number // 2 % 5}-S{self.number:03d}"

    @property
    def barcode(self) -> str:
        return f"{self.patient}-{'11' if self.label == 'normal' else '01'}A"

    def star_file(self) -> str:
        return draw_star_file(*self._likeness(0))

    def write_slide(self, path: Path) -> None:
        write_svs(path, draw_slide(*self._likeness(1)), mpp=0.499)

    def _likeness(self, modality: int) -> tuple[dict[str, float], np.random.Generator]:
        """The sample's share of each class, and its random generator. In each modality, one in five is ambiguous."""
        own = CLASSES.index(self.label)
        random = np.random.default_rng([self.number, own, modality])
        shares = np.full(len(CLASSES), 0.05)
        blur = random.uniform(0.35, 0.6) if random.random() < 0.2 else random.uniform(0, 0.15)
        shares[own] += 0.85 - blur
        shares[(own + random.integers(1, len(CLASSES))) % len(CLASSES)] += blur
        return dict(zip(CLASSES, shares, strict=True)), random


def samples(patients: int = PATIENTS) -> Iterator[Sample]:
    """A tumour per patient, and normal tissue from some. A larger cohort starts with the smaller one."""
    for number in range(patients):
        yield Sample(number, CLASSES[number % 2], has_rna=number % 11 != 5, has_slide=number % 9 != 4)
        if number % 8 in (0, 3):
            yield Sample(number, "normal", has_rna=True, has_slide=number % 7 != 6)


def generate(folder: Path, patients: int = PATIENTS) -> Path:
    """Write the cohort, unless it is there already, and return its study file."""
    study = folder / STUDY.name
    if study.exists():
        return study
    cohort = list(samples(patients))
    (folder / "slides").mkdir(parents=True, exist_ok=True)
    sheet = ["File ID\tFile Name\tData Category\tData Type\tProject ID\tCase ID\tSample ID\tSample Type"]
    manifest = ["id\tfilename\tmd5\tsize\tstate"]
    for sample in track(cohort, len(cohort), "Generating a synthetic cohort"):
        if sample.has_slide:
            sample.write_slide(folder / "slides" / f"{sample.barcode}-01-TS1.synthetic.svs")
        if sample.has_rna:
            content = sample.star_file().encode()
            file_id = uuid.uuid5(uuid.NAMESPACE_OID, sample.barcode)
            name = f"synthetic-{file_id}.rna_seq.augmented_star_gene_counts.tsv"
            (folder / "rna" / str(file_id)).mkdir(parents=True, exist_ok=True)
            (folder / "rna" / str(file_id) / name).write_bytes(content)
            tissue = "Solid Tissue Normal" if sample.label == "normal" else "Primary Tumor"
            kind = "Transcriptome Profiling\tGene Expression Quantification\tSYNTHETIC"
            sheet.append(f"{file_id}\t{name}\t{kind}\t{sample.patient}\t{sample.barcode}\t{tissue}")
            md5 = hashlib.md5(content, usedforsecurity=False).hexdigest()
            manifest.append(f"{file_id}\t{name}\t{md5}\t{len(content)}\treleased")
    labels = ["sample_id,label", *(f"{sample.barcode},{sample.label}" for sample in cohort)]
    for name, lines in (("rna/gdc_sample_sheet.tsv", sheet), ("rna/MANIFEST.txt", manifest), ("labels.csv", labels)):
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    # Written last, so that an interrupted cohort is made again.
    study.write_bytes(STUDY.read_bytes())
    return study

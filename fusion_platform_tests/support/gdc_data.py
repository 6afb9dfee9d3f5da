"""What the loopback GDC serves: synthetic files, or real records from the reference data."""

import json
import tarfile
from pathlib import PurePosixPath

import numpy as np

from fusion_platform.demo.aperio import write_svs
from fusion_platform.demo.cohort import CLASSES, samples
from fusion_platform.demo.tissue import draw_slide

# Spelled here as the GDC's documentation does, apart from the product's own table.
STAR = {"data_type": "Gene Expression Quantification", "analysis": {"workflow_type": "STAR - Counts"}}
FROZEN = {"data_type": "Slide Image", "experimental_strategy": "Tissue Slide"}
DIAGNOSTIC = {"data_type": "Slide Image", "experimental_strategy": "Diagnostic Slide"}
MAF = {
    "data_type": "Masked Somatic Mutation",
    "analysis": {"workflow_type": "Aliquot Ensemble Somatic Variant Merging and Masking"},
}
ASCAT3 = {"data_type": "Gene Level Copy Number", "analysis": {"workflow_type": "ASCAT3"}}
ABSOLUTE = {"data_type": "Gene Level Copy Number", "analysis": {"workflow_type": "ABSOLUTE LiftOver"}}
RPPA = {"data_type": "Protein Expression Quantification", "experimental_strategy": "Reverse Phase Protein Array"}
_TYPES = {
    "01": ("Primary Tumor", "Tumor"),
    "02": ("Recurrent Tumor", "Tumor"),
    "10": ("Blood Derived Normal", "Normal"),
}
_TYPES["11"] = ("Solid Tissue Normal", "Normal")


def add(gdc, kind, barcode, content, name=None, project="TCGA-LUAD", paired_with=(), **fields):
    """List a file of a TCGA aliquot or slide, with its case. Returns the file's id."""
    barcodes = [*paired_with, barcode]
    site = {"code": barcode[5:7], "name": f"Synthetic hospital {barcode[5:7]}"}
    case = gdc.add_case({"submitter_id": barcode[:12], "project": {"project_id": project}, "tissue_source_site": site})
    own = [
        dict(zip(("submitter_id", "sample_type", "tissue_type"), (code[:16], *_TYPES[code[13:15]]), strict=True))
        for code in barcodes
    ]
    known = case.setdefault("samples", [])
    known += [sample for sample in own if sample not in known]
    ending = ".svs" if kind["data_type"] == "Slide Image" else ".rna_seq.augmented_star_gene_counts.tsv"
    record = {
        "file_name": name or f"{barcode}.synthetic{ending}",
        "associated_entities": [{"entity_submitter_id": code} for code in barcodes],
        "cases": [{"submitter_id": case["submitter_id"], "project": case["project"], "samples": own}],
    }
    return gdc.add_file(kind | record | fields, content)


def publish_lung(gdc, patients, scratch=None):
    """The demo's patients with these numbers, all at once; with slides if there is a folder to draw them in."""
    files = []
    for sample in samples(max(patients) + 1):
        if sample.number not in patients:
            continue
        project = f"TCGA-{CLASSES[sample.number % 2]}"
        if sample.has_rna or not scratch:
            files.append((STAR, f"{sample.barcode}-11R-A001-07", _star_file(sample), None, project))
        if sample.has_slide and scratch:
            random = np.random.default_rng([sample.number, CLASSES.index(sample.label)])
            write_svs(scratch / "slide.svs", draw_slide({sample.label: 1.0}, random, columns=2, rows=1), mpp=0.499)
            files.append((FROZEN, f"{sample.barcode}-01-TS1", (scratch / "slide.svs").read_bytes(), None, project))
    with gdc.lock:
        return [add(gdc, *file) for file in files]


def _star_file(sample):
    """With more genes that differ fourfold between every two classes, as the `nsclc` preset's filter asks."""
    level = CLASSES.index(sample.label)
    random = np.random.default_rng([sample.number, level])
    counts = random.poisson(2 ** random.normal(5 + 4 * ((level + np.arange(30)) % 3), 1.5))
    line = "ENSG8{0:010d}.1\tGRADED{0}\tprotein_coding\t{1}\t0\t{1}\t1.0\t1.0\t1.0\n"
    return (sample.star_file() + "".join(line.format(*gene) for gene in enumerate(counts))).encode()


def add_real_lung(gdc, reference):
    """Real lung cases, their miRNA files with content, and the records of frozen slides without."""
    cart = reference / "nsclc" / "mirna"
    cases = {case["case_id"]: case for case in json.loads(next(cart.glob("clinical.*.json")).read_bytes())}
    for case in cases.values():
        gdc.add_case(case)
    with tarfile.open(cart / "gdc_download.tar.gz") as archive:
        contents = {PurePosixPath(m.name).name: archive.extractfile(m).read() for m in archive if m.isfile()}
    for path in (*cart.glob("metadata.*.json"), *reference.glob("gdc/slides_2024/metadata.*.json")):
        for record in json.loads(path.read_bytes()):
            # A cart's metadata leaves out the case, which the API gives.
            if case := cases.get(record["associated_entities"][0]["case_id"]):
                owner = {"submitter_id": case["submitter_id"], "project": case["project"]}
                gdc.add_file(record | {"cases": [owner]}, contents.get(record["file_name"]))


def study_file(folder, gdc="", modalities='[modalities.rna]\nkind = "expression"\ngdc = "star_counts"', rest=""):
    """A lung study whose labels and data all come from the GDC."""
    path = folder / "study.toml"
    path.write_text(
        f'cancer_type = "lung"\nsynthetic = true\n[gdc]\nprojects = ["TCGA-LUAD", "TCGA-LUSC"]\n{gdc}\n'
        f'[labels]\nrule = "project"\nnormal = "normal"\n{modalities}\n[evaluation]\nfolds = 3\n{rest}'
    )
    return path

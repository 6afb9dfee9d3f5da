"""Synthetic MAFs, gene-level copy numbers and protein arrays, in the GDC's formats."""

import gzip
import uuid

import numpy as np

from fusion_platform_tests.support.gdc_data import ABSOLUTE, ASCAT3, MAF, RPPA, add


def maf(variants):
    """`variants` are (gene, classification, sample)."""
    head = (
        "#version gdc-1.0.0\nHugo_Symbol\tEntrez_Gene_Id\tVariant_Classification\tTumor_Sample_Barcode\tHGVSp_Short\n"
    )
    return head + "".join(f"{gene}\t1\t{kind}\t{sample}\tp.A1B\n" for gene, kind, sample in variants)


def copy_numbers(by_gene):
    """A gene that overlaps no segment has None, and the file has empty cells for it."""
    lines = ["gene_id\tgene_name\tchromosome\tstart\tend\tcopy_number\tmin_copy_number\tmax_copy_number"]
    for number, (gene, copies) in enumerate(by_gene.items(), start=1):
        cells = ["", "", ""] if copies is None else [copies, 0, copies + 1]
        lines.append("\t".join(map(str, [f"ENSG{number:011d}.5", gene, "chr1", number, number + 900, *cells])))
    return "\n".join(lines) + "\n"


def protein_array(by_target):
    lines = ["AGID\tlab_id\tcatalog_number\tset_id\tpeptide_target\tprotein_expression"]
    for number, (target, level) in enumerate(by_target.items(), start=1):
        lines.append(
            f"AGID{number:05d}\t{number + 800}\tsc-{number}\tOld\t{target}\t{'NA' if level is None else level}"
        )
    return "\n".join(lines) + "\n"


def publish_assays(gdc, patients):
    """Odd patients are LUSC, most with TP53 mutated, SOX2 gained and P63 high. Patient 0's MAF has no variant."""
    for number in patients:
        random, looks_lusc = np.random.default_rng(number), number % 2 != (number in (6, 7, 15))
        patient, project = f"TCGA-AA-{number:04d}", ("TCGA-LUAD", "TCGA-LUSC")[number % 2]
        tumour, normal = f"{patient}-01A-11D-A001-01", [f"{patient}-10A-01D-A001-01"]
        name = str(uuid.uuid5(uuid.NAMESPACE_OID, patient))
        genes = ["TP53"] * looks_lusc + ["KRAS"] * (number % 3 == 1) + [f"RARE{number}"] * (number > 0)
        content = gzip.compress(maf((gene, "Missense_Mutation", tumour) for gene in genes).encode(), mtime=0)
        add(gdc, MAF, tumour, content, f"{name}.wxs.aliquot_ensemble_masked.maf.gz", project, normal)
        copies = {
            "SOX2": 2 + 3 * looks_lusc,
            "OS9": 1 + (number + 1) // 2 % 4,
            "MYC": 1 + number // 2,
            "MT-CO1": None,
        }
        ending = "gene_level_copy_number.v36.tsv"
        add(gdc, ASCAT3, tumour, copy_numbers(copies).encode(), f"{project}.{name}.ascat3.{ending}", project, normal)
        content = copy_numbers(copies | {"SOX2": 9}).encode()
        add(gdc, ABSOLUTE, tumour, content, f"{project}.{name}.absolute_liftover.{ending}", project)
        levels = {"P63": 2 * looks_lusc + random.normal(0, 0.3), "1433BETA": random.normal(), "AKT": None}
        portion = f"{patient}-01A-21-A13E-20"
        add(gdc, RPPA, portion, protein_array(levels).encode(), f"{portion}_RPPA_data.tsv", project)

"""Writes synthetic gene counts in the GDC's STAR format."""

import numpy as np

GENES = 2000
MARKERS_PER_CLASS = 25
_COLUMNS = (
    "gene_id gene_name gene_type unstranded stranded_first stranded_second "
    "tpm_unstranded fpkm_unstranded fpkm_uq_unstranded"
)


def draw_star_file(shares: dict[str, float], random: np.random.Generator) -> str:
    """The text of one sample's file. Each class raises its own marker genes, in proportion to its share."""
    log_means = np.random.default_rng(0).normal(7, 2, GENES)
    log_means[: len(shares) * MARKERS_PER_CLASS] = 7 + 7 * np.repeat(list(shares.values()), MARKERS_PER_CLASS)
    counts = random.poisson(random.uniform(0.5, 2) * 2 ** (log_means + random.normal(0, 0.8, GENES)))
    total = counts.sum()
    lines = ["# gene-model: GENCODE v36", _COLUMNS.replace(" ", "\t")]
    for name, share in (("unmapped", 0.03), ("multimapping", 0.08), ("noFeature", 0.05), ("ambiguous", 0.06)):
        lines.append("\t".join([f"N_{name}", "", "", *[str(int(share * total))] * 3, "", "", ""]))
    for number, count in enumerate(counts, start=1):
        gene = f"ENSG9{number:010d}.1\tSYN{number}\tprotein_coding"
        lines.append(f"{gene}\t{count}\t{count // 2}\t{count - count // 2}" + f"\t{count / total * 1e6:.4f}" * 3)
    return "\n".join(lines) + "\n"

"""Writes the synthetic files of docs/tutorial.md into the working folder. They say nothing about real disease."""

from pathlib import Path

import numpy as np
import pandas as pd

from fusion_platform.demo.aperio import write_svs
from fusion_platform.demo.tissue import draw_slide

GENES = [f"GENE{number}" for number in range(1, 501)]
MARKERS = 15
"""The first genes are higher in LUSC, and as many after them are lower."""
random = np.random.default_rng(0)
USUAL_LEVELS = random.normal(8, 1.5, len(GENES))


def patients(prefix: str, count: int) -> pd.DataFrame:
    """A row per tumour, with its patient and its subtype."""
    numbers = range(1, count + 1)
    return pd.DataFrame(
        {
            "patient_id": [f"{prefix}P{number:02d}" for number in numbers],
            "label": random.permutation(np.resize(["LUAD", "LUSC"], count)),
        },
        pd.Index([f"{prefix}S{number:02d}" for number in numbers], name="sample_id"),
    )


def squamous_share(labels: pd.Series) -> pd.Series:
    """How much each tumour looks like LUSC, from 0 to 1. Each modality draws its own, so they err on different ones."""
    return (0.25 + 0.5 * (labels == "LUSC") + random.normal(0, 0.2, len(labels))).clip(0, 1)


def log_expression(labels: pd.Series) -> pd.DataFrame:
    """Genes x samples, in log2."""
    effects = np.zeros(len(GENES))
    effects[: 2 * MARKERS] = np.repeat([2, -2], MARKERS)
    values = USUAL_LEVELS[:, None] + np.outer(effects, squamous_share(labels))
    return pd.DataFrame(random.normal(values, 0.6), pd.Index(GENES, name="gene"), labels.index)


def write_counts(folder: Path, expression: pd.DataFrame) -> None:
    counts = pd.DataFrame(random.poisson(2**expression), expression.index, expression.columns)
    counts.to_csv(folder / "counts.tsv", sep="\t")


def write_slides(folder: Path, labels: pd.Series) -> None:
    (folder / "slides").mkdir()
    for sample, share in squamous_share(labels).items():
        pixels = draw_slide({"LUAD": 1 - share, "LUSC": share}, random, columns=2, rows=2)
        write_svs(folder / "slides" / f"{sample}.svs", pixels, mpp=0.5)


def write_study(folder: Path) -> None:
    """Three hospitals' patients. Six have no slide, and survival follows the last 20 genes."""
    table = patients("", 60)
    expression = log_expression(table["label"])
    risk = random.normal(0, 1, len(table))
    expression.iloc[-20:] += risk
    death, last_seen = random.exponential(36 * np.exp(-1.2 * risk)), random.uniform(24, 96, len(table))
    table["hospital"] = np.resize(["North", "South", "West"], len(table))
    table["os_months"] = np.minimum(death, last_seen).round(1)
    table["os_event"] = (death <= last_seen).astype(int)
    table.to_csv(folder / "labels.csv")
    write_counts(folder, expression)
    write_slides(folder, table["label"][:-6])


def write_other_hospital(folder: Path) -> None:
    """Microarrays, which lack a fifth of the genes and have an offset of their own for each of the rest."""
    table = patients("X", 40)
    arrays = log_expression(table["label"]).sample(frac=0.8, random_state=random)
    arrays = arrays.add(random.normal(2, 1, len(arrays)), axis="index")
    table.to_csv(folder / "labels.csv")
    arrays.round(3).to_csv(folder / "arrays.tsv", sep="\t")


def write_new_patients(folder: Path) -> None:
    """Three tumours with no labels. The last has no slide."""
    labels = patients("N", 3)["label"]
    write_counts(folder, log_expression(labels))
    write_slides(folder, labels[:2])


if __name__ == "__main__":
    writers = {"lung": write_study, "other-hospital": write_other_hospital, "new-patients": write_new_patients}
    if taken := [name for name in writers if Path(name).exists()]:
        raise SystemExit(f"{taken[0]} is there already. Run this in an empty folder.")
    for name, write in writers.items():
        Path(name).mkdir()
        write(Path(name))
    print(f"Wrote synthetic files to {', '.join(writers)}")

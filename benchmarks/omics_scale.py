"""Time and peak memory of `fusion run` on 500 synthetic samples, from the files to a registered model.

python -m benchmarks.omics_scale junctions|probes [--default]

`junctions` is 250,000 counts a sample, with the kidney and ovarian paper's recipe. `probes` is 485,000 beta values a
sample, with the melanoma paper's forest. `--default` names no method. Evaluation is the default ten folds.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import SCRATCH, timed_with_memory, use_empty_home
from fusion_platform_tests.support.running import FUSION

WORK = SCRATCH / "omics_scale"
SAMPLES = [f"TCGA-AA-{number:04d}-01A" for number in range(500)]
UNLABELLED = 10
PLANTED = 500


def write_junctions(folder: Path) -> None:
    """As the legacy TCGA pipeline's junction_quantification files."""
    random = np.random.default_rng(0)
    names = [f"chr{1 + n % 22}:{1000 * n}:+,chr{1 + n % 22}:{1000 * n + 500}:+" for n in range(250_000)]
    typical = random.lognormal(2, 2.5, len(names))
    for number, sample in enumerate(SAMPLES):
        means = typical * random.uniform(0.5, 2) * random.gamma(4, 1 / 4, len(names))
        means[:PLANTED] *= 1 + 0.3 * (number % 2)
        table = pl.DataFrame({"junction": names, "raw_counts": random.poisson(means)})
        table.write_csv(folder / f"{sample}.junction_quantification.txt", separator="\t")


def write_probes(folder: Path) -> None:
    """As the GDC's SeSAMe files: a tenth of the probes are masked throughout, and a few more in each sample."""
    random = np.random.default_rng(0)
    names = pl.Series([f"cg{n:08d}" for n in range(485_000)])
    typical = np.where(random.random(len(names)) < 0.1, np.nan, random.normal(0, 2, len(names)))
    for number, sample in enumerate(SAMPLES):
        logits = typical + random.normal(0, 0.5, len(names))
        logits[:PLANTED] += 0.4 * (number % 2)
        logits[random.random(len(names)) < 0.01] = np.nan
        table = pl.DataFrame({"probe": names, "beta": 1 / (1 + np.exp(-logits))}).fill_nan(None)
        path = folder / f"{sample}.methylation_array.sesame.level3betas.txt"
        table.write_csv(path, separator="\t", include_header=False, null_value="NA", float_precision=6)


CASES = {
    "junctions": (write_junctions, "expression", 'normalization = "tmm-reference"\nlearner = "nested"'),
    "probes": (write_probes, "methylation", 'learner = "forest"'),
}


def write_study(case: str, default: bool) -> Path:
    write_files, kind, recipe = CASES[case]
    folder = WORK / case
    if len(list(folder.glob("*"))) != len(SAMPLES):
        folder.mkdir(parents=True, exist_ok=True)
        write_files(folder)
    labels = pl.DataFrame({"sample_id": SAMPLES, "label": ["low", "high"] * (len(SAMPLES) // 2)})
    labels[UNLABELLED:].write_csv(WORK / "labels.csv")
    study = WORK / f"{case}.toml"
    study.write_text(
        f'cancer_type = "{case}"\nsynthetic = true\nlabels = {{ path = "labels.csv" }}\n'
        f'[modalities.{case}]\nkind = "{kind}"\npath = "{case}"\n{"" if default else recipe}\n'
    )
    return study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--default", action="store_true")
    arguments = parser.parse_args()
    use_empty_home(WORK / "home")
    wall, cpu, peak = timed_with_memory(*FUSION, "run", write_study(arguments.case, arguments.default))
    print(f"{wall / 60:.1f} min ({cpu / 60:.1f} min of processor time), {peak:.1f} GB at the peak")


if __name__ == "__main__":
    main()

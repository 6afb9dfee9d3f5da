"""A thousand STAR count files to one matrix, and one large matrix of betas: our readers against pandas and Polars.

python -m benchmarks.star_files [--files 1000] [--probes 485000]

The STAR files are hard links to ten copies of a real one with redrawn counts, so both sides read from the page cache.
The betas are synthetic. Each side runs in a process of its own, whose imports are not timed.
"""

import argparse
import resource
import shutil

import numpy as np

from benchmarks.timing import DATA, SCRATCH, apart, emptied, heading, need_reference_data, row, timed

WORK = SCRATCH / "star_files"
DISTINCT_FILES = 10
BETA_SAMPLES = 500


def make_star_files(count):
    lines = next(DATA.glob("gdc/star/*/*.tsv")).read_text().splitlines()
    genes = [line.split("\t") for line in lines[6:]]
    counts = np.array([int(cells[3]) for cells in genes])
    paths = [WORK / f"S{number:04}.rna_seq.augmented_star_gene_counts.tsv" for number in range(count)]
    for number, path in enumerate(paths):
        if number >= DISTINCT_FILES:
            path.hardlink_to(paths[number % DISTINCT_FILES])
            continue
        drawn = np.random.default_rng(number).poisson(counts)
        rows = ["\t".join([*cells[:3], str(value), *cells[4:]]) for cells, value in zip(genes, drawn, strict=True)]
        path.write_text("\n".join(lines[:6] + rows) + "\n")
    return paths


def make_betas(probes):
    betas = np.random.default_rng(0).random((997, BETA_SAMPLES))
    rows = ["\t".join(f"{value:.4f}" for value in line) for line in betas]
    with (WORK / "betas.tsv").open("w") as file:
        file.write("\t".join(["probe", *(f"S{number}" for number in range(BETA_SAMPLES))]) + "\n")
        file.writelines(f"cg{probe:08}\t{rows[probe % len(rows)]}\n" for probe in range(probes))
    return [WORK / "betas.tsv"]


def ours():
    from fusion_platform.sources.omics.matrices import read_omics
    from fusion_platform.sources.source_files import SourceFile

    return lambda paths: read_omics([SourceFile(path.name, path, 0, None) for path in paths]).values


def pandas_loop():
    import pandas as pd

    def counts(path):
        return pd.read_csv(path, sep="\t", skiprows=1, usecols=["gene_id", "unstranded"], index_col=0).iloc[4:, 0]

    return lambda paths: pd.concat(map(counts, paths), axis=1).to_numpy().T


def pandas_table():
    import pandas as pd

    return lambda paths: pd.read_csv(paths[0], sep="\t", index_col=0).to_numpy(np.float32).T


def polars_loop():
    import polars as pl

    def counts(path):
        return pl.read_csv(path, separator="\t", skip_rows=1, columns=["unstranded"])["unstranded"][4:].to_numpy()

    return lambda paths: np.stack([counts(path) for path in paths])


def polars_table():
    import polars as pl

    schema = {"probe": pl.String} | {f"S{number}": pl.Float32 for number in range(BETA_SAMPLES)}
    return lambda paths: pl.read_csv(paths[0], separator="\t", schema=schema).drop("probe").to_numpy().T


def measure(make_reader, paths):
    took = timed(make_reader(), paths)
    gigabytes, values = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, took.result
    return took._replace(result=values[:, ::97].astype(np.float32)), gigabytes, values.shape


def compare(title, paths, **peers):
    took, memory, shape = apart(measure, ours, paths)
    for name, make_reader in peers.items():
        peer, peer_memory, peer_shape = apart(measure, make_reader, paths)
        assert shape == peer_shape and np.array_equal(took.result, peer.result), f"{name} disagrees"
        note = f"{name}; {memory:.2f} and {peer_memory:.2f} GB"
        row(f"{title}, {shape[0]:,} x {shape[1]:,}", "Python", took, peer, note=note)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--probes", type=int, default=485_000)
    arguments = parser.parse_args()
    need_reference_data()
    emptied(WORK)
    heading("Reading")
    try:
        if arguments.files:
            compare("STAR files", make_star_files(arguments.files), pandas=pandas_loop, Polars=polars_loop)
        if arguments.probes:
            compare("A TSV of betas", make_betas(arguments.probes), pandas=pandas_table, Polars=polars_table)
    finally:
        shutil.rmtree(WORK)


if __name__ == "__main__":
    main()

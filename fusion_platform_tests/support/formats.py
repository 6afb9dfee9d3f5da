"""Writes one small synthetic matrix, and facts about its samples, in each format that holds both."""

import gzip
import warnings

import anndata
import numpy as np
import pandas as pd
from scipy import sparse


def geo_rows(values, facts):
    """`values` is a frame of samples x features, and `facts` one of samples x characteristics."""

    def quoted(cells):
        return [f'"{cell}"' for cell in cells]

    # As in GEO, a sample's later facts move up where it lacks one.
    stated = [[f"{key}: {cell}" for key, cell in row.dropna().items()] for _, row in facts.iterrows()]
    return [
        ["!Series_title", '"Synthetic, with commas; and more"'],
        *([f"!Series_note_{number}", '"text"'] for number in range(35)),
        [],
        ["!Sample_title", *quoted(f"Tumour {number}" for number in range(len(values)))],
        ["!Sample_geo_accession", *quoted(values.index)],
        *(
            ["!Sample_characteristics_ch1", *quoted(own[line] if line < len(own) else "" for own in stated)]
            for line in range(facts.shape[1])
        ),
        ["!Sample_label_ch1", *quoted(["biotin"] * len(values))],
        ["!series_matrix_table_begin"],
        quoted(["ID_REF", *values.index]),
        *([f'"{name}"', *("null" if pd.isna(cell) else cell for cell in column)] for name, column in values.items()),
        ["!series_matrix_table_end"],
    ]


def gct_rows(values, facts):
    return [
        ["#1.3"],
        [values.shape[1], len(values), 2, facts.shape[1]],
        ["id", "Gene symbol", "Gene ID", *values.index],
        *([key, "na", "na", *column.fillna("-666")] for key, column in facts.items()),
        *([name, f"S{name}", 7000 + number, *column] for number, (name, column) in enumerate(values.items())),
    ]


def write_rows(path, rows):
    text = "".join("\t".join(map(str, row)) + "\n" for row in rows).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def write_h5ad(path, values, facts, storage=np.asarray, **more):
    def plain(names):
        return pd.Index(list(names), dtype=object)

    obs = pd.DataFrame({key: pd.Categorical(cells, plain(cells.dropna().unique())) for key, cells in facts.items()})
    obs = obs.reindex(range(len(values))).set_axis(plain(values.index))
    # anndata 0.12 cannot write pandas' new strings.
    with warnings.catch_warnings(action="ignore"), pd.option_context("future.infer_string", False):
        var = pd.DataFrame({"gene_symbols": [f"S{name}" for name in values]}, plain(values.columns))
        anndata.AnnData(storage(values.to_numpy()), obs, var, **more).write_h5ad(path)
    return path


WRITERS = {
    "geo": lambda folder, *data: write_rows(folder / "GSE1_series_matrix.txt.gz", geo_rows(*data)),
    "gct": lambda folder, *data: write_rows(folder / "m.gct", gct_rows(*data)),
    "h5ad": lambda folder, *data: write_h5ad(folder / "m.h5ad", *data),
    "h5ad by row": lambda folder, *data: write_h5ad(folder / "csr.h5ad", *data, sparse.csr_matrix),
    "h5ad by column": lambda folder, *data: write_h5ad(folder / "csc.h5ad", *data, sparse.csc_matrix),
}

"""Analysis of variance: how much of the spread in a figure goes with the cancer, the endpoint or the modality."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl
from scipy import stats

from fusion_platform.core.errors import FusionError

Term = tuple[str, ...]


def analyse_variance(table: pl.DataFrame, response: str, factors: Sequence[str]) -> pl.DataFrame:
    """A row per factor, per pair of factors, and for the residual: `term`, `df`, `share` of the variance, `f`, `p`.

    Sums of squares are of type II, so the factors' order does not matter. Where the cells differ in size, the
    shares do not add up to one. A term that the design cannot tell from the others has no row.
    """
    y = table[response].to_numpy()
    terms = [term for size in (1, 2) for term in combinations(factors, size)]

    def fit(included: list[Term]) -> tuple[float, int]:
        cells = [table.select(term=pl.struct(term).rank("dense")).to_dummies().to_numpy() for term in included]
        design = np.column_stack([np.ones(len(y)), *cells])
        coefficients, _, rank, _ = np.linalg.lstsq(design, y)
        return float(((y - design @ coefficients) ** 2).sum()), int(rank)

    total, (residual, rank) = fit([])[0], fit(terms)
    free = len(y) - rank
    if free < 1 or residual < 1e-12:
        raise FusionError("An analysis of variance needs figures that differ between the splits of a study.")
    rows = []
    for term in terms:
        others = [other for other in terms if not set(term) <= set(other)]
        (without, fewer), (within, more) = fit(others), fit([*others, term])
        if df := more - fewer:
            gain = max(without - within, 0)
            ratio = gain / df / (residual / free)
            rows.append((" x ".join(term), df, gain / total, ratio, float(stats.f.sf(ratio, df, free))))
    return pl.DataFrame(
        [*rows, ("residual", free, residual / total, None, None)], ["term", "df", "share", "f", "p"], orient="row"
    )


def variance_across_studies(figures: pl.DataFrame) -> pl.DataFrame:
    """From a `value` per `cancer_type`, `modality` and split. The key `kirc-grade` is cancer kirc, endpoint grade."""
    key = pl.col("cancer_type").str.splitn("-", 2).struct.rename_fields(["cancer", "endpoint"])
    table = figures.with_columns(key.struct.unnest()).with_columns(pl.col("endpoint").fill_null(""))
    return analyse_variance(table, "value", ["cancer", "endpoint", "modality"])

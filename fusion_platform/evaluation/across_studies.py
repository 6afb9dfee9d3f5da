"""Paired tests between two studies, and an analysis of variance over many."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import polars as pl
import scipy

from fusion_platform.core.errors import FusionError
from fusion_platform.evaluation.bootstrap import estimate, p_value, patient_weights
from fusion_platform.evaluation.chance import CROSS_VALIDATION
from fusion_platform.evaluation.estimates import COUNTS, Row, Scorer

Term = tuple[str, ...]


def paired_tests(scorer: Scorer, first: pl.DataFrame, second: pl.DataFrame) -> Iterator[Row]:
    """For each metric that both have: `first`, `second`, their `difference` with `low` and `high`, and `p`.

    The two are predictions of the same people. Each keeps its own folds, since scores compare only within one.
    """
    weights = shared_weights(scorer, [first, second])
    ours, theirs = (scorer.metrics.draws(rows, own) for rows, own in zip((first, second), weights, strict=True))
    for metric in scorer.metrics.compared:
        one, other = ours[metric, None][0], theirs[metric, None][0]
        if np.isnan(one[0] - other[0]) or (metric in COUNTS and len(first) != len(second)):
            continue
        differences = with_training_noise(one - other, max(rows["fold"].n_unique() for rows in (first, second)))
        found = estimate(differences)
        figures = {"first": float(one[0]), "second": float(other[0]), "difference": found.pop("value")}
        yield {"metric": metric} | figures | found | {"p": p_value(differences)}


def shared_weights(scorer: Scorer, tables: Sequence[pl.DataFrame]) -> list[np.ndarray]:
    """Draws x rows for each table of predictions, with the same people drawn in all."""
    people = pl.concat(rows["person"] for rows in tables).rank("dense").to_numpy()
    weights = patient_weights(people, scorer.resamples, scorer.seed)
    return np.hsplit(weights, np.cumsum([len(rows) for rows in tables[:-1]], dtype=int))


def with_training_noise(differences: np.ndarray, splits: int) -> np.ndarray:
    """The draws, spread as widely as cross-validation can spread them. One split's held-out patients train nothing.

    The bootstrap holds the models fixed. Without this, up to one pair of noise studies in six differs at p < 0.05.
    """
    return differences[0] + (differences - differences[0]) * (CROSS_VALIDATION if splits > 1 else 1)


def analyse_variance(table: pl.DataFrame, response: str, factors: Sequence[str]) -> pl.DataFrame:
    """How much of the spread in a figure goes with each factor.

    A row per factor, per pair of factors, and for the residual: `term`, `df`, `share` of the variance, `f`, `p`.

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
            rows.append((" x ".join(term), df, gain / total, ratio, float(scipy.stats.f.sf(ratio, df, free))))
    return pl.DataFrame(
        [*rows, ("residual", free, residual / total, None, None)], ["term", "df", "share", "f", "p"], orient="row"
    )


def variance_across_studies(figures: pl.DataFrame) -> pl.DataFrame:
    """From a `value` per `cancer_type`, `modality` and split. The key `kirc-grade` is cancer kirc, endpoint grade."""
    key = pl.col("cancer_type").str.splitn("-", 2).struct.rename_fields(["cancer", "endpoint"])
    table = figures.with_columns(key.struct.unnest()).with_columns(pl.col("endpoint").fill_null(""))
    return analyse_variance(table, "value", ["cancer", "endpoint", "modality"])

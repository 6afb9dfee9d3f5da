"""The tables that a finished run publishes."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from fusion_platform.store.objects import Store

Text, Whole, Real = pl.String(), pl.Int64(), pl.Float64()
_INTERVAL = {"low": Real, "high": Real}
_HELD_OUT = {"scheme": Text, "model": Text, "fold": Text, "sample_id": Text, "patient_id": Text}

# Each table also has `cancer_type` and `run_key`. A column that a run does not give is null.
SCHEMAS: dict[str, dict[str, pl.DataType]] = {
    "files": {"modality": Text, "file": Text, "source_id": Text, "size": Whole, "md5": Text},
    "samples": {
        "sample_id": Text,
        "patient_id": Text,
        "label": Text,
        "scored": pl.Boolean(),
        "site": Text,
        "external": pl.Boolean(),
        "person": Text,
    },
    "members": {"modality": Text, "sample_id": Text, "item": Text},
    "exclusions": {"modality": Text, "item": Text, "reason": Text},
    "folds": {"scheme": Text, "fold": Text, "patient_id": Text, "evened": pl.Boolean()},
    "feature_sets": {"modality": Text, "kind": Text, "key": Text, "items": Whole, "dimensions": Whole},
    "signatures": {"modality": Text, "fold": Text, "rank": Whole, "feature": Text, "symbol": Text},
    "fusion_weights": {"scheme": Text, "model": Text, "fold": Text, "modality": Text, "weight": Real},
    "predictions": {
        **_HELD_OUT,
        "label": Text,
        "class": Text,
        "probability": Real,
        "predicted": Text,
        "scored": pl.Boolean(),
        "in_set": pl.Boolean(),
    },
    "risks": {
        **_HELD_OUT,
        "time": Real,
        "event": Whole,
        "risk": Real,
        "percentile": Real,
        "risk_group": Text,
        "time_unit": Text,
        "scored": pl.Boolean(),
    },
    "survival_chances": {**_HELD_OUT, "time": Real, "probability": Real, "scored": pl.Boolean()},
    "estimates": {**_HELD_OUT, "value": Real, "estimate": Real, **_INTERVAL, "scored": pl.Boolean()},
    "metrics": {"scheme": Text, "model": Text, "fold": Text, "metric": Text, "value": Real, **_INTERVAL},
    "class_metrics": {"scheme": Text, "model": Text, "class": Text, "metric": Text, "value": Real, **_INTERVAL},
    "subgroups": {"grouping": Text, "subgroup": Text, "metric": Text, "value": Real, **_INTERVAL},
    "comparisons": {
        "scheme": Text,
        "model": Text,
        "against": Text,
        "metric": Text,
        "samples": Whole,
        "difference": Real,
        **_INTERVAL,
        "p": Real,
    },
    "learning_curve": {
        "share": Real,
        "patients": Whole,
        "metric": Text,
        "value": Real,
        **_INTERVAL,
        "gain": Real,
        "gain_low": Real,
        "gain_high": Real,
    },
    "checks": {
        "name": Text,
        "blocking": pl.Boolean(),
        "passed": pl.Boolean(),
        "value": Real,
        "threshold": Real,
        "finding": Text,
    },
    "external_cohorts": {
        **{"cohort": Text, "model": Text, "samples": Whole, "features": Whole, "shared_features": Whole},
        **{"refitted": pl.Boolean(), "internal": Real, "internal_low": Real, "internal_high": Real},
        **{"shift": Real, "correction": Text, "far_before": Real, "far_after": Real, "finding": Text},
    },
    "training_times": {"modality": Text, "fold": Text, "variant": Text, "seconds": Real, "chosen": Text},
    "importances": {
        **{"modality": Text, "fold": Text, "rank": Whole, "feature": Text, "symbol": Text, "importance": Real},
        **{"class": Text, "weight": Real},
    },
    "feature_weights": {
        **{"modality": Text, "class": Text, "feature": Text, "symbol": Text, "weight": Real},
        **{"fold_mean": Real, "fold_sd": Real, "same_sign": Real, "in_top": Real},
    },
    "enrichment": {
        **{"modality": Text, "class": Text, "gene_set": Text, "features": Whole},
        **{"weights_z": Real, "patients_z": Real, "p": Real, "q": Real, "leading_genes": Text},
    },
    "contributions": {
        **{"scheme": Text, "fold": Text, "sample_id": Text, "modality": Text, "class": Text},
        **{"feature": Text, "symbol": Text, "contribution": Real, "scale": Text},
    },
    "tiles": {
        "modality": Text,
        "slide_id": Text,
        "tile": Whole,
        "x": Whole,
        "y": Whole,
        "size": Whole,
        "mpp": Real,
        "tissue_fraction": Real,
        "pen_fraction": Real,
        "fold_fraction": Real,
        "dropped": Text,
    },
    "tile_predictions": {
        "modality": Text,
        "fold": Text,
        "sample_id": Text,
        "slide_id": Text,
        "tile": Whole,
        "x": Whole,
        "y": Whole,
        "class": Text,
        "probability": Real,
        "attention": Real,
    },
}


def table_name(table: str, cancer_type: str, run_key: str) -> str:
    """Its file, relative to the store's root."""
    return f"tables/{table}/{cancer_type}.{run_key}.parquet"


def table_path(store: Store, table: str, cancer_type: str, run_key: str) -> Path:
    return store.root / table_name(table, cancer_type, run_key)


def conform(table: str, parts: list[pl.LazyFrame]) -> pl.LazyFrame:
    """The parts as one table with exactly the published columns."""
    schema = SCHEMAS[table]
    joined = pl.concat([pl.LazyFrame(schema=schema), *parts], how="diagonal_relaxed")
    return joined.select(pl.col(name).cast(kind) for name, kind in schema.items())


def write_tables(store: Store, cancer_type: str, run_key: str, tables: Mapping[str, pl.LazyFrame]) -> list[Path]:
    run = (pl.lit(cancer_type).alias("cancer_type"), pl.lit(run_key).alias("run_key"))
    return [
        store.ensure(table_path(store, name, cancer_type, run_key), table.select(*run, pl.all()).sink_parquet)
        for name, table in tables.items()
    ]

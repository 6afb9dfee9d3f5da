"""The section on what the models lean on: weights, their stability, and gene sets."""

import polars as pl

from fusion_platform.core.errors import some_of
from fusion_platform.evaluation.blocks import Block, Table
from fusion_platform.modalities.data import FINAL
from fusion_platform.modalities.table.leanings import TOP
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.sources.omics.gene_sets import FEWEST_GENES, MOST_GENES

SHOWN, LEVEL = 15, 0.05


def weights(results: Results) -> list[Block]:
    blocks: list[Block] = []
    for name, trainer in results.explanations.trainers.items():
        blocks += _importances(results, name)
        if trainer.modality.symbol_map:
            features = results.explanations.features[name]
            named = (features["symbol"] != features["feature"]).sum()
            blocks.append(f"With the map of symbols, {named} of the {len(features)} features of {name} have one.")
        if trainer.modality.gene_sets and not trainer.modality.scores_sets:
            blocks += _enrichment(results, name)
    if any(isinstance(block, Table) for block in blocks):
        blocks.insert(
            0,
            "A weight is how far the score (of a linear classifier, the log odds) moves when a feature rises by one "
            "standard deviation. Importance is not causation. "
            "The folds share most of their patients, so even weights of noise tend to keep their sign: "
            "read them only if the model is above chance.",
        )
    return blocks


def _importances(results: Results, name: str) -> list[Block]:
    final = results.tables["importances"].filter(modality=name, fold=FINAL).collect()
    if final.is_empty():
        return [f"The learner of {name} cannot say which features it leans on."]
    stability = results.tables["feature_weights"].filter(modality=name).drop("modality", "symbol", "weight").collect()
    rows = final.join(stability, on=["feature", "class"], how="left", maintain_order="left")
    display = rows.select(
        pl.col("rank").alias("Rank"),
        pl.col("symbol").alias("Feature"),
        *[pl.col("feature").alias("Id")] * (rows["feature"] != rows["symbol"]).any(),
        pl.col("importance").alias("Importance"),
        *[pl.col("class").alias("For")] * (len(results.run.outcome.columns) > 1),
        pl.col("weight").alias("Weight"),
        pl.col("fold_mean").alias("Mean over folds"),
        pl.col("fold_sd").alias("SD"),
        _percent("same_sign").alias("Folds with that sign"),
        _percent("in_top").alias(f"Folds with it in the top {TOP}"),
    )
    return [Table(f"importances_{name}", f"What the final model of {name} leans on.", rows, display, SHOWN)]


def _enrichment(results: Results, name: str) -> list[Block]:
    rows = results.tables["enrichment"].filter(modality=name).sort("p", "gene_set", "class").collect()
    if rows.is_empty():
        named = some_of(results.explanations.features[name]["symbol"][:3], 3)
        return [
            f"No gene set was tested in {name}. That takes a learner with signed weights, and sets with {FEWEST_GENES} "
            f"to {MOST_GENES} genes among the features, which are named like {named}."
        ]
    display = rows.select(
        pl.col("gene_set").alias("Gene set"),
        *[pl.col("class").alias("For")] * (len(results.run.outcome.columns) > 1),
        pl.col("features").alias("Features"),
        pl.col("weights_z").alias("z of weights"),
        pl.col("patients_z").alias("z of patients"),
        "p",
        "q",
        pl.col("leading_genes").alias("Leading genes"),
    )
    found, tested = rows.filter(pl.col("q") < LEVEL)["gene_set"].n_unique(), rows["gene_set"].n_unique()
    caption = (
        f"Gene sets in {name}: {found} of {tested} are enriched, at a false discovery rate (q) of {LEVEL:.0%}. A set's "
        "weights must stand out from the other genes', and its level must follow the label across patients."
    )
    return [Table(f"enrichment_{name}", caption, rows, display, SHOWN)]


def _percent(column: str) -> pl.Expr:
    return pl.format("{}%", (100 * pl.col(column)).round().cast(pl.Int64))

"""The sections on what went in, and on what the models rely on."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import islice

import polars as pl

from fusion_platform import __version__
from fusion_platform.core.keys import code_key
from fusion_platform.evaluation.blocks import Block, CodeBlock, Links, Table, with_interval
from fusion_platform.evaluation.signatures import stability
from fusion_platform.modalities.data import FINAL
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.report.features import weights
from fusion_platform.report.page import image_of
from fusion_platform.report.slide_pages import slide_pages

MOST_PICTURES = 9
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "polars", "torch", "onnxruntime", "dagster", "mlflow")


def cohort(results: Results) -> list[Block]:
    run, samples = results.run, results.run.cohort.table
    own = results.tables["exclusions"].collect().head(len(run.exclusions))  # external cohorts' come after
    flow = pl.DataFrame(
        {
            "Modality": name,
            "Files": len(run.manifest[name].files),
            "Measurements read": len(run.features(name).items),
            "Left out": own.filter(modality=name).height,
            "Samples": len(run.cohort.members[name]),
            "Features": run.features(name).dimensions,
            "Used": "yes" if name in run.trained else "set aside",
        }
        for name in run.modalities
    )
    external, unscored = samples["external"].sum(), (~samples["scored"]).sum()
    without_data = sum(one.never_had_data for one in run.exclusions if not one.modality)
    dropped = own["modality"].null_count() - without_data
    unanswered = len(samples.filter(run.cohort.pattern(run.trained) == ""))
    units = {name: modality.units(run.features(name)) for name, modality in run.modalities.items()}
    blocks: list[Block] = [
        f"The labels name {len(run.labels.rows) + len(run.labels.left_out)} samples or patients. "
        + f"{without_data} never had data, " * bool(without_data)
        + f"{dropped} {'was' if dropped == 1 else 'were'} left out, and {len(samples)} samples of "
        f"{samples['patient_id'].n_unique()} patients have a label and data."
        + f" {external} are an external cohort, on which nothing is trained." * bool(external)
        + f" {unscored} take part in training but are not scored." * bool(unscored)
        + f" {unanswered} have only modalities that are set aside, and get no prediction." * bool(unanswered),
        *(f"Warning: {warning}" for warning in run.cohort.warnings),
        *(f"{found.modality}, {found.item}: {found.reason}." for found in run.cohort.shortfalls()),
        *(f"Units of {name}: {taken}." for name, taken in units.items() if taken),
        Table("cohort_flow", "From files to samples.", flow),
        Table("cohort", f"Samples by {run.outcome.group_word}.", pl.DataFrame(run.cohort.counts())),
    ]
    return blocks


def exclusions(results: Results) -> list[Block]:
    """They come after the results, since a label table of many projects leaves thousands out."""
    run, rows = results.run, results.tables["exclusions"].collect()
    without_ids = pl.col("reason").str.replace_all(r"[\w.-]*\d[\w.-]*", "#")
    reasons = (
        rows.group_by(Modality="modality", kind=without_ids, maintain_order=True)
        .agg(pl.len().alias("How many"), pl.first("item").alias("Such as"), pl.first("reason").alias("Why"))
        .drop("kind")
        .sort("How many", descending=True, maintain_order=True)
    )
    alike = run.cohort.table.filter(pl.col("patient_id").is_in(list(run.cohort.same_person)))
    alike = alike.select("person", "patient_id", "sample_id", "label").sort("person", "sample_id")
    blocks: list[Block] = [
        Table("exclusion_reasons", "What was left out, by reason.", reasons, on_paper=10),
        Table("exclusions", "Everything that was left out, and why.", rows, most=2000, folded=True, on_paper=5),
        Table("same_person", "Samples that are kept in one fold because they are so alike.", alike, folded=True),
    ]
    for name, modality in run.modalities.items():
        notes = pl.DataFrame(modality.notes(run.features(name)), infer_schema_length=None)
        blocks.append(Table(f"quality_{name}", f"Quality figures of {name}.", notes, folded=True))
    return blocks


def features(results: Results) -> list[Block]:
    blocks: list[Block] = []
    for (name,), rows in results.tables["signatures"].collect().group_by("modality", maintain_order=True):
        folds = rows.filter(~pl.col("fold").is_in([FINAL, "consensus"]))
        places = folds.group_by("feature").agg(
            pl.len().alias("Folds that chose it"), pl.col("rank").mean().alias("Mean rank there")
        )
        final = rows.filter(fold=FINAL).select("feature", pl.col("rank").alias("Rank on all patients"))
        display = (
            rows.filter(fold="consensus")
            .join(places, on="feature", how="left")
            .join(final, on="feature", how="left")
            .sort("rank")
            .drop("modality", "fold")
            .rename({"rank": "Consensus rank", "feature": "Feature", "symbol": "Symbol"})
        )
        overlap = stability(folds)
        blocks += [
            (
                f"Two folds' signatures of {name} share {overlap:.0%} of their features on average. "
                if overlap is not None
                else ""
            )
            + _signature_cost(results, name)
            + "The consensus draws on every fold, so the held-out figures are the procedure's, not its own.",
            Table(
                f"signature_{name}",
                f"The signature of {name}, over {folds['fold'].n_unique()} splits.",
                rows,
                display,
                25,
            ),
        ]
    return blocks + weights(results)


def pictures(results: Results) -> list[Block]:
    run = results.run
    blocks: list[Block] = [
        image_of(picture)
        for name in run.trained
        for picture in islice(
            run.pictures[name].few(run.features(name), run.folds(name, run.own_splits)), MOST_PICTURES
        )
    ]
    if pages := slide_pages(results):
        blocks += ["Every slide's pictures are in files beside this one:", Links({p.file: p.title for p in pages})]
    return blocks


def provenance(results: Results) -> list[Block]:
    run = results.run
    facts = {
        "Written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Run key": results.key,
        "Software": f"fusion_platform {__version__} (source {code_key()}), Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
    } | {f"Features of {name}": run.features(name).key for name in run.modalities}
    held_out = next(iter(run.outcome.tables(results.predictions.head(1))), "predictions")
    return [
        Table(
            "provenance", "What made this report.", pl.DataFrame({"What": list(facts), "Which": list(facts.values())})
        ),
        Table("files", "The input files, with checksums.", results.tables["files"].collect(), most=20, folded=True),
        Table(held_out, "Every held-out prediction.", results.tables[held_out].collect(), most=20, folded=True),
        CodeBlock(run.study_file.text),
    ]


def _signature_cost(results: Results, name: str) -> str:
    paired = results.comparisons.filter(model=f"{name}:signature", against=name, metric=results.run.outcome.primary)
    if paired.is_empty():
        return ""
    difference, low, high = paired.select("difference", "low", "high").row(0)
    change = with_interval(difference, low, high, "+.3f")
    return f"With the signature alone, this modality's {results.evaluation.heading} moves by {change}. "

"""The model card. It travels with the model, so it holds counts and figures, and never an id or a path."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from fusion_platform import __version__
from fusion_platform.core.part import Part
from fusion_platform.evaluation.estimates import COUNTS, EXTERNAL, FUSED, POOLED
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.serving.bundle import Bundle

_TEMPLATE = Path(__file__).with_name("card.md.jinja")


def model_card(results: Results, bundle: Bundle, fingerprint: str) -> str:
    run, final = results.run, results.run.splits[-1]
    modalities = [
        {
            "name": name,
            "kind": bundle.intakes[name].kind,
            "samples": len(run.fold(name, final).train),
            "parts": list(dict.fromkeys(type(part).__name__ for part in parts_in(model)))[1:],
            "judged": name in bundle.familiarity,
        }
        for name, model in bundle.model.modalities.items()
    ]
    main = results.figures.filter(pl.col("model").is_in([FUSED, *bundle.intakes]))
    # A cohort that lacks features was scored by a refitted model, which is not this one.
    cohorts = main.filter(
        pl.col("fold").is_in([one.name for one in results.validations if not one.narrowed]), scheme=EXTERNAL
    )
    named = cohorts.with_columns(scheme=pl.format("external ({})", "fold"))
    pooled = pl.concat([main.filter(pl.col("scheme") != EXTERNAL, fold=POOLED), named])
    figures = {
        key: {row["metric"]: row for row in rows.to_dicts()}
        for key, rows in pooled.group_by("scheme", "model", maintain_order=True)
    }
    template = jinja2.Template(_TEMPLATE.read_text(encoding="utf-8"), trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        study=run.study,
        outcome=run.outcome,
        purpose=run.outcome.card(bundle.model.decision),
        metrics=[metric for metric in run.outcome.headline if metric not in COUNTS],
        samples=Counter(run.cohort.of_patients(final.train)["group"]),
        patients=len(final.train),
        modalities=modalities,
        rule=type(bundle.model.rule).__name__,
        figures=figures,
        blocked=bundle.blocked,
        checks=results.checks,
        keepers=row_keepers(bundle),
        fingerprint=fingerprint,
        platform=__version__,
    )


def row_keepers(bundle: Bundle) -> list[str]:
    """The parts whose fitted state holds training samples' values."""
    fusion = {name: value for name, value in vars(bundle.model).items() if name != "modalities"}
    return sorted(
        {
            f"{type(part).__name__} in {place}"
            for place, model in (*bundle.model.modalities.items(), ("the fusion", fusion))
            for part in parts_in(model)
            if getattr(part, "keeps_training_rows", False)
        }
    )


def parts_in(value: Any) -> Iterator[Part]:
    if isinstance(value, Part):
        yield value
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts_in(item)

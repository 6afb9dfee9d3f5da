"""What the results mean, in plain words."""

import polars as pl

from fusion_platform.evaluation.audit import Check
from fusion_platform.evaluation.blocks import p_in_words, with_interval
from fusion_platform.evaluation.estimates import FUSED
from fusion_platform.pipeline.results.cohort_checks import site_word
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.report import external


def verdict(results: Results) -> list[str]:
    checks = {check.name: check for check in results.checks}
    blocked = [check.finding for check in results.checks if check.blocks and check.is_fault]
    paragraphs = ["Do not rely on these results: a blocking check failed. " + " ".join(blocked)] if blocked else []
    if negative := [check.finding for check in results.checks if check.blocks and not check.is_fault]:
        paragraphs.append("A negative result, so this model is not promoted. " + " ".join(negative))
    if results.evaluation.fused().is_empty():
        paragraphs.append("No held-out sample is marked for scoring.")
    else:
        paragraphs.append(results.run.outcome.verdict(results.evaluation))
    if checks["fusion_gain"].value is not None:
        paragraphs.append(checks["fusion_gain"].finding)
    paragraphs += _beyond_clinical(results)
    elsewhere = [
        *filter(None, [_other_sites(results, checks["site_drop"])]),
        *map(external.verdict, results.external_results),
    ]
    paragraphs += elsewhere or ["It has not been tested on hospitals that it did not train on."]
    shortcuts = [check.finding for name, check in checks.items() if name.endswith("_alone") and not check.passed]
    if shortcuts:
        paragraphs.append("Part of the score may be an artefact. " + " ".join(shortcuts))
    return paragraphs


def _beyond_clinical(results: Results) -> list[str]:
    """What the other modalities add to each clinical one, which is what a clinic has already."""
    run, evaluation = results.run, results.evaluation
    clinical = [modality.name for modality in run.of_family("clinical")]
    paired = evaluation.comparisons.filter(
        pl.col("against").is_in(clinical), scheme="cv", model=FUSED, metric=run.outcome.primary
    )
    sentences = []
    for row in paired.drop_nulls("low").iter_rows(named=True):
        others = " and ".join(name for name in run.trained if name != row["against"])
        which = f" of {row['against']}" * (len(clinical) > 1)
        meaning = "a clear gain" if row["low"] > 0 else "a clear loss" if row["high"] < 0 else "no clear gain"
        sentences.append(
            f"Adding {others} to the clinical variables{which} moves the {evaluation.heading} by "
            f"{with_interval(row['difference'], row['low'], row['high'], '+.3f')} on the same {row['samples']} "
            f"samples, {p_in_words(row['p'])}: {meaning}."
        )
    return sentences


def _other_sites(results: Results, drop: Check) -> str | None:
    if drop.value is not None:
        return drop.finding + " Expect less at a new hospital." * (not drop.passed)
    return f"Whole {site_word(results.run)}s were held out." if results.run.study.evaluation.folds == "site" else None

"""What the results mean, in plain words."""

from typing import Any

from fusion_platform.evaluation.audit import Check
from fusion_platform.pipeline.results.cohort_checks import site_word
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.pipeline.training.compared_models import FUSED
from fusion_platform.report.page import with_interval


def verdict(results: Results) -> list[str]:
    checks = {check.name: check for check in results.checks}
    blocked = [check.finding for check in results.checks if check.blocks and check.is_fault]
    paragraphs = ["Do not rely on these results: a blocking check failed. " + " ".join(blocked)] if blocked else []
    if negative := [check.finding for check in results.checks if check.blocks and not check.is_fault]:
        paragraphs.append("A negative result, so this model is not promoted. " + " ".join(negative))
    paragraphs.append(_headline(results))
    if checks["fusion_gain"].value is not None:
        paragraphs.append(checks["fusion_gain"].finding)
    paragraphs.append(_generalisation(results, checks["site_drop"]))
    shortcuts = [check.finding for name, check in checks.items() if name.endswith("_alone") and not check.passed]
    if shortcuts:
        paragraphs.append("Part of the score may be an artefact. " + " ".join(shortcuts))
    return paragraphs


def _headline(results: Results) -> str:
    evaluation = results.evaluation
    rows, accuracy = evaluation.rows(FUSED), evaluation.pooled(FUSED, "accuracy")
    if rows.is_empty():
        return "No held-out sample is marked for scoring."
    commonest = rows["label"].value_counts()["count"].to_numpy().max() / len(rows)
    what = "held-out samples" if rows["sample_id"].is_unique().all() else "held-out predictions"
    text = (
        f"The model is right on {_interval(accuracy, '.1%')} of {len(rows)} {what}, against {commonest:.1%} for "
        "always naming the commonest class."
    )
    area = evaluation.pooled(FUSED, "auc")
    if area["value"] is not None:
        text += f" Its AUC is {_interval(area)}."
    if positive := results.run.study.evaluation.positive:
        found, cleared = (_interval(evaluation.pooled(FUSED, m), ".1%") for m in ("sensitivity", "specificity"))
        text += f" For {positive}, sensitivity is {found} and specificity {cleared}."
    return text


def _generalisation(results: Results, drop: Check) -> str:
    sentences = []
    if drop.value is not None:
        sentences.append(drop.finding + " Expect less at a new hospital." * (not drop.passed))
    elif results.run.study.evaluation.folds == "site":
        sentences.append(f"Whole {site_word(results.run)}s were held out.")
    if not (external := results.evaluation.rows(FUSED, "external")).is_empty():
        accuracy, area = (results.evaluation.pooled(FUSED, metric, "external") for metric in ("accuracy", "auc"))
        with_area = f", with AUC {_interval(area)}" * (area["value"] is not None)
        sentences.append(f"It is right on {_interval(accuracy, '.1%')} of {len(external)} external samples{with_area}.")
    return " ".join(sentences) or "It has not been tested on hospitals that it did not train on."


def _interval(figure: dict[str, Any], style: str = ".3f") -> str:
    return with_interval(figure["value"], figure["low"], figure["high"], style) or "unknown"

"""The checks that a score means what it seems to: what each one asks, and where it draws the line."""

from dataclasses import dataclass
from typing import Literal

LEVEL = 0.025
"""Of the tests against chance: one-sided, like the lower end of a 95% interval."""


@dataclass(frozen=True)
class Check:
    name: str
    blocking: bool
    passed: bool
    value: float | None
    """None where the check does not apply."""
    threshold: float
    finding: str
    """What was found, in a sentence."""

    @property
    def blocks(self) -> bool:
        """Whether it keeps the model from promotion."""
        return self.blocking and not self.passed

    @property
    def is_fault(self) -> bool:
        """Whether failing it means that the data is wrong, and not that the result is negative."""
        return self.blocking and self.name not in RESULT_QUESTIONS


@dataclass(frozen=True)
class Question:
    title: str
    measure: str
    passes: Literal["at most", "at least", "above"]
    threshold: float
    blocking: bool = False


COHORT_QUESTIONS = {
    "patient_overlap": Question("No patient on both sides of a split", "patients", "at most", 0, blocking=True),
    "duplicates": Question("No identical data with different labels", "groups of copies", "at most", 0, blocking=True),
    "class_size": Question("Every class large enough for the splits", "patients", "at least", 5, blocking=True),
    "label_as_feature": Question("No feature is the label", "agreement with the label", "at most", 0.95, blocking=True),
    "files_set_aside": Question("Few files set aside", "share of a modality's files", "at most", 0.1),
    "site_alone": Question("Site does not give the label away", "{metric}", "at most", 0.7),
    "preparation_alone": Question("Slide preparation does not give the label away", "{metric}", "at most", 0.7),
    "batch_alone": Question("Batch does not give the label away", "{metric}", "at most", 0.7),
    "missing_alone": Question("Missing modalities do not give the label away", "{metric}", "at most", 0.7),
    "depth_alone": Question("Sequencing depth does not give the label away", "{metric}", "at most", 0.7),
}
RESULT_QUESTIONS = {
    "above_chance": Question("The model is clearly above chance", "p", "at most", LEVEL, blocking=True),
    "site_chance": Question(
        "It is above chance with sites held out", "lower limit of the {metric}", "above", 0.5, True
    ),
    "beyond_shortcuts": Question("It is more than a site or batch effect", "p", "at most", LEVEL, blocking=True),
    "site_drop": Question("Results hold with sites held out", "drop in {metric}", "at most", 0.05),
    "fusion_gain": Question("Fusion beats its best part", "lower limit of the {metric} gain", "above", 0),
}
"""A blocking one that fails is a negative result. That keeps the model from promotion, but is no error."""
QUESTIONS = COHORT_QUESTIONS | RESULT_QUESTIONS


def judge(name: str, value: float | None, finding: str, threshold: float | None = None) -> Check:
    question = QUESTIONS[name]
    line = question.threshold if threshold is None else threshold
    passed = (
        value is None or {"at most": value <= line, "at least": value >= line, "above": value > line}[question.passes]
    )
    return Check(name, question.blocking, bool(passed), None if value is None else float(value), float(line), finding)

"""What the audit reads from a modality's stored data."""

import re
from dataclasses import dataclass, field

import numpy as np

from fusion_platform.evaluation.shortcuts import FEWEST_SAMPLES, following
from fusion_platform.pipeline.study_run import StudyRun

_SLIDE_KIND = re.compile(r"[-._]\d\d[-._](?:(DX)|TS|MS|BS)[A-Z0-9]", re.IGNORECASE)


@dataclass(frozen=True)
class Inspection:
    closest_to_label: dict[str, float] = field(default_factory=dict)
    """The named features that explain most of the label, each with its share."""
    following_sources: dict[tuple[str, str], float] = field(default_factory=dict)
    """The features that put patients in the order of a column that the label was made from, by both their names."""


def inspect(run: StudyRun, name: str) -> Inspection:
    modality, features, samples = run.modalities[name], run.features(name), run.cohort.samples(name)
    values, symbols = modality.named_values(features, samples)
    if not symbols or len(samples) < FEWEST_SAMPLES:
        return Inspection()
    closest, groups = modality.closest_to_label(features, samples, run.outcome), run.outcome.group_numbers(samples.y)
    made_from = {row.sample_id: dict(row.made_from) for row in run.cohort.rows}
    echoes: dict[tuple[str, str], float] = {}
    for source in sorted({source for numbers in made_from.values() for source in numbers}):
        numbers = np.array([made_from[sample_id].get(source, np.nan) for sample_id in samples.ids])
        echoes |= {(symbols[column], source): share for column, share in following(values, numbers, groups).items()}
    return Inspection(closest, echoes)


def slide_preparation(source_id: str) -> str | None:
    """What a TCGA slide barcode says of it."""
    match = _SLIDE_KIND.search(source_id)
    return ("fixed" if match[1] else "frozen") if match else None

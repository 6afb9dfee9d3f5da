"""What the audit reads from a modality's stored data."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fusion_platform.evaluation.shortcuts import FEWEST_SAMPLES, errors_removed, variance_explained
from fusion_platform.modalities.bag import BagModality
from fusion_platform.modalities.clinical import Clinical
from fusion_platform.modalities.data import Samples
from fusion_platform.modalities.table import TableModality
from fusion_platform.pipeline.run import StudyRun

FEWEST_FEATURES = 10
"""With fewer, two patients can have the same values by chance."""
_SLIDE_KIND = re.compile(r"[-._]\d\d[-._](?:(DX)|TS|MS|BS)[A-Z0-9]", re.IGNORECASE)


@dataclass(frozen=True)
class Inspection:
    profiles: dict[str, str] = field(default_factory=dict)
    """By sample, a hash of values that no other patient should share."""
    closest_to_label: dict[str, float] = field(default_factory=dict)
    """The named features that explain most of the label, each with its share."""


def inspect(run: StudyRun, name: str) -> Inspection:
    modality, features, samples = run.modalities[name], run.features(name), run.cohort.samples(name)
    enough = len(samples) >= FEWEST_SAMPLES
    if isinstance(modality, Clinical):
        recorded = modality.recorded(features, samples).with_columns(pl.col(pl.String).fill_null(""))
        shares = {column.name: errors_removed(column.to_numpy(), samples.y) for column in recorded if enough}
        return Inspection(closest_to_label=shares)
    if isinstance(modality, BagModality):
        return Inspection(_hashed((bag.mean() for bag in modality.load(features, samples)), samples))
    if not isinstance(modality, TableModality):
        return Inspection()
    values, symbols = modality.load(features, samples), modality.stored(features).features()["symbol"]
    explained = variance_explained(values, samples.y)
    closest = {symbols[column]: float(explained[column]) for column in np.argsort(explained)[-5:].tolist() if enough}
    return Inspection(_hashed(values, samples), closest)


def slide_preparation(source_id: str) -> str | None:
    """What a TCGA slide barcode says of it."""
    match = _SLIDE_KIND.search(source_id)
    return ("fixed" if match[1] else "frozen") if match else None


def _hashed(rows: Iterable[np.ndarray], samples: Samples) -> dict[str, str]:
    pairs = zip(samples.ids, rows, strict=True)
    return {name: hashlib.sha256(row.tobytes()).hexdigest() for name, row in pairs if len(row) >= FEWEST_FEATURES}

"""Corrects a batch of samples from another platform, as an external cohort is corrected."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusion_platform.core.errors import FusionError
from fusion_platform.modalities.model import ModalityModel, Unread, loaded
from fusion_platform.omics.cohort_shift import FEWEST_SAMPLES, Correction, TrainingSummary
from fusion_platform.outcomes.base import Outcome
from fusion_platform.serving.bundle import Bundle
from fusion_platform.serving.reading import Case, blamed_on


def summary_of(model: ModalityModel, values: Any, y: np.ndarray, outcome: Outcome) -> TrainingSummary | None:
    """Of the model's training `values`. None for a kind whose shift cannot be measured."""
    if (measured := model.measured(values)) is None:
        return None
    names, numbers = outcome.case_mix(y)
    return TrainingSummary(model.measured_units, names).fit(measured, numbers)


@dataclass(frozen=True)
class BatchCorrection:
    """Of one modality."""

    model: ModalityModel
    correction: Correction
    units: str | None
    """Those of the batch."""

    def prepare(self, inputs: Sequence[Any]) -> Any:
        """As the model's own `prepare`."""
        if not self.correction.moves:
            return self.model.prepare(inputs)
        values = self.model.as_given(inputs, self.units)
        return self.model.with_measured(values, self.correction.apply(_measured(self.model, values)))


def corrections_for(bundle: Bundle, cases: Sequence[Case]) -> dict[str, BatchCorrection]:
    """By modality, from all the cases that have it."""
    models = bundle.model.modalities
    given = {name: [case.inputs[name] for case in cases if name in case.inputs] for name in models}
    given = {name: inputs for name, inputs in given.items() if inputs and models[name].can_be_corrected}
    if not given:
        raise FusionError("None of these inputs can be corrected: only omics, numeric tables and slides can.")
    if not given.keys() <= bundle.summaries.keys():
        raise FusionError("This version is too old to correct a batch. Run its study again, and use the new version.")
    found = {}
    for name, inputs in given.items():
        model = models[name]
        with blamed_on(name):
            if len(inputs) < FEWEST_SAMPLES:
                raise FusionError(f"a correction takes a batch of {FEWEST_SAMPLES} samples or more, not {len(inputs)}")
            units = model.units_of(inputs)
            correction = bundle.summaries[name].correction(_all_measured(model, inputs, units), units)
        found[name] = BatchCorrection(model, correction, units)
    return found


def _all_measured(model: ModalityModel, inputs: list[Any], units: str | None) -> np.ndarray:
    """Slides are read one at a time. One that cannot be used is reported when it is scored."""
    rows = [_measured(model, model.as_given([raw], units)) for raw in inputs if not isinstance(raw, Unread)]
    for raw in (raw for raw in inputs if isinstance(raw, Unread)):
        with suppress(FusionError):
            rows.append(_measured(model, model.as_given([loaded(raw)], units)))
    if not rows:
        raise FusionError("none of the files can be used")
    return np.concatenate(rows)


def _measured(model: ModalityModel, values: Any) -> np.ndarray:
    return np.asarray(model.measured(values))

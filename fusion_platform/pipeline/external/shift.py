"""Measures one modality's shift in an external cohort, and finds its correction. It is given no label of the cohort."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusion_platform.core import persistence
from fusion_platform.core.column_blocks import some_columns
from fusion_platform.core.fitting_code import fitting_key
from fusion_platform.core.keys import key_of
from fusion_platform.modalities.data import Fold
from fusion_platform.modalities.training import Trainer
from fusion_platform.omics.cohort_shift import FEWEST_SAMPLES, Correction
from fusion_platform.omics.even_scale import EvenScale, known_mean
from fusion_platform.pipeline.external.pairing import Pairing
from fusion_platform.serving.correction import summary_of
from fusion_platform.serving.familiarity import FEWEST_PATIENTS, Familiarity
from fusion_platform.store.steps import Step, Stored

_MOST_POINTS = 400


@dataclass(frozen=True)
class MeasuredShift:
    correction: Correction
    far_before: np.ndarray | None
    far_after: np.ndarray | None
    """Masks of the pairing's `everyone` who are far from training. None where that cannot be judged."""
    points: dict[str, np.ndarray]
    """Samples x two principal components: `training`, and the cohort `before` and `after`."""


def shift_step(trainer: Trainer, final: Fold, pairing: Pairing, wanted: bool) -> Step:
    model = trainer.model(final)
    key = key_of(model.path.stem, pairing.key, wanted, fitting_key([shift_step]))
    write = partial(_write, trainer, final, pairing, wanted)
    needs: list[Stored] = [model, final.features, pairing.theirs.features]
    return Step(trainer.store, trainer.store.path("shifts", key, ".skops"), write, needs, "shift")


def load_shift(step: Step) -> MeasuredShift | None:
    """None for a kind whose shift cannot be measured, such as another model's scores."""
    fields = persistence.load(step.run())
    return MeasuredShift(**fields) if fields else None


def _write(trainer: Trainer, final: Fold, pairing: Pairing, wanted: bool, path: Path) -> None:
    model, ours = trainer.for_serving(final), trainer.modality.load(final.features, final.train)
    if not (summary := summary_of(model, ours, final.train.y, final.outcome)):
        return persistence.save({}, path)
    theirs, units = pairing.values(model, pairing.everyone), pairing.units(model)
    training, before = np.asarray(model.measured(ours)), np.asarray(model.measured(theirs))
    has_same_units, wanted = units == summary.units, wanted and model.can_be_corrected
    if model.takes_any_units and not has_same_units and (not wanted or len(before) < FEWEST_SAMPLES):
        correction = Correction("left", None)
    else:
        correction = summary.correction(before, units, wanted)
    after = correction.apply(before)
    usual = None
    if len(set(final.train.patients)) >= FEWEST_PATIENTS:
        usual = Familiarity().fit(np.asarray(model.represent(ours)), final.train.patients)

    def far(values: Any) -> np.ndarray | None:
        return usual.is_far(np.asarray(model.represent(values))) if usual else None

    far_before = far(theirs) if has_same_units or model.takes_any_units else None
    far_after = far(model.with_measured(theirs, after)) if correction.moves else far_before
    even = summary.scale_.forward
    as_it_came = (summary.scale_ if has_same_units else EvenScale(units).fit(before)).forward(before)
    points = _points(even(training), as_it_came, even(after) if correction.moves else as_it_came)
    persistence.save(vars(MeasuredShift(correction, far_before, far_after, points)), path)


def _points(training: np.ndarray, before: np.ndarray, after: np.ndarray) -> dict[str, np.ndarray]:
    """The axes are those of the training samples and the cohort as it came, so that a shift shows."""
    from sklearn.utils.extmath import randomized_svd

    parts = {"training": training, "before": before, "after": after}
    parts = {name: some_columns(part[:: -(-len(part) // _MOST_POINTS)]) for name, part in parts.items()}
    centre = known_mean(parts["training"])
    spread = np.sqrt(known_mean((parts["training"] - centre) ** 2))
    parts = {
        name: np.nan_to_num((part - centre) / np.where(spread > 0, spread, np.inf)) for name, part in parts.items()
    }
    both = np.vstack([parts["training"], parts["before"]])
    axes = randomized_svd(both - both.mean(axis=0), 2, random_state=0)[2]
    return {name: np.pad(part @ axes.T, [(0, 0), (0, 2 - len(axes))]) for name, part in parts.items()}

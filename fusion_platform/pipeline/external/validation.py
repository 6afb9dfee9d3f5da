"""Scores an external cohort with the final model, or with one refitted on the features that the cohort has."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.fitting_code import fitting_key
from fusion_platform.core.keys import key_of
from fusion_platform.evaluation.estimates import EXTERNAL
from fusion_platform.modalities.data import FeatureSet
from fusion_platform.pipeline.external.answers import Answering
from fusion_platform.pipeline.external.cohort import ExternalCohort
from fusion_platform.pipeline.external.shift import MeasuredShift, load_shift, shift_step
from fusion_platform.pipeline.external.tiles import tile_score_steps
from fusion_platform.pipeline.training.fusing import Fusing
from fusion_platform.pipeline.training.joint import joint_of
from fusion_platform.store.steps import Step, Stored


class Validation:
    def __init__(self, external: ExternalCohort, study: Fusing) -> None:
        self.external, self.name, self._study = external, external.name, study

    @cached_property
    def narrowed(self) -> dict[str, FeatureSet]:
        """By modality that has to be refitted, the study's features that the cohort has."""
        run, found = self._study.run, {}
        for name, pairing in self.external.pairings.items():
            final = run.fold(name, run.splits[-1])
            if not pairing.shared.all() and (features := pairing.narrowed_for(run.trainers[name].load_model(final))):
                found[name] = features
        return found

    @cached_property
    def fusing(self) -> Fusing:
        """The study's own, or that of the whole procedure repeated on the `narrowed` features, in the same folds."""
        if not self.narrowed:
            return self._study
        fusing = Fusing(self._study.run.on_features(self.narrowed))
        with self.external.blamed(f"refitting {' and '.join(self.narrowed)} on the features that it has"):
            fusing.score(fusing.run.splits)
        return fusing

    @cached_property
    def shifts(self) -> dict[str, MeasuredShift]:
        found = {}
        for name, step in self._shift_steps.items():
            with self.external.blamed(name):
                found[name] = load_shift(step)
        return {name: shift for name, shift in found.items() if shift}

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """As the folds' predictions. `strange` marks those whose input, and not whose label, is what to doubt."""
        shifted = any(shift.correction.method != "no shift" for shift in self.shifts.values())
        strange = pl.col("sample_id").is_in(self._far_samples()) | shifted
        # The labels join only here, when every score and call has been stored.
        rows = self.external.cohort.table.join(
            pl.read_parquet(self._answers.run(), glob=False), on="sample_id", maintain_order="right"
        )
        # Two cohorts may number their patients alike.
        person = self.name + "/" + pl.col("person")
        return rows.with_columns(
            person.alias("person"), scheme=pl.lit(EXTERNAL), fold=pl.lit(self.name), strange=strange
        )

    @property
    def key(self) -> str:
        """Of its scores and calls. No label of the cohort is in it."""
        return self._answers.path.stem

    @property
    def outputs(self) -> list[Path]:
        """Every stored file that it rests on."""
        refitted = [self.fusing.predictions(split) for split in self.fusing.run.splits if self.narrowed]
        steps = [self._answers, *refitted, *self.tile_scores.values()]
        for step in steps:
            step.run()
        return [path for path in _files_behind(steps, set()) if path.exists()]

    @cached_property
    def _shift_steps(self) -> dict[str, Step]:
        run, wanted = self.fusing.run, self.external.wants_correction
        return {
            name: shift_step(run.trainers[name], run.fold(name, run.splits[-1]), pairing, wanted)
            for name, pairing in self.external.pairings.items()
        }

    @cached_property
    def _answers(self) -> Step:
        """A row per model and sample, with its scores and calls."""
        run, cohort, final = self.fusing.run, self.external.cohort, self.fusing.run.splits[-1]
        joints = [
            joint_of(run, one.rule, list(one.variants), final) for one in self.fusing.candidates.values() if one.is_main
        ]
        needs = [self.fusing.fitted(final), *self._shift_steps.values(), *(joint.model() for joint in joints if joint)]
        key = key_of([step.path.stem for step in needs], cohort.members, fitting_key([Validation]))
        return Step(
            run.store, run.store.path("predictions", key, ".parquet"), self._write_answers, needs, self.external.place
        )

    @cached_property
    def answering(self) -> Answering:
        cohort, corrections = self.external.cohort, {name: shift.correction for name, shift in self.shifts.items()}
        ids = cohort.table["sample_id"].to_list()
        return Answering(self.fusing, ids, cohort.members, self.external.pairings, corrections)

    def _write_answers(self, path: Path) -> None:
        self.answering.table().write_parquet(path)

    @cached_property
    def tile_scores(self) -> dict[str, Step]:
        return tile_score_steps(self.answering, self._answers)

    def _far_samples(self) -> list[str]:
        found = []
        for name, shift in self.shifts.items():
            items = np.array(self.external.pairings[name].everyone.ids)
            far = set() if shift.far_after is None else set(items[shift.far_after].tolist())
            found += [sample for sample, own in self.external.cohort.members[name].items() if far.intersection(own)]
        return found


def _files_behind(needs: Iterable[Stored], seen: set[Path]) -> Iterator[Path]:
    for need in needs:
        if not seen.issuperset(need.outputs):
            seen.update(need.outputs)
            yield from need.outputs
            yield from _files_behind(need.needs if isinstance(need, Step) else (), seen)

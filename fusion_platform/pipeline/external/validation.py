"""Scores an external cohort with the final model, or with one refitted on the features that the cohort has."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core import persistence
from fusion_platform.core.fitting_code import fitting_key
from fusion_platform.core.keys import key_of
from fusion_platform.evaluation.estimates import EXTERNAL, FUSED
from fusion_platform.fusion.rule import is_scored
from fusion_platform.modalities.data import FeatureSet
from fusion_platform.pipeline.external.cohort import ExternalCohort
from fusion_platform.pipeline.external.shift import MeasuredShift, load_shift, shift_step
from fusion_platform.pipeline.training.fusing import Fusing
from fusion_platform.pipeline.training.joint import joint_of
from fusion_platform.serving.fused_model import FusedModel, Given
from fusion_platform.store.steps import Step, Stored

UNCORRECTED = f"{FUSED}:uncorrected"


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
        for step in (self._answers, *refitted):
            step.run()
        return [path for path in _files_behind([self._answers, *refitted], set()) if path.exists()]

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

    def _write_answers(self, path: Path) -> None:
        run, final, samples = (
            self.fusing.run,
            self.fusing.run.splits[-1],
            self.external.cohort.table.select("sample_id"),
        )
        models = {name: trainer.for_serving(run.fold(name, final)) for name, trainer in run.trained.items()}
        as_given = {name: self._given(name, models[name]) for name in self.external.pairings}
        as_given = {name: found for name, found in as_given.items() if found[0]}
        moved = {
            name: shift.correction for name, shift in self.shifts.items() if shift.correction.moves and name in as_given
        }
        given = as_given | {
            name: (
                as_given[name][0],
                models[name].with_measured(
                    as_given[name][1], correction.apply(np.asarray(models[name].measured(as_given[name][1])))
                ),
            )
            for name, correction in moved.items()
        }
        fitted = persistence.load(self.fusing.fitted(final).run())

        def scores_of(inputs: Given) -> dict[str, np.ndarray]:
            scores = {name: np.full((len(samples), len(run.outcome.columns)), np.nan) for name in models}
            for name, (rows, values) in inputs.items():
                scores[name][rows] = models[name].score(values, len(run.outcome.columns))
            return scores

        def answers(model: str, inputs: Given, by_modality: dict[str, np.ndarray]) -> pl.DataFrame:
            names, (rule, decision) = list(self.fusing.candidates[model].variants), fitted[model]
            scores = np.stack([by_modality[name] for name in names])
            joint = joint_of(run, rule, names, final)
            learner = joint and persistence.load(joint.model().run())
            whole = FusedModel(
                run.outcome.columns, {n: models[n] for n in names}, rule, decision, learner, run.outcome.name
            )
            fused = whole.fuse(inputs, scores).fused if rule else scores[0]
            return self.fusing.rows(model, samples, fused, run.outcome.decision_for(decision, is_scored(scores)))

        scores = scores_of(given)
        tables = [answers(model, given, scores) for model, one in self.fusing.candidates.items() if one.is_main]
        if moved and all(correction.size is not None for correction in moved.values()):
            before = scores | {
                name: found
                for name, found in scores_of({name: as_given[name] for name in moved}).items()
                if name in moved
            }
            tables.append(answers(FUSED, as_given, before).with_columns(model=pl.lit(UNCORRECTED)))
        pl.concat(tables).write_parquet(path)

    def _given(self, name: str, model: Any) -> tuple[list[int], Any]:
        cohort = self.external.cohort
        rows = cohort.table["sample_id"].is_in(list(cohort.members[name])).arg_true().to_list()
        return rows, self.external.pairings[name].values(model, cohort.samples(name)) if rows else None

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

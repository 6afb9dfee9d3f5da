"""Fits each candidate's rule and decision within a split, and applies them to its held-out samples."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.core.fitting_code import fitting_key
from fusion_platform.core.keys import key_of
from fusion_platform.core.part import build, clone
from fusion_platform.evaluation.estimates import FUSED
from fusion_platform.fusion.rule import Rule, is_scored
from fusion_platform.modalities.data import Fold
from fusion_platform.modalities.training import Side, Trainer
from fusion_platform.outcomes.base import Calls
from fusion_platform.pipeline.cohort.splitting import Split
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.pipeline.training.compared_models import Candidate, build_rules, list_candidates
from fusion_platform.pipeline.training.joint import Joint, joint_of
from fusion_platform.pipeline.training.scoring import StoredScores, confidence, out_of_fold, scores_of, to_score
from fusion_platform.serving.fused_model import FusedModel
from fusion_platform.store.steps import Step, complete


class Fusing:
    def __init__(self, run: StudyRun) -> None:
        self.run = run
        self._rules = build_rules(run)
        self._mean: Rule = build(run.outcome_type.rules, "mean", {}, "fusion.rule", run.study.seed)
        self._fitted: dict[Split, Step] = {}

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        rules = self._rules
        if self.run.tied_to_folds or len(self.run.trained) == 1:
            # Nothing to weigh, or no scores to weigh by that are free of the held-out patients.
            rules = {model: self._mean if rule.may_be_the_mean else rule for model, rule in rules.items()}
        candidates = list_candidates({name: trainer.variants() for name, trainer in self.run.trained.items()}, rules)
        return {model: c for model, c in candidates.items() if c.is_main or not c.rule or c.rule.needs != "features"}

    def new_inner_splits(self, splits: list[Split]) -> list[Split]:
        """The inner splits that these need, less those that are the study's own."""
        return [inner for split in splits for inner in self._inner_splits(split) if inner.scheme == "inner"]

    def refitted(self) -> list[Trainer]:
        """Those that are fitted on inner splits too. A joint learner needs even a costly one's features there."""
        trainers = (trainer for name, trainer in self.run.trained.items() if name not in self.run.tied_to_folds)
        return [trainer for trainer in trainers if not trainer.costly or self._needs("features")]

    def joint_models(self, splits: list[Split]) -> list[Step]:
        """The joint learners that score a held-out sample, and the one that is served."""
        steps = [joint.model() for joint in self._joints(splits) if joint.test]
        served = self.run.splits[-1] in splits and self._joint(self.candidates[FUSED], self.run.splits[-1])
        return [*steps, served.model()] if served else steps

    def score_steps(self, splits: list[Split]) -> list[Step]:
        """The steps that `score` runs."""
        steps = [step for trainer, folds, sides in self._to_score(splits) for step in trainer.score_steps(folds, sides)]
        return steps + [joint.scores() for joint in self._joints(splits)]

    def score(self, splits: list[Split]) -> list[Path]:
        """Store the scores of these splits and of their new inner splits, in parallel, and return the files."""
        outputs = [path for trainer, folds, sides in self._to_score(splits) for path in trainer.score_all(folds, sides)]
        return outputs + complete([joint.scores() for joint in self._joints(splits)], "Joint scores")

    def fitted(self, split: Split) -> Step:
        """By model, its rule (None for a single modality) and its decision."""
        if split not in self._fitted:
            run, candidates = self.run, self._candidates_in(split)
            samples = self._samples(split.train)
            in_sample = {single: scores_of(run, *single, [split], "train") for single in _singles(candidates)}
            unseen = {
                n: out_of_fold(run, n, split) if self._needs_inner_folds else StoredScores([]) for n in run.trained
            }
            joint = self._joint_steps(candidates, self._inner_splits(split))
            needs = [*joint, *(step for scores in unseen.values() for step in scores.steps)]
            needs += [step for single in in_sample for step in scores_of(run, *single, [split], "test").steps]
            weighed = _singles({m: c for m, c in candidates.items() if c.rule and c.rule.needs == "in-sample scores"})
            needs += [step for single in weighed for step in in_sample[single].steps]
            key = key_of(
                self._code,
                [step.path.stem for step in joint],
                [scores.key for scores in (*in_sample.values(), *unseen.values())],
                [(model, type(c.rule).__name__, c.rule and c.rule.get_params()) for model, c in candidates.items()],
                run.outcome.decision().get_params(),
                samples.select("sample_id", "person", "y").rows(),
            )

            def write(path: Path) -> None:
                # A variant, such as a signature, borrows its modality's out-of-fold scores rather than refit.
                stored = {
                    single: unseen[single[0]].of(samples, len(run.outcome.columns), confidence(run, *single, split))
                    for single in in_sample
                }
                fitted = {model: self._fit(c, split, samples, in_sample, stored) for model, c in candidates.items()}
                persistence.save(fitted, path)

            self._fitted[split] = self._step("rules", key, ".skops", split, write, needs)
        return self._fitted[split]

    def weights(self, split: Split) -> pl.DataFrame:
        return pl.DataFrame(
            {"scheme": split.scheme, "model": model, "fold": split.name, "modality": name, "weight": weight}
            for model, (rule, _) in persistence.load(self.fitted(split).run()).items()
            if rule is not None
            for name, weight in zip(self.candidates[model].variants, rule.weights_, strict=True)
        )

    def predictions(self, split: Split) -> Step:
        """A row per model and held-out sample. `scores` follows the order of the outcome's columns."""
        candidates, samples = self._candidates_in(split), self._samples(split.test)
        held_out = {single: scores_of(self.run, *single, [split], "test") for single in _singles(candidates)}
        needs = [self.fitted(split), *(step for scores in held_out.values() for step in scores.steps)]
        needs += self._joint_steps(candidates, [split])
        key = key_of([step.path.stem for step in needs], split.scheme, split.name, samples.rows())

        def write(path: Path) -> None:
            stored = {single: scores.of(samples, len(self.run.outcome.columns)) for single, scores in held_out.items()}
            tables = []
            for model, (rule, decision) in persistence.load(self.fitted(split).run()).items():
                scores = np.stack([stored[single] for single in candidates[model].variants.items()])
                fused = self._fuse(rule, scores, self._joint_of(candidates[model], samples, [split]))
                own = self.run.outcome.decision_for(decision, is_scored(scores))
                tables.append(self.rows(model, samples, fused, own))
            pl.concat(tables).with_columns(scheme=pl.lit(split.scheme), fold=pl.lit(split.name)).write_parquet(path)

        return self._step("predictions", key, ".parquet", split, write, needs)

    def held_out(self) -> pl.DataFrame:
        """The `predictions` of every split."""
        steps = [self.predictions(split) for split in self.run.splits]
        if not all(self.run.store.has(step.path) for step in steps):
            self.score(self.run.splits)
        return pl.read_parquet([step.run() for step in steps], glob=False)

    def model(self, split: Split) -> FusedModel:
        run = self.run
        models = {name: trainer.for_serving(run.fold(name, split)) for name, trainer in run.trained.items()}
        rule, decision = persistence.load(self.fitted(split).run())[FUSED]
        joint = joint_of(run, rule, list(models), split)
        learner = joint and persistence.load(joint.model().run())
        return FusedModel(run.outcome.columns, models, rule, decision, learner, run.outcome.name)

    def _fit(
        self,
        candidate: Candidate,
        split: Split,
        samples: pl.DataFrame,
        in_sample: dict[tuple[str, str], StoredScores],
        unseen: dict[tuple[str, str], np.ndarray],
    ) -> tuple[Rule | None, Calls]:
        """The candidate's rule and decision, from the scores of the split's training samples."""
        scores = np.stack([unseen[single] for single in candidate.variants.items()])
        members = (self.run.cohort.members[n] if self.run.folds(n, [split]) else {} for n in candidate.variants)
        has = np.stack([samples["sample_id"].is_in(list(found)).to_numpy() for found in members])
        # A held-out sample is scored in every modality that it has, so only such training samples can stand for it.
        usable = has.any(axis=0) & (is_scored(scores) == has).all(axis=0)
        rule, y = None, samples["y"].to_numpy()
        joint = self._joint_of(candidate, samples, self._inner_splits(split))
        if candidate.rule:
            rule = candidate.rule
            # Holding a site out can take a whole modality or nearly a class with it, and leave nothing to weigh by.
            is_stranded = not has.any() or (split.scheme == "site" and rule.needs == "out-of-fold scores")
            if not usable.any() and (rule.may_be_the_mean or is_stranded):
                rule, joint = self._mean, None
            own = [in_sample[single] for single in candidate.variants.items()]
            rule = _fit_rule(clone(rule), samples, has, usable, scores, own, joint)
        fused, groups = np.nan_to_num(self._fuse(rule, scores, joint)), self.run.outcome.group_numbers(y)
        weights = _stand_in_weights(groups, has[(is_scored(scores) != has).any(axis=1)], usable)
        decision = self.run.outcome.decision().fit(fused[usable], y[usable], weights)
        scores_from = partial(self._fuse_some, rule, scores, joint) if candidate is self.candidates[FUSED] else None
        self.run.outcome.fit_by_modalities(decision, y, has, scores_from)
        return rule, decision

    @classmethod
    def _fuse_some(
        cls, rule: Rule | None, scores: np.ndarray, joint: np.ndarray | None, some: np.ndarray
    ) -> np.ndarray:
        """As if the samples had only the modalities in the mask. The joint learner's scores stand for those that do."""
        scored = is_scored(scores)
        if joint is not None:
            joint = np.where((some == scored.T).all(axis=1)[:, None], joint, np.nan)
        fused = cls._fuse(rule, np.where(some[:, None, None], scores, np.nan), joint)
        return np.where(scored[some].all(axis=0)[:, None], fused, np.nan)

    @staticmethod
    def _fuse(rule: Rule | None, scores: np.ndarray, joint: np.ndarray | None) -> np.ndarray:
        if rule is None or not scores.shape[1]:
            return scores[0]
        return rule.combine(scores, joint if rule.needs == "features" else None)

    def rows(self, model: str, samples: pl.DataFrame, scores: np.ndarray, decision: Calls) -> pl.DataFrame:
        """The samples that have scores, with those and the calls."""
        outcome, filled = self.run.outcome, np.nan_to_num(scores)
        rows = samples.with_columns(
            *outcome.calls(decision, filled, with_sets=model == FUSED and bool(outcome.coverage)),
            model=pl.lit(model),
            scores=pl.Series(filled, dtype=pl.Array(pl.Float64, len(outcome.columns))),
        )
        return rows.filter(is_scored(scores))

    @cached_property
    def _code(self) -> str:
        rules = [self._mean, *self._rules.values()]
        return fitting_key([Fusing, self.run.outcome_type, *map(type, rules)], [rule.get_params() for rule in rules])

    def _to_score(self, splits: list[Split]) -> list[tuple[Trainer, list[Fold], list[Side]]]:
        return [
            (trainer, folds, sides)
            for name, trainer in self.run.trained.items()
            for folds, sides in to_score(
                self.run, name, splits, self._needs("in-sample scores"), self._needs_inner_folds
            )
        ]

    @cached_property
    def _needs_inner_folds(self) -> bool:
        if self.run.outcome.needs_out_of_fold or self._needs("out-of-fold scores"):
            return True
        # Where samples differ in their modalities, the rule needs each modality's typical answer.
        patterns = self.run.cohort.internal.select(self.run.cohort.pattern(self.run.trained))
        return len(self.run.trained) > 1 and patterns.n_unique() > 1 and self._rules[FUSED].needs != "in-sample scores"

    def _inner_splits(self, split: Split) -> list[Split]:
        return self.run.inner_splits(split) if self._needs_inner_folds else []

    def _needs(self, what: str) -> bool:
        return any(c.rule.needs == what for c in self.candidates.values() if c.rule)

    def _candidates_in(self, split: Split) -> dict[str, Candidate]:
        return {model: c for model, c in self.candidates.items() if c.is_main or split.scheme == "cv"}

    def _joint(self, candidate: Candidate, split: Split) -> Joint | None:
        return joint_of(self.run, candidate.rule, list(candidate.variants), split)

    def _joints(self, splits: list[Split]) -> list[Joint]:
        every = splits + self.new_inner_splits(splits)
        return [joint for c in self.candidates.values() for split in every if (joint := self._joint(c, split))]

    def _joint_steps(self, candidates: dict[str, Candidate], splits: list[Split]) -> list[Step]:
        return [joint.scores() for c in candidates.values() for split in splits if (joint := self._joint(c, split))]

    def _joint_of(self, candidate: Candidate, samples: pl.DataFrame, splits: list[Split]) -> np.ndarray | None:
        """The joint learners' scores of the samples that these splits hold out, for a rule that has such a learner."""
        if not candidate.rule or candidate.rule.needs != "features":
            return None
        return StoredScores(self._joint_steps({FUSED: candidate}, splits)).of(samples, len(self.run.outcome.columns))

    def _samples(self, patients: frozenset[str]) -> pl.DataFrame:
        return self.run.cohort.of_patients(patients)

    def _step(
        self, kind: str, key: str, suffix: str, split: Split, write: Callable[[Path], None], needs: list[Step]
    ) -> Step:
        return Step(self.run.store, self.run.store.path(kind, key, suffix), write, needs, f"fusion, fold {split.name}")


def _singles(candidates: dict[str, Candidate]) -> list[tuple[str, str]]:
    """Each modality and variant that any of them uses."""
    return sorted({single for candidate in candidates.values() for single in candidate.variants.items()})


def _stand_in_weights(groups: np.ndarray, has: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """For each usable sample, how many training samples of its group, and with its modalities, it stands for.

    `has` is modalities x samples, for the modalities that score only some: a costly learner scores its validation
    patients alone, so that without weights the samples that lack it would be most of the usable ones.
    """
    kinds = np.unique(np.vstack([groups, has]), axis=1, return_inverse=True)[1]
    return np.bincount(kinds)[kinds[usable]] / np.bincount(kinds[usable])[kinds[usable]]


def _fit_rule(
    rule: Rule,
    samples: pl.DataFrame,
    has: np.ndarray,
    usable: np.ndarray,
    unseen: np.ndarray,
    in_sample: list[StoredScores],
    joint: np.ndarray | None,
) -> Rule:
    """`has` is modalities x training samples. `usable` marks those whose out-of-fold scores, `unseen`, are whole."""
    y, patients = samples["y"].to_numpy(), samples["person"].to_numpy()
    if rule.needs == "in-sample scores":
        own = np.stack([scores.of(samples, unseen.shape[2]) for scores in in_sample])
        if (is_scored(own).any(axis=1) != has.any(axis=1)).any():
            raise FusionError("the rule needs each modality's scores on training samples (`part` = train)")
        return rule.level(unseen if usable.any() else own, has, y).fit(own, y, patients)
    rule.level(unseen, has, y, joint)
    if rule.needs != "out-of-fold scores":
        return rule.fit(np.full_like(unseen, np.nan), y, patients)
    if not usable.any():
        raise FusionError("no training sample has out-of-fold scores to fit the rule on")
    return rule.fit(unseen[:, usable], y[usable], patients[usable])

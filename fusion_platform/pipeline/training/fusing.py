"""Fits each candidate's rule and decision within a split, and applies them to its held-out samples."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.base import clone

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.core.keys import key_of
from fusion_platform.fusion.decision import Decision
from fusion_platform.fusion.early import EarlyRule
from fusion_platform.fusion.learned import AutoRule
from fusion_platform.fusion.rule import MeanRule, Rule, is_scored
from fusion_platform.pipeline.cohort.splitting import Split
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.pipeline.training.compared_models import FUSED, Candidate, build_rules, list_candidates
from fusion_platform.pipeline.training.joint import Joint
from fusion_platform.pipeline.training.scoring import StoredScores, confidence, out_of_fold, score_all, scores_of
from fusion_platform.serving.fused_model import FusedModel
from fusion_platform.store.steps import Step, complete


class Fusing:
    def __init__(self, run: StudyRun) -> None:
        self.run = run
        self._rules = build_rules(run.study)
        self._fitted: dict[Split, Step] = {}

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        rules = self._rules
        if self.run.tied_to_folds or len(self.run.trained) == 1:
            # Nothing to weigh, or no scores to weigh by that are free of the held-out patients.
            rules = {model: MeanRule() if type(rule) is AutoRule else rule for model, rule in rules.items()}
        candidates = list_candidates({name: modality.variants() for name, modality in self.run.trained.items()}, rules)
        return {model: c for model, c in candidates.items() if c.is_main or not isinstance(c.rule, EarlyRule)}

    def score_modality(self, name: str, splits: list[Split]) -> list[Path]:
        return score_all(self.run, name, splits, self._learns_from("in-sample"), self._needs_inner_folds)

    def score(self, splits: list[Split]) -> list[Path]:
        outputs = [path for name in self.run.trained for path in self.score_modality(name, splits)]
        inner = [other for split in splits for other in self._inner_splits(split)]
        joints = [step for c in self.candidates.values() for step in self._joint_scores(c, splits + inner).steps]
        return outputs + complete(joints, "Early fusion")

    def fitted(self, split: Split) -> Step:
        """By model, its rule (None for a single modality) and its decision."""
        if split not in self._fitted:
            run, candidates = self.run, self._candidates_in(split)
            samples = self._samples(split.train)
            in_sample = {single: scores_of(run, *single, [split], "train") for single in _singles(candidates)}
            unseen = {
                n: out_of_fold(run, n, split) if self._needs_inner_folds else StoredScores([]) for n in run.trained
            }
            key = key_of(
                [scores.key for scores in (*in_sample.values(), *unseen.values())],
                [(model, type(c.rule).__name__, c.rule and c.rule.get_params()) for model, c in candidates.items()],
                self._decision.get_params(),
                samples.select("sample_id", "person", "y").rows(),
            )

            def write(path: Path) -> None:
                # A variant, such as a signature, borrows its modality's out-of-fold scores rather than refit.
                stored = {
                    single: unseen[single[0]].of(samples, len(run.cohort.classes), confidence(run, *single, split))
                    for single in in_sample
                }
                fitted = {model: self._fit(c, split, samples, in_sample, stored) for model, c in candidates.items()}
                persistence.save(fitted, path)

            self._fitted[split] = self._step("rules", key, ".skops", split, write)
        return self._fitted[split]

    def weights(self, split: Split) -> pl.DataFrame:
        return pl.DataFrame(
            {"scheme": split.scheme, "model": model, "fold": split.name, "modality": name, "weight": weight}
            for model, (rule, _) in persistence.load(self.fitted(split).run()).items()
            if rule is not None
            for name, weight in zip(self.candidates[model].variants, rule.weights_, strict=True)
        )

    def predictions(self, split: Split) -> Step:
        """A row per model and held-out sample. `probabilities` and `in_set` follow the order of the classes."""
        candidates, samples = self._candidates_in(split), self._samples(split.test)
        held_out = {single: scores_of(self.run, *single, [split], "test") for single in _singles(candidates)}
        upstream = [self.fitted(split).path.stem, *(scores.key for scores in held_out.values())]
        key = key_of(upstream, split.scheme, split.name, samples.rows())

        def write(path: Path) -> None:
            stored = {single: scores.of(samples, len(self.run.cohort.classes)) for single, scores in held_out.items()}
            tables = []
            for model, (rule, decision) in persistence.load(self.fitted(split).run()).items():
                scores = np.stack([stored[single] for single in candidates[model].variants.items()])
                probabilities = self._fuse(candidates[model], rule, scores, samples, [split])
                tables.append(self._rows(model, samples, probabilities, decision))
            pl.concat(tables).with_columns(scheme=pl.lit(split.scheme), fold=pl.lit(split.name)).write_parquet(path)

        return self._step("predictions", key, ".parquet", split, write)

    def model(self, split: Split) -> FusedModel:
        run = self.run
        models = {name: modality.for_serving(run.fold(name, split)) for name, modality in run.trained.items()}
        rule, decision = persistence.load(self.fitted(split).run())[FUSED]
        joint = self._joint(self.candidates[FUSED], split)
        return FusedModel(run.cohort.classes, models, rule, decision, joint and persistence.load(joint.model().run()))

    def _fit(
        self,
        candidate: Candidate,
        split: Split,
        samples: pl.DataFrame,
        in_sample: dict[tuple[str, str], StoredScores],
        unseen: dict[tuple[str, str], np.ndarray],
    ) -> tuple[Rule | None, Decision]:
        """The candidate's rule and decision, from the scores of the split's training samples."""
        scores = np.stack([unseen[single] for single in candidate.variants.items()])
        members = (self.run.cohort.members[n] if self.run.folds(n, [split]) else {} for n in candidate.variants)
        has = np.stack([samples["sample_id"].is_in(list(found)).to_numpy() for found in members])
        # A held-out sample is scored in every modality that it has, so only such training samples can stand for it.
        usable = has.any(axis=0) & (is_scored(scores) == has).all(axis=0)
        rule, y = None, samples["y"].to_numpy()
        if candidate.rule:
            own = [in_sample[single] for single in candidate.variants.items()]
            rule = _fit_rule(clone(candidate.rule), samples, has, usable, scores, own, split.scheme == "site")
        if isinstance(rule, EarlyRule):
            joint = self._joint_scores(candidate, self._inner_splits(split)).of(samples, scores.shape[2])
            rule.level_joint(joint[has.all(axis=0)], y[has.all(axis=0)])
        probabilities = np.nan_to_num(self._fuse(candidate, rule, scores, samples, self._inner_splits(split)))
        weights = _stand_in_weights(y, has[(is_scored(scores) != has).any(axis=1)], usable)
        return rule, clone(self._decision).fit(probabilities[usable], y[usable], weights)

    def _fuse(
        self, candidate: Candidate, rule: Rule | None, scores: np.ndarray, samples: pl.DataFrame, splits: list[Split]
    ) -> np.ndarray:
        if rule is None or samples.is_empty():
            return scores[0]
        if not isinstance(rule, EarlyRule):
            return rule.predict_proba(scores)
        joint = self._joint_scores(candidate, splits).of(samples, scores.shape[2])
        return np.where(np.isnan(joint), rule.predict_proba(scores), rule.levelled_joint(joint))

    def _rows(self, model: str, samples: pl.DataFrame, probabilities: np.ndarray, decision: Decision) -> pl.DataFrame:
        classes, filled = self.run.cohort.classes, np.nan_to_num(probabilities)
        called, set_type = decision.predict(filled), pl.Array(pl.Boolean, len(classes))
        has_sets = model == FUSED and decision.coverage
        return samples.with_columns(
            model=pl.lit(model),
            probabilities=pl.Series(filled, dtype=pl.Array(pl.Float64, len(classes))),
            called=called,
            predicted=pl.Series(classes).gather(called),
            in_set=pl.Series(decision.sets(filled), dtype=set_type) if has_sets else pl.lit(None, set_type),
        ).filter(is_scored(probabilities))

    @cached_property
    def _decision(self) -> Decision:
        spec = self.run.study.evaluation
        positive = self.run.cohort.classes.index(spec.positive) if spec.positive else None
        return Decision(spec.coverage or None, positive, spec.threshold)

    @cached_property
    def _needs_inner_folds(self) -> bool:
        spec = self.run.study.evaluation
        if spec.coverage or spec.threshold or self._learns_from("out-of-fold"):
            return True
        # Where samples differ in their modalities, the rule needs each modality's typical answer.
        patterns = self.run.cohort.internal.select(self.run.cohort.pattern(self.run.trained))
        return len(self.run.trained) > 1 and patterns.n_unique() > 1 and self._rules[FUSED].learns_from != "in-sample"

    def _inner_splits(self, split: Split) -> list[Split]:
        return self.run.inner_splits(split) if self._needs_inner_folds else []

    def _learns_from(self, scores: str) -> bool:
        return any(c.rule.learns_from == scores for c in self.candidates.values() if c.rule)

    def _candidates_in(self, split: Split) -> dict[str, Candidate]:
        return {model: c for model, c in self.candidates.items() if c.is_main or split.scheme == "cv"}

    def _joint(self, candidate: Candidate, split: Split) -> Joint | None:
        if not isinstance(candidate.rule, EarlyRule):
            return None
        run = self.run
        sides = [(run.modalities[name], fold) for name in candidate.variants for fold in run.folds(name, [split])]
        return Joint(candidate.rule, sides) if len(sides) == len(candidate.variants) else None

    def _joint_scores(self, candidate: Candidate, splits: list[Split]) -> StoredScores:
        return StoredScores([joint.scores() for split in splits if (joint := self._joint(candidate, split))])

    def _samples(self, patients: frozenset[str]) -> pl.DataFrame:
        return self.run.cohort.of_patients(patients)

    def _step(self, kind: str, key: str, suffix: str, split: Split, write: Callable[[Path], None]) -> Step:
        return Step(self.run.store, self.run.store.path(kind, key, suffix), write, f"fusion, fold {split.name}")


def _singles(candidates: dict[str, Candidate]) -> list[tuple[str, str]]:
    """Each modality and variant that any of them uses."""
    return sorted({single for candidate in candidates.values() for single in candidate.variants.items()})


def _stand_in_weights(y: np.ndarray, has: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """For each usable sample, how many training samples of its class, and with its modalities, it stands for.

    `has` is modalities x samples, for the modalities that score only some: a costly learner scores its validation
    patients alone, so that without weights the samples that lack it would be most of the usable ones.
    """
    kinds = np.unique(np.vstack([y, has]), axis=1, return_inverse=True)[1]
    return np.bincount(kinds)[kinds[usable]] / np.bincount(kinds[usable])[kinds[usable]]


def _fit_rule(
    rule: Rule,
    samples: pl.DataFrame,
    has: np.ndarray,
    usable: np.ndarray,
    unseen: np.ndarray,
    in_sample: list[StoredScores],
    by_site: bool,
) -> Rule:
    """`has` is modalities x training samples. `usable` marks those whose out-of-fold scores, `unseen`, are whole."""
    y, patients = samples["y"].to_numpy(), samples["person"].to_numpy()
    # Holding a site out can take whole modalities or nearly a class with it, and leave nothing to weigh them by.
    if not usable.any() and (
        type(rule) is AutoRule or not has.any() or (by_site and rule.learns_from == "out-of-fold")
    ):
        rule = MeanRule()
    if rule.learns_from == "in-sample":
        own = np.stack([scores.of(samples, unseen.shape[2]) for scores in in_sample])
        if (is_scored(own).any(axis=1) != has.any(axis=1)).any():
            raise FusionError("the rule needs each modality's scores on training samples (`part` = train)")
        return rule.level(unseen if usable.any() else own, has, y).fit(own, y, patients)
    rule.level(unseen, has, y)
    if rule.learns_from == "nothing":
        return rule.fit(np.full_like(unseen, np.nan), y, patients)
    if not usable.any():
        raise FusionError("no training sample has out-of-fold scores to fit the rule on")
    return rule.fit(unseen[:, usable], y[usable], patients[usable])

"""What training is sure to fail on, found from the cohort and its splits alone."""

from fusion_platform.core.errors import FusionError
from fusion_platform.modalities.data import Fold
from fusion_platform.pipeline.cohort.splitting import Split
from fusion_platform.pipeline.cohort.stage import CohortStage
from fusion_platform.pipeline.training.compared_models import build_rules
from fusion_platform.pipeline.training.joint import joint_of
from fusion_platform.pipeline.training.transfer import find_donors


def check_trainable(run: CohortStage, splits: list[Split]) -> None:
    find_donors(run)
    rules = build_rules(run).values()
    needs_inner_folds = any(rule.needs == "out-of-fold scores" and not rule.may_be_the_mean for rule in rules)
    for split in splits:
        folds = {name: fold for name in run.trained for fold in run.folds(name, [split])}
        where = f"fold {split.name}" + (" of evaluation.by_site" if split.scheme == "site" else "")
        for name, fold in folds.items():
            run.trainers[name].check(fold)
            if run.trainers[name].costly and not _can_spare_a_patient(fold):
                raise FusionError(f"modalities.{name}: {where} has no patient to spare for early stopping.")
        has_inner_folds = not folds or split.scheme == "site" or any(map(_can_spare_a_patient, folds.values()))
        if needs_inner_folds and not has_inner_folds:
            raise FusionError(
                f"fusion: the rule is fitted on inner folds, but {where} trains on one patient of each "
                f"{run.outcome.group_word}."
            )
        for rule in rules:
            if (joint := joint_of(run, rule, list(run.trained), split)) and joint.obstacle:
                raise FusionError(f"fusion: in {where}, {joint.obstacle}.")


def _can_spare_a_patient(fold: Fold) -> bool:
    """Whether some group has two training patients."""
    return len(set(zip(fold.train.patients, fold.context.groups, strict=True))) > len(set(fold.context.groups))

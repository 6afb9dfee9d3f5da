"""What training is sure to fail on, found from the cohort and its splits alone."""

from fusion_platform.core.errors import FusionError
from fusion_platform.fusion.early import EarlyRule
from fusion_platform.fusion.learned import AutoRule
from fusion_platform.modalities.data import Fold
from fusion_platform.pipeline.cohort.splitting import Split
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.pipeline.training.compared_models import build_rules


def check_trainable(run: StudyRun, splits: list[Split]) -> None:
    rules = build_rules(run.study).values()
    # The default rule takes the mean where it has nothing to learn from.
    needs_inner_folds = any(rule.learns_from == "out-of-fold" and type(rule) is not AutoRule for rule in rules)
    for split in splits:
        folds = {name: fold for name in run.trained for fold in run.folds(name, [split])}
        where = f"fold {split.name}" + (" of evaluation.by_site" if split.scheme == "site" else "")
        for name, fold in folds.items():
            modality = run.modalities[name]
            normalization = getattr(modality.spec, "normalization", None)
            if normalization and normalization.method == "tmm-reference" and not fold.unlabelled:
                raise FusionError(
                    f"modalities.{name}: tmm-reference needs samples of patients with no label, and has none. "
                    'Use "tmm".'
                )
            if modality.costly and not _can_spare_a_patient(fold):
                raise FusionError(f"modalities.{name}: {where} has no patient to spare for early stopping.")
        if (
            folds
            and needs_inner_folds
            and split.scheme != "site"
            and not any(map(_can_spare_a_patient, folds.values()))
        ):
            raise FusionError(
                f"fusion: the rule is fitted on inner folds, but {where} trains on one patient of each class."
            )
        if len(folds) == len(run.trained) and any(isinstance(rule, EarlyRule) for rule in rules):
            complete = set.intersection(*(set(zip(f.train.ids, f.train.y, strict=True)) for f in folds.values()))
            if len({y for _, y in complete}) < 2:
                raise FusionError(
                    f"fusion: in {where}, the training samples that have every modality hold fewer than two classes."
                )


def _can_spare_a_patient(fold: Fold) -> bool:
    """Whether some class has two training patients."""
    return len(set(zip(fold.train.patients, fold.train.y, strict=True))) > len(set(fold.train.y))

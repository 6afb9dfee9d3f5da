"""What there is to look at, for the web UI and the report."""

from collections.abc import Sequence
from typing import Any

from fusion_platform.modalities.data import FeatureSet, Fold, Picture


class Pictures:
    """A kind that has none uses this one."""

    def __init__(self, trainer: Any) -> None:
        self.trainer, self.modality, self.name = trainer, trainer.modality, trainer.name

    def few(self, features: FeatureSet, folds: Sequence[Fold]) -> list[Picture]:
        """With no folds, only those that need no model."""
        return []

    def of_slides(self, features: FeatureSet, folds: Sequence[Fold]) -> list[tuple[str, list[Picture]]]:
        """Every slide's id with its pictures, in the order of the ids."""
        return []

    def for_viewer(self, features: FeatureSet) -> dict[str, dict[str, Any]]:
        """By item that can be looked at, its columns of the `images` view, with paths as they are."""
        return {}

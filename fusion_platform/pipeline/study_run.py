"""One run of a study, on which training, the report and the registry build."""

from copy import copy
from functools import cached_property

from fusion_platform.modalities.data import FeatureSet
from fusion_platform.modalities.pictures import Pictures
from fusion_platform.pipeline.cohort.stage import CohortStage
from fusion_platform.pipeline.preview import Preview
from fusion_platform.pipeline.training.transfer import prior_steps
from fusion_platform.store.steps import Step


class StudyRun(CohortStage):
    remembers_folds = True

    def before_downloading(self) -> None:
        """Raise what `fusion check` would, so that nothing is downloaded for a study that cannot work."""
        _ = Preview(self.study_file).splits

    @cached_property
    def pictures(self) -> dict[str, Pictures]:
        return {name: (t.modality.pictures_type or Pictures)(t) for name, t in self.trainers.items()}

    @cached_property
    def priors(self) -> dict[str, Step]:
        return prior_steps(self)

    def on_features(self, narrowed: dict[str, FeatureSet]) -> "StudyRun":
        """The same patients in the same folds, with fewer features in some modalities and no comparisons."""
        splits, trained, other = self.own_splits, self.trained, copy(self)
        other.study = self.study.model_copy(update={"fusion": self.study.fusion.model_copy(update={"compare": ()})})
        other.trainers = self.trainers | {name: trained[name].on_fewer(f.dimensions) for name, f in narrowed.items()}
        other.trained = {name: other.trainers[name] for name in trained}
        other.splits, other._features, other._folds = splits, self._features | narrowed, {}
        vars(other).pop("priors", None)
        return other

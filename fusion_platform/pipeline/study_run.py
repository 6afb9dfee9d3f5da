"""One run of a study, on which training, the report and the registry build."""

from functools import cached_property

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

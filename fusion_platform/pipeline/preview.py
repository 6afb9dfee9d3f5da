"""A study's cohort as far as it can be known without downloading data or encoding a slide."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import Exclusion
from fusion_platform.modalities.data import FeatureSet
from fusion_platform.pipeline.cohort import ingest
from fusion_platform.pipeline.cohort.assembly import Cohort
from fusion_platform.pipeline.cohort.splitting import Split
from fusion_platform.pipeline.cohort.stage import CohortStage
from fusion_platform.pipeline.feasibility import check_trainable
from fusion_platform.sources.gdc.offer import GdcOffer
from fusion_platform.sources.source_files import Listing


class Preview(CohortStage):
    """Tables, counts and embeddings on disk are read, and stored for the run. Other files are taken as listed."""

    @cached_property
    def unread(self) -> set[str]:
        """The modalities that a run may yet leave files out of."""
        return {
            name
            for name, listing in self.manifest.items()
            if self.modalities[name].streams or any(file.remote and not file.remote.is_here() for file in listing.files)
        }

    @cached_property
    def files(self) -> dict[str, Listing]:
        at_hand = {name: listing for name, listing in self.manifest.items() if name not in self.unread}
        modalities = {name: self.modalities[name] for name in at_hand}
        return self.manifest | ingest.files(self.study, modalities, at_hand, self.before_downloading)

    def features(self, name: str) -> FeatureSet:
        if name in self.unread and name not in self._features:
            self._features[name] = self.modalities[name].preview(self.files[name].files)
            if not self._features[name].items:
                raise FusionError(f"modalities.{name} has no usable data.")
        return super().features(name)

    @cached_property
    def cohort(self) -> Cohort:
        with self._naming_the_cap():
            return super().cohort

    @cached_property
    def splits(self) -> list[Split]:
        """Raises what training on them is sure to."""
        with self._naming_the_cap():
            splits = super().splits
            check_trainable(self, splits)
        return splits

    @contextmanager
    def _naming_the_cap(self) -> Iterator[None]:
        try:
            yield
        except FusionError as error:
            if not (self.study.gdc and GdcOffer(self.study).beyond_trial) or "max_patients" in str(error):
                raise
            cap = self.study.gdc.max_patients
            raise FusionError(f"{error} This is a trial, and gdc.max_patients = {cap} may be too few.") from None

    def left_out_so_far(self) -> list[Exclusion]:
        """By the steps that have finished, for a study whose cohort cannot be made."""
        done = [vars(self).get("labels"), *vars(self).get("files", {}).values(), *self._features.values()]
        return [exclusion for step in done if step for exclusion in step.left_out]

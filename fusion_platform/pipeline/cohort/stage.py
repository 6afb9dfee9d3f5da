"""A study's cohort stage. Each part is worked out when first asked for, from the store where it is there already."""

from functools import cached_property

from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import Exclusion
from fusion_platform.modalities.base import Family, Modality
from fusion_platform.modalities.data import FeatureSet, Fold
from fusion_platform.modalities.training import Trainer
from fusion_platform.outcomes.base import Outcome, find_outcome
from fusion_platform.pipeline.cohort import ingest
from fusion_platform.pipeline.cohort.assembly import Cohort, assemble
from fusion_platform.pipeline.cohort.people import with_people
from fusion_platform.pipeline.cohort.splitting import Split, inner_splits_of, make_splits
from fusion_platform.sources.identity.joining import Offer
from fusion_platform.sources.labels.labelled import Labels
from fusion_platform.sources.source_files import Listing
from fusion_platform.store.lease import lease
from fusion_platform.store.objects import Store
from fusion_platform.store.steps import Step
from fusion_platform.study.loading import StudyFile


class CohortStage:
    remembers_folds = False

    def __init__(self, study_file: StudyFile) -> None:
        self.study_file = study_file
        self.study = study = study_file.study
        self.store = Store.open()
        lease(self.store, self)
        self.outcome_type = find_outcome(study.labels.outcome)
        self.modalities: dict[str, Modality] = {
            name: spec.modality_type()(name, spec, self.store, study.seed) for name, spec in study.modalities.items()
        }
        self.trainers: dict[str, Trainer] = {
            name: modality.trainer_type(modality, self.outcome_type) for name, modality in self.modalities.items()
        }
        self._features: dict[str, FeatureSet] = {}
        self._folds: dict[tuple[str, Split], Fold] = {}
        self._inner: dict[Split, list[Split]] = {}

    def before_downloading(self) -> None:
        """Called if there are files to fetch."""

    @cached_property
    def priors(self) -> dict[str, Step]:
        """By modality, what `[transfer]` learns from other studies. A preview has none."""
        return {}

    def of_family(self, *families: Family) -> list[Modality]:
        return [modality for modality in self.modalities.values() if modality.family in families]

    @cached_property
    def labels(self) -> Labels:
        return ingest.labels(self.study)

    @cached_property
    def manifest(self) -> dict[str, Listing]:
        return {name: ingest.manifest(modality, self.study) for name, modality in self.modalities.items()}

    @cached_property
    def files(self) -> dict[str, Listing]:
        return ingest.files(self.study, self.modalities, self.manifest, self.before_downloading)

    def features(self, name: str) -> FeatureSet:
        if name not in self._features:
            listing = self.files[name]
            others = [(other, self.files[key].files) for key, other in self.modalities.items() if key != name]
            self.modalities[name].read_shared(listing.files, others)
            features = self.modalities[name].extract(listing.files) if listing.files else None
            if not features or not features.items:
                faults = features.left_out if features and features.left_out else listing.left_out
                example = f" {faults[-1].item}: {faults[-1].reason}" if faults else ""
                raise FusionError(f"modalities.{name} has no usable data.{example}")
            self.trainers[name].check_features(features)
            self._features[name] = features
        return self._features[name]

    @cached_property
    def offers(self) -> dict[str, Offer]:
        return {
            name: Offer(
                self.features(name).items,
                m.pools,
                m.describes_patient,
                self.files[name].files,
                m.spec.sheet,
                tuple(getattr(m.spec, key, None) for key in ("worksheet", "sample_column", "patient_column")),
            )
            for name, m in self.modalities.items()
        }

    @cached_property
    def cohort(self) -> Cohort:
        # A preview has no features, and so no key, for files that it has not read.
        read = [
            (modality, self.features(name)) for name, modality in self.modalities.items() if self.features(name).key
        ]
        return with_people(assemble(self.study, self.labels, self.offers), read)

    @property
    def outcome(self) -> Outcome:
        return self.cohort.outcome

    @property
    def exclusions(self) -> list[Exclusion]:
        unusable = [
            exclusion
            for name in self.modalities
            for exclusion in self.files[name].left_out + self.features(name).left_out
        ]
        return sorted(self.cohort.shortfalls() + unusable + self.cohort.left_out, key=lambda one: one.never_had_data)

    @cached_property
    def trained(self) -> dict[str, Trainer]:
        """Those of the modalities that are not set aside for too few patients."""
        enough = {name: trainer for name, trainer in self.trainers.items() if self.cohort.learnable(name).any()}
        if not enough:
            reasons = (f"{shortfall.modality} has {shortfall.reason}." for shortfall in self.cohort.shortfalls())
            raise FusionError(f"No modality can be trained. {' '.join(reasons)}")
        return enough

    @cached_property
    def tied_to_folds(self) -> set[str]:
        return {name for name, trainer in self.trained.items() if trainer.is_tied_to_folds(self.features(name))}

    @property
    def holds_sites_out(self) -> bool:
        """Whether it does so wherever the sites allow."""
        return self.study.evaluation.folds == "site" or (self.study.evaluation.by_site and not self.tied_to_folds)

    @cached_property
    def splits(self) -> list[Split]:
        return make_splits(self.study, self.cohort, self.holds_sites_out, self.remembers_folds)

    @property
    def own_splits(self) -> list[Split]:
        """Those of the scheme `cv`, with the final one last."""
        return [split for split in self.splits if split.scheme == "cv"]

    def inner_splits(self, split: Split) -> list[Split]:
        if split not in self._inner:
            self._inner[split] = inner_splits_of(split, self.splits, self.study, self.cohort)
        return self._inner[split]

    def fold(self, name: str, split: Split) -> Fold:
        if (name, split) not in self._folds:
            train, test = self.cohort.samples(name, split.train), self.cohort.samples(name, split.test)
            train = train.where(self.cohort.learnable(name)[self.outcome.group_numbers(train.y)])
            train = train if self.study.site_robust else train.without_sites()
            self._folds[name, split] = Fold(
                split.scheme,
                split.name,
                self.outcome,
                self.features(name),
                train,
                test,
                self._unlabelled[name],
                self.priors.get(name),
            )
        return self._folds[name, split]

    @cached_property
    def _unlabelled(self) -> dict[str, list[str]]:
        """Not an external cohort's, or taking one of its labels away would change what is learned."""
        external, owners = set(self.labels.external_ids), self.cohort.owners
        return {
            name: [item for item in self.cohort.unlabelled(name) if owners[name][item] not in external]
            for name in self.modalities
        }

    def folds(self, name: str, splits: list[Split]) -> list[Fold]:
        """The modality's folds, less any with nothing to learn, such as a single class. It is missing from those."""
        folds = [self.fold(name, split) for split in splits] if name in self.trained else []
        return [fold for fold in folds if self.outcome.can_fit(fold.train.y)]

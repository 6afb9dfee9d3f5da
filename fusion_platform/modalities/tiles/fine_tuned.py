"""Slides whose learner is `finetune`, which needs their pixels as well as their features.

A slide is read twice, however many folds and epochs there are: for a sample of the frozen trunk's activations, which
all training shares, and for the votes of every model that scores it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.core.keys import key_of
from fusion_platform.core.part import build, clone
from fusion_platform.execution import in_processes, worker_count
from fusion_platform.execution.settings import cluster_address
from fusion_platform.learners.bags.fine_tuning import FineTunedVotes
from fusion_platform.learners.bags.pooling import Bag, TileScores, vote_shares
from fusion_platform.modalities.data import FeatureSet, Fold, Samples
from fusion_platform.modalities.tiles.details import TileDetails
from fusion_platform.modalities.tiles.fine_tuned_model import FineTunedModel, StoredPixels, StoredSample
from fusion_platform.modalities.tiles.model import BagModel
from fusion_platform.modalities.tiles.slides import Slides
from fusion_platform.modalities.tiles.stored_activations import ActivationStore
from fusion_platform.modalities.tiles.stored_slides import StoredSlide
from fusion_platform.modalities.tiles.training import BagTrainer
from fusion_platform.modalities.training import Side
from fusion_platform.slides.devices import has_gpu
from fusion_platform.slides.encoders import HANDCRAFTED
from fusion_platform.sources.source_files import SourceFile, fetched_ahead
from fusion_platform.store.objects import Store
from fusion_platform.store.steps import complete
from fusion_platform.study.kinds.tiles import SlidesSpec

NETWORK_BYTES = 1_500_000_000
"""About what a task holds: PyTorch, the networks and a batch. Tiles stay on disk."""
STRETCH = 512
"""The tiles that one thread votes on at a time."""
SMALLEST_TILE_BYTES = 20_000
"""About what a tile of tissue takes in a slide's file, which bounds the tiles of a slide that is yet to be read."""


class FineTuner(BagTrainer):
    has_pixels = True

    def fit(self, fold: Fold[TileDetails], variant: str) -> FineTunedModel:
        blocks, train, slides = fold.features.details.activations, fold.train, self.modality
        activations = [[path for name in items for path in blocks[name]] for items in train.items]
        checkpoint = self.store.path("checkpoints", self.model(fold).path.stem, ".pt")
        self.store.has(checkpoint)  # one that was cut short is moved aside
        how = slides.encoder, slides.exact, checkpoint, slides.recipe.keeps_to_cpu
        learner = clone(self.learner).fit(activations, train.y, fold.context, *how)
        return FineTunedModel.of(learner, slides.recipe, slides.encoder)

    def memory(self, fold: Fold[TileDetails]) -> int:
        return NETWORK_BYTES

    def fit_all(self, folds: Sequence[Fold]) -> list[Path]:
        return complete([self.model(fold) for fold in folds], f"Training {self.name}", gpu=self.modality.on_gpu)

    def score_all(self, folds: Sequence[Fold], sides: Sequence[Side]) -> list[Path]:
        votes = self._vote([(fold, self.samples(fold, side)) for fold in folds for side in sides])
        return votes + super().score_all(folds, sides)

    def predict_tiles(self, folds: Sequence[Fold]) -> list[Path]:
        votes = self._vote([(fold, fold.test) for fold in self.with_tile_scores(folds)])
        return votes + super().predict_tiles(folds)

    def predict(self, fold: Fold[TileDetails], variant: str, samples: Samples) -> np.ndarray:
        scores = np.full((len(samples), len(fold.outcome.columns)), np.nan)
        scores[:, np.unique(fold.train.y)] = [vote_shares(tiles) for tiles in self._tile_probabilities(fold, samples)]
        return scores

    def score_tiles(self, fold: Fold[TileDetails], model: BagModel) -> Iterator[TileScores]:
        return map(TileScores, self._tile_probabilities(fold, fold.test))

    def _tile_probabilities(self, fold: Fold[TileDetails], samples: Samples) -> Iterator[np.ndarray]:
        paths = iter(self._vote([(fold, samples)]))
        for items in samples.items:
            yield pl.read_parquet([next(paths) for _ in items], glob=False)["probabilities"].to_numpy()

    def _vote(self, wanted: Sequence[tuple[Fold, Samples]]) -> list[Path]:
        """Store each fold's tile probabilities for its samples' slides, in one pass over those slides."""
        paths = []
        missing: dict[str, dict[Path, Path]] = defaultdict(dict)  # by slide and by model
        folds = {}
        for fold, samples in wanted:
            model = self.model(fold).path
            for name in (name for items in samples.items for name in items):
                paths.append(self.store.path("votes", key_of(model.stem, fold.features.details.bags[name].stem)))
                if not self.store.has(paths[-1]):
                    missing[name][model], folds[model] = paths[-1], fold
        if missing:
            self.fit_all(list(folds.values()))
            details = wanted[0][0].features.details
            activations, ballots = details.activation_store, [(details.slides[n], missing[n]) for n in missing]
            with fetched_ahead(slide.file for slide, _ in ballots if not activations.is_whole(slide)):
                vote = partial(self._vote_on_slide, activations)
                in_processes(vote, ballots, f"Voting on {self.name}", gpu=self.modality.on_gpu, memory=NETWORK_BYTES)
        return paths

    def _vote_on_slide(self, activations: ActivationStore, ballot: tuple[StoredSlide, dict[Path, Path]]) -> None:
        from fusion_platform.learners.bags.training_torch import on_one_thread

        (slide, targets), network = ballot, self.modality.network()
        tails = [_tail(network, model) for model in targets]
        with on_one_thread():
            if activations.is_whole(slide):
                blocks = activations.blocks(slide)
                order = np.argsort(np.concatenate(list(blocks.values())))
                found = [tiles[order] for tiles in network.classify(map(np.load, blocks), tails)]
            else:
                # One thread decodes far fewer tiles than a GPU takes.
                rows = np.arange(slide.facts["tiles"])
                stretches = np.split(rows, rows[STRETCH::STRETCH])
                with self.modality.pixels(slide).opened() as read, ThreadPoolExecutor(worker_count()) as pool:
                    parts = pool.map(lambda part: network.vote(read(part), tails), stretches)
                    found = [np.concatenate(of_tail) for of_tail in zip(*parts, strict=True)]
        for path, probabilities in zip(targets.values(), found, strict=True):
            self.store.ensure(path, pl.DataFrame({"probabilities": probabilities}).write_parquet)


class FineTunedSlides(Slides):
    trainer_type = FineTuner

    def __init__(self, name: str, spec: SlidesSpec, store: Store, seed: int) -> None:
        super().__init__(name, spec, store, seed)
        where, methods = f"modalities.{name}.learner", {"finetune": f"{FineTunedVotes.__module__}:FineTunedVotes"}
        self.learner = build(methods, "finetune", spec.learner.settings, where, seed)  # which says how much to store
        self.exact = spec.precision == "fp32"
        if spec.encoder.name == HANDCRAFTED:
            raise FusionError(f"modalities.{name}: finetune needs a ResNet as its encoder, not {HANDCRAFTED}.")

    @property
    def on_gpu(self) -> bool:
        """Whether its networks' tasks ask for a GPU."""
        return not self.recipe.keeps_to_cpu and (bool(cluster_address()) or has_gpu())

    def before_reading(self, files: list[SourceFile]) -> None:
        self._activations = self._activation_store(files)

    def extract(self, files: list[SourceFile]) -> FeatureSet:
        features = super().extract(files)
        activations = self._activations
        slides = features.details.slides
        activations.trim(slides.values())
        if lacking := [slide for slide in slides.values() if activations.missing(slide)]:
            with fetched_ahead(slide.file for slide in lacking):
                in_processes(
                    self._store_sample, lacking, f"Sampling {self.name}", gpu=self.on_gpu, memory=NETWORK_BYTES
                )
        blocks = {name: list(activations.blocks(slide)) for name, slide in slides.items()}
        return replace(
            features,
            key=key_of(features.key, activations.quota),
            outputs=features.outputs + [path for paths in blocks.values() for path in paths],
            details=replace(features.details, activations=blocks, activation_store=activations),
        )

    def while_on_disk(self, file: SourceFile, path: Path, slide: StoredSlide, coords: np.ndarray) -> None:
        self._store_sample(slide)

    def training_needs(self, files: list[SourceFile]) -> tuple[list[SourceFile], int]:
        activations = self._activation_store(files)
        again, tiles = [], 0
        for task in self._tasks(files):
            slide = self._stored(task)
            if slide is None:
                again.append(task.file)
                tiles += min(activations.quota, task.size // SMALLEST_TILE_BYTES + 1)
            elif isinstance(slide, StoredSlide):
                again += [] if activations.is_whole(slide) else [task.file]
                tiles += sum(map(len, activations.missing(slide).values()))
        return again, tiles * activations.bytes_per_tile

    def load(self, features: FeatureSet[TileDetails], samples: Samples) -> list[Bag]:
        slides = [[self.pixels(features.details.slides[name]) for name in items] for items in samples.items]
        return [StoredSample([each.slide.bag for each in sample], sample) for sample in slides]

    def _store_sample(self, slide: StoredSlide) -> None:
        from fusion_platform.learners.bags.training_torch import on_one_thread

        if missing := self._activations.missing(slide):
            with on_one_thread(), self.pixels(slide).opened() as read:
                tiles = read(np.concatenate(list(missing.values())))
                for path, rows in missing.items():
                    batches = self.network().activations(islice(tiles, len(rows)))
                    self._activations.save(path, np.concatenate([batch.cpu().numpy() for batch in batches]))

    def _activation_store(self, files: list[SourceFile]) -> ActivationStore:
        from fusion_platform.learners.bags.resnet_torch import activation_bytes

        disk_gb, most = self.learner.disk_gb, self.learner.tiles_per_slide
        try:
            size = activation_bytes(self.encoder)
            return ActivationStore.within(disk_gb, most, len(files), size, self.store, self.exact, self.seed)
        except FusionError as error:
            raise FusionError(f"modalities.{self.name}.learner: {error}") from None

    def pixels(self, slide: StoredSlide) -> StoredPixels:
        return StoredPixels(slide, self.recipe, self.encoder)

    def network(self) -> Any:
        from fusion_platform.learners.bags.resnet_torch import split_resnet

        return split_resnet(self.encoder, self.exact, self.recipe.keeps_to_cpu)


@lru_cache(maxsize=16)  # ten folds, five sites and the final model
def _tail(network: Any, model: Path) -> Any:
    return network.trained_tail(persistence.load(model).learner.weights_)

"""Fine-tunes the last residual stage of a ResNet on tiles, which then vote."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress
from pathlib import Path
from typing import Annotated, Any, Protocol, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from fusion_platform.learners.bags.pooling import EarlyStopped, TileScores, vote_shares
from fusion_platform.learners.base import Context


class PixelBag(Protocol):
    encoder: Any
    recipe: Any
    votes: dict[Any, np.ndarray]
    """By learner, since a case report asks for a slide's answer and then for its heatmap."""

    def pixels(self) -> Iterator[np.ndarray]:
        """Each tile as the encoder sees it."""


class FineTunedVotes(EarlyStopped):
    """Tiles inherit their sample's label. A sample's scores are its shares of votes.

    The stages before the last are frozen, so training takes their stored output for a seeded sample of each slide:
    `tiles_per_slide`, or as many as fit into `disk_gb`. It keeps the epoch with the best tile accuracy on the
    `validation` share of the patients, and ends `patience` epochs after it.
    """

    needs_pixels = True

    def __init__(
        self,
        learning_rate: PositiveFloat = 1e-5,
        epochs: PositiveInt = 25,
        patience: PositiveInt = 5,
        batch_size: Annotated[int, Field(ge=2)] = 32,
        validation: Annotated[float, Field(gt=0, le=0.5)] = 0.1,
        tiles_per_slide: PositiveInt = 256,
        disk_gb: PositiveFloat = 50,
        seed: int = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.patience = patience
        self.batch_size = batch_size
        self.validation = validation
        self.tiles_per_slide = tiles_per_slide
        self.disk_gb = disk_gb
        self.seed = seed

    def fit(  # type: ignore[override]
        self,
        activations: Sequence[Sequence[Path]],
        y: np.ndarray,
        context: Context,
        encoder: Any,
        exact: bool,
        checkpoint: Path,
        on_cpu: bool = False,
    ) -> Self:
        """`activations` has each sample's stored files. `exact` rules out 16-bit arithmetic."""
        from fusion_platform.learners.bags.fine_tuning_torch import StoredTiles, train
        from fusion_platform.learners.bags.resnet_torch import split_resnet

        checked = self.validation_rows(context)
        self.exact_ = exact
        self.classes_, y = np.unique(y, return_inverse=True)
        files = [[(path, label) for path in paths] for paths, label in zip(activations, y.tolist(), strict=True)]
        training, validation = (StoredTiles([*chain(*compress(files, rows))]) for rows in (~checked, checked))
        network = split_resnet(encoder, exact, on_cpu)
        self.weights_, self.history_ = train(self, network, training, validation, checkpoint)
        return self

    def predict(self, bags: Sequence[Any]) -> np.ndarray:
        """Each bag has `slides`, a sequence of `PixelBag`."""
        tiles = (np.concatenate([self.predict_tiles(slide).probabilities for slide in bag.slides]) for bag in bags)
        return np.stack([vote_shares(probabilities) for probabilities in tiles])

    def predict_tiles(self, slide: PixelBag) -> TileScores:
        from fusion_platform.learners.bags.resnet_torch import split_resnet

        if self not in slide.votes:
            network = split_resnet(slide.encoder, self.exact_, slide.recipe.keeps_to_cpu)
            tail = network.trained_tail(self.weights_)
            [slide.votes[self]] = network.vote(slide.pixels(), [tail])
        return TileScores(slide.votes[self])

    def choices(self) -> dict[str, Any]:
        return {"epoch": self.history_.index(max(self.history_)) + 1}

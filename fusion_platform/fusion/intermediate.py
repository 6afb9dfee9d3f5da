"""Intermediate fusion: one small network, with an encoder for each modality."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from fusion_platform.fusion.amounts import MeanOfAmounts
from fusion_platform.fusion.hazards import MeanHazardRule
from fusion_platform.fusion.probabilities import MeanRule
from fusion_platform.fusion.rule import Rule
from fusion_platform.learners.joint.network import JointNetwork


class Intermediate(Rule):
    """The network answers for any subset of the modalities. Where it cannot be trained, the plain mean does.

    In each epoch a sample's modalities are hidden at the rate `dropout`.
    """

    needs = "features"
    in_words = "a small network with an encoder for each, trained with modality dropout and stopped on inner folds"
    head: ClassVar[str]

    def __init__(
        self,
        hidden: PositiveInt = 8,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.25,
        epochs: PositiveInt = 150,
        folds: Annotated[int, Field(ge=2)] = 5,
        seed: int = 0,
    ) -> None:
        self.hidden = hidden
        self.dropout = dropout
        self.epochs = epochs
        self.folds = folds
        self.seed = seed

    def joint_learner(self, widths: list[int]) -> JointNetwork:
        return JointNetwork(widths, self.head, self.hidden, self.dropout, self.epochs, self.folds, self.seed)

    def joins(self, has: np.ndarray) -> np.ndarray:
        return np.asarray(has.any(axis=0))


class IntermediateClasses(Intermediate, MeanRule):
    head = "classes"


class IntermediateHazards(Intermediate, MeanHazardRule):
    head = "hazards"


class IntermediateAmounts(Intermediate, MeanOfAmounts):
    head = "amounts"

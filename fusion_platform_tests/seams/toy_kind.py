"""A whole kind of modality in one module: a text file per sample, described by its shares of the letters ACGT."""

from typing import Literal

import numpy as np
import polars as pl

from fusion_platform.core.keys import key_of
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FeatureSet, item_of
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.modalities.training import Trainer
from fusion_platform.study.fields import Choice
from fusion_platform.study.source import SourceSpec


def shares(text):
    return [text.count(letter) / len(text) for letter in "ACGT"]


class ToyLettersModel(ModalityModel):
    def __init__(self, learner):
        self.learner, self.classes_ = learner, learner.classes_

    def read(self, path):
        return {path.stem: path.read_text()}

    def prepare(self, inputs):
        return np.array([shares(given["letters"] if isinstance(given, dict) else given) for given in inputs])

    def example(self):
        return {"letters": "ACGT"}

    def predict(self, values):
        return self.learner.predict(values)


class LettersTrainer(Trainer):
    def settings(self, variant):
        return self.chosen_learner(self.outcome.learners)

    def fit(self, fold, variant):
        learner = self.build(self.outcome.learners, self.settings(variant), "learner")
        return ToyLettersModel(learner.fit(self.modality.load(fold.features, fold.train), fold.train.y, fold.context))


class Letters(Modality):
    family, suffixes, trainer_type = "omics", (".seq",), LettersTrainer

    def extract(self, files):
        def write(path):
            pl.DataFrame({file.name: shares(file.path.read_text()) for file in files}).write_parquet(path)

        key = key_of([(file.name, file.md5) for file in files])
        path = self.store.ensure(self.store.path("letters", key), write)
        return FeatureSet(key, list(map(item_of, files)), 4, [path], [], None)

    def load(self, features, samples):
        return pl.read_parquet(features.outputs[0]).select(items[0] for items in samples.items).to_numpy().T


class LettersSpec(SourceSpec):
    modality = Letters
    kind: Literal["letters"]
    learner: Choice = Choice(method="logistic")

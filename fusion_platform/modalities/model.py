"""What is fitted for one modality, and served."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.part import Part
from fusion_platform.learners.base import over_all_columns
from fusion_platform.learners.terms import Terms


@dataclass(frozen=True)
class Unread:
    """Raw input that is large or slow to read, such as a slide. A cohort's are read a few at a time."""

    load: Callable[[], Any]
    """Returns the raw input, or raises a FusionError that says why the file cannot be used."""
    size: float = math.inf
    """Its bytes, if it is only to be read from a file. What must be encoded is in memory alone."""


def loaded(raw: Any) -> Any:
    return raw.load() if isinstance(raw, Unread) else raw


class ModalityModel(Part):
    """Everything fitted for one modality, from raw input to scores. Evaluated and served alike."""

    classes_: np.ndarray
    """Which of the outcome's columns it predicts."""

    def read(self, path: Path) -> dict[str, Any]:
        """The raw input in a file, by sample id. It may be `Unread`."""
        raise NotImplementedError

    def prepare(self, inputs: Sequence[Any]) -> Any:
        """Raw inputs, read from a file or given directly, in the form that `predict` takes."""
        raise NotImplementedError

    def predict(self, values: Any) -> np.ndarray:
        """Samples x `classes_`."""
        raise NotImplementedError

    def represent(self, values: Any) -> np.ndarray | None:
        """Prepared values as the learner sees them: a row of numbers per sample."""
        return None

    def terms(self, values: Any) -> Iterator[Terms]:
        """What each named feature adds to the scores, some samples at a time. Nothing, if it cannot say."""
        return iter(())

    def term_names(self) -> pl.DataFrame:
        """The `feature` and the `symbol` of each of the `terms`."""
        raise NotImplementedError

    def measured(self, values: Any) -> np.ndarray | None:
        """Of stored values, or those from `as_given`: samples x the numbers in which a cohort's shift is measured."""
        return None

    @property
    def measured_units(self) -> str | None:
        return None

    @property
    def can_be_corrected(self) -> bool:
        """Whether a shift in what is `measured` may be the platform's. An older cohort's ages are simply higher."""
        return False

    @property
    def takes_any_units(self) -> bool:
        """Whether it can score values in other units than the training data without a correction."""
        return False

    def with_measured(self, values: Any, measured: np.ndarray) -> Any:
        """The values, moved so that they measure this, in the form that `predict` takes."""
        raise NotImplementedError

    def units_of(self, inputs: Sequence[Any]) -> str | None:
        """The units in which a batch of raw inputs is measured."""
        return self.measured_units

    def as_given(self, inputs: Sequence[Any], units: str | None) -> Any:
        """Like `prepare`, for raw inputs in any `units`. They are not normalised."""
        return self.prepare(inputs)

    def remark(self, given: Any) -> str | None:
        """What a reader of the answer should know about one raw input, which `prepare` has accepted."""
        return None

    def compact(self, given: Any) -> Any:
        """One raw input in the form that is quickest to read, since an answer reads it several times."""
        return given

    def pool(self, inputs: Sequence[Any]) -> Any:
        """Several raw inputs of one sample, such as its slides, as one."""
        raise FusionError(f"a sample takes one input, not {len(inputs)}")

    def unpool(self, given: Any) -> Sequence[Any]:
        """The raw inputs that were pooled, where they are kept apart."""
        return [given]

    def example(self) -> Any:
        """A made-up raw input, in JSON's types, to store with the registered model."""
        return None

    def picture(self, given: Any, column: int) -> bytes | None:
        """A PNG that shows where in one raw input the evidence for one of the outcome's columns lies."""
        return None

    def export(self, folder: Path) -> None:
        """Write the files that it needs to serve without the store or a model hub, such as encoder weights."""

    def attach(self, folder: Path) -> None:
        """Called on a registered model once it is loaded, with the folder that `export` filled."""

    @property
    def confidence(self) -> np.ndarray | None:
        """Its learner's `confidence_`."""
        return None

    @property
    def site_choice(self) -> dict[str, Any] | None:
        """Its learner's `site_choice_`."""
        return None

    def score(self, values: Any, columns: int) -> np.ndarray:
        """Samples x all of the outcome's columns, NaN for a class that it never saw."""
        return over_all_columns(self.predict(values), self.classes_, columns)

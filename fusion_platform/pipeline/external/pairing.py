"""How one modality's features in an external cohort meet those of the study."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.keys import key_of
from fusion_platform.core.matrix import Matrix, as_names
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.clinical.levels import find_level
from fusion_platform.modalities.clinical.modality import Clinical
from fusion_platform.modalities.clinical.model import encode, layout
from fusion_platform.modalities.data import FeatureSet, Samples
from fusion_platform.modalities.scores import GivenScores
from fusion_platform.modalities.table.modality import TableModality
from fusion_platform.omics.even_scale import PER_LIBRARY, EvenScale, known_mean, per_library
from fusion_platform.omics.units import UNIT_NAMES
from fusion_platform.sources.clinical.amounts import in_unit
from fusion_platform.sources.omics.gene_names import match_features
from fusion_platform.sources.omics.mutation_table import MUTATIONS
from fusion_platform.sources.tabular.tables import find_column
from fusion_platform.store.matrices import StoredMatrix


@dataclass(frozen=True)
class Side:
    """A modality's stored features, in the study or in an external cohort."""

    modality: Any
    features: FeatureSet

    def load(self, samples: Samples) -> Any:
        return self.modality.load(self.features, samples)

    @property
    def stored(self) -> StoredMatrix:
        return StoredMatrix(self.modality.store, self.features.key)

    @property
    def units(self) -> str | None:
        return self.stored.features()["units"][0]


@dataclass(frozen=True)
class Pairing:
    """For a kind whose features are made alike in every cohort."""

    ours: Side
    theirs: Side
    everyone: Samples
    """Each of the cohort's measurements on its own, whether or not it has a label."""
    probe_map: Path | None

    @cached_property
    def shared(self) -> np.ndarray:
        """A mask of the study's features that the cohort has."""
        return np.ones(self.ours.features.dimensions, bool)

    @property
    def counts(self) -> tuple[int, int]:
        """How many of the study's features the cohort has, and how many there are."""
        return int(self.shared.sum()), len(self.shared)

    @property
    def key(self) -> str:
        return key_of(self.ours.features.key, self.theirs.features.key, self.everyone.items, self.shared)

    @property
    def remarks(self) -> list[str]:
        return []

    def check(self) -> None:
        """Raise if the two cannot meet."""
        _ = self.shared

    def narrowed_for(self, model: Any) -> FeatureSet | None:
        """The study's features less those that the cohort lacks, if its final `model` needs any of those."""
        return None

    def values(self, model: Any, samples: Samples) -> Any:
        """The cohort's samples in the form that the model takes, in `units`."""
        return self.theirs.load(samples)

    def units(self, model: Any) -> str | None:
        return model.measured_units

    def profiles(self, training: Samples) -> tuple[np.ndarray, np.ndarray] | None:
        """The training samples and `everyone`, over the same features: that by which one person can be known."""
        return None


class BagPairing(Pairing):
    def profiles(self, training: Samples) -> tuple[np.ndarray, np.ndarray]:
        sides = (self.ours, training), (self.theirs, self.everyone)
        ours, theirs = (side.modality.shareable(side.features, samples)[0] for side, samples in sides)
        return ours, theirs

    def check(self) -> None:
        ours, theirs = self.ours.features, self.theirs.features
        if ours.dimensions != theirs.dimensions:
            raise FusionError(f"its tiles have {theirs.dimensions} features, and the study's {ours.dimensions}")
        if len({ours.details.encoder, theirs.details.encoder} - {None}) > 1:
            raise FusionError(f"its encoder is {theirs.details.encoder}, and the study's {ours.details.encoder}")


class ScoresPairing(Pairing):
    def values(self, model: Any, samples: Samples) -> Any:
        return self.theirs.load(samples)[:, [self.theirs.features.details.index(name) for name in model.names]]

    def check(self) -> None:
        ours, theirs = self.ours.features.details, self.theirs.features.details
        if sorted(ours) != sorted(theirs):
            raise FusionError(f"it has scores of {some_of(theirs)}, and the study of {some_of(ours)}")
        if seen := self.theirs.modality.trained_on(self.theirs.features, self.everyone):
            raise FusionError(f"{self.theirs.modality.spec.path}: that model trained on {some_of(seen, 3)}")


class MatrixPairing(Pairing):
    """Features meet by name, or as genes."""

    @cached_property
    def columns(self) -> np.ndarray:
        """For each of the study's features, the cohort's column or -1."""
        ours, theirs, values = (
            self.ours.stored.features(),
            self.theirs.stored.features(),
            self.theirs.load(self.everyone),
        )
        levels = np.where(np.isnan(values).all(axis=0), np.nan, known_mean(values))
        same = self.ours.features.key == self.theirs.features.key
        found = np.arange(len(ours)) if same else match_features(ours, theirs, levels, self.probe_map)
        found[np.isnan(levels[found])] = -1
        if (found < 0).all():
            raise FusionError(
                f"it shares no feature with the study. Its features are named like {some_of(theirs['feature'][:3])}, "
                f"and the study's like {some_of(ours['feature'][:3])}. If they are probes, give a `probe_map`"
            )
        return found

    @cached_property
    def shared(self) -> np.ndarray:
        """A gene that no MAF of the cohort lists has no variant there."""
        return (self.columns >= 0) | (self.theirs.units == MUTATIONS)

    @property
    def key(self) -> str:
        return key_of(super().key, self.columns)

    @property
    def remarks(self) -> list[str]:
        theirs, ours = (UNIT_NAMES.get(str(side.units), side.units) for side in (self.theirs, self.ours))
        return [f"Its values were taken for {theirs}, and the study's for {ours}."] * (theirs != ours)

    def narrowed_for(self, model: Any) -> FeatureSet | None:
        if self.shared[model.needed].all():
            return None
        whole, items = self.ours.stored, self.ours.features.items
        part = StoredMatrix(whole.store, key_of(whole.key, np.flatnonzero(self.shared)))
        if not part.exists():
            names, values = whole.features().filter(self.shared), whole.rows([item.name for item in items])
            features, symbols = as_names(names["feature"]), as_names(names["symbol"])
            part.write(Matrix(items, features, values.compress(self.shared, axis=1), self.ours.units, symbols))
        outputs = [part.values_path, part.features_path]
        return replace(self.ours.features, key=part.key, dimensions=int(self.shared.sum()), outputs=outputs)

    def values(self, model: Any, samples: Samples) -> np.ndarray:
        place = dict(zip(self.ours.stored.names().tolist(), self.columns.tolist(), strict=True))
        columns, given = np.array([place[name] for name in model.features.tolist()]), self.theirs.load(samples)
        values = np.where(columns >= 0, given[:, columns], np.float32(0 if self.theirs.units == MUTATIONS else np.nan))
        if not model.can_be_corrected and self.theirs.units != self.ours.units:
            model.scale_.check(values[:, model.needed], model.features[model.needed])
        return per_library(values, np.nansum(given, axis=1)) if self.units(model) == PER_LIBRARY else values

    def units(self, model: Any) -> str | None:
        if not model.can_be_corrected or self.theirs.units not in UNIT_NAMES:
            return super().units(model)
        return PER_LIBRARY if self.theirs.units == "counts" != self.ours.units else self.theirs.units

    def profiles(self, training: Samples) -> tuple[np.ndarray, np.ndarray] | None:
        known = self.columns >= 0
        ours, theirs = self.ours.load(training)[:, known], self.theirs.load(self.everyone)[:, self.columns[known]]
        if self.ours.units not in ("counts", "linear") and self.theirs.units not in ("counts", "linear"):
            return ours, theirs
        our_scale = EvenScale(self.ours.units).fit(ours)
        their_scale = our_scale if self.ours.units == self.theirs.units else EvenScale(self.theirs.units).fit(theirs)
        return our_scale.forward(ours), their_scale.forward(theirs)


class ClinicalPairing(MatrixPairing):
    """Variables meet by name, and amounts take the study's units. A level that the study never had is a gap."""

    @cached_property
    def variables(self) -> dict[str, str]:
        """The cohort's name for each of the study's variables that it has a value of."""
        recorded = self.theirs.modality.recorded(self.theirs.features, self.everyone)
        found = {name: find_column(recorded, name) for name in self.ours.features.details.variables}
        if not (known := {name: theirs for name, theirs in found.items() if theirs and recorded[theirs].count()}):
            raise FusionError(f"it has none of the study's variables: {some_of(found, 10)}")
        return known

    @cached_property
    def shared(self) -> np.ndarray:
        return np.array([name in self.variables for name, _ in layout(self.ours.features.details.variables)])

    @property
    def counts(self) -> tuple[int, int]:
        return len(self.variables), len(self.ours.features.details.variables)

    @property
    def key(self) -> str:
        return key_of(self.ours.features.key, self.theirs.features.key, self.everyone.items)

    @property
    def remarks(self) -> list[str]:
        recorded = self.theirs.modality.recorded(self.theirs.features, self.everyone)
        lost = {
            name: recorded[theirs].count() - self._column(name, recorded).count()
            for name, theirs in self.variables.items()
        }
        return [
            f"{count} values of {name} are none of the study's levels, and count as gaps."
            for name, count in lost.items()
            if count
        ]

    def narrowed_for(self, model: Any) -> FeatureSet | None:
        if not (features := super().narrowed_for(model)):
            return None
        variables = {name: features.details.variables[name] for name in self.variables}
        return replace(features, details=replace(features.details, variables=variables))

    def values(self, model: Any, samples: Samples) -> np.ndarray:
        recorded, ours = self.theirs.modality.recorded(self.theirs.features, samples), self.ours.features.details
        table = pl.DataFrame(self._column(name, recorded) for name in model.variables)
        return encode(table, {name: ours.variables[name] for name in model.variables})

    def profiles(self, training: Samples) -> None:
        """Strangers share an age, a sex and a stage."""

    def _column(self, name: str, recorded: pl.DataFrame) -> pl.Series:
        ours, theirs = self.ours.features.details, self.variables.get(name)
        levels, cells = ours.variables[name], recorded[theirs].cast(pl.String) if theirs else None
        if cells is None:
            return pl.Series(name, [None] * len(recorded), pl.Float64 if levels is None else pl.String)
        if levels is not None:
            spellings = ours.spellings.get(name, {})
            return pl.Series(name, [cell and find_level(cell, levels, spellings) for cell in cells], pl.String)
        unit, their_unit = ours.units.get(name), self.theirs.features.details.units.get(theirs)
        return in_unit(cells + f" {their_unit}" if unit and their_unit else cells, unit, lambda _: name).alias(name)


def pairing_type(modality: Modality) -> type[Pairing]:
    by_kind = {Clinical: ClinicalPairing, TableModality: MatrixPairing, GivenScores: ScoresPairing}
    usual = BagPairing if modality.family == "tiles" else Pairing
    return next((pairing for kind, pairing in by_kind.items() if isinstance(modality, kind)), usual)

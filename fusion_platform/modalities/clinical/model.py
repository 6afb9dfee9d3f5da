"""The fitted model of a clinical table."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.rows import is_named
from fusion_platform.learners.terms import Terms
from fusion_platform.modalities.clinical.columns import without_marks
from fusion_platform.modalities.clinical.levels import concealed, find_level, is_concealed, levels_of
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.omics.normalizer import Normalizer
from fusion_platform.sources.clinical.amounts import in_unit
from fusion_platform.sources.clinical.personal_data import is_personal_heading
from fusion_platform.sources.clinical.reading import bare_name, read_clinical
from fusion_platform.sources.tabular.cells import plain
from fusion_platform.sources.tabular.tables import find_column

Variables = dict[str, list[str] | None]
"""Each variable's levels, or None for an amount."""


def layout(variables: Variables) -> list[tuple[str, str | None]]:
    """The variable and level of each column of the matrix."""
    return [(name, level) for name, levels in variables.items() for level in levels or (None,)]


def feature_names(variables: Variables) -> np.ndarray:
    return np.array([name if level is None else f"{name}={level}" for name, level in layout(variables)])


def encode(table: pl.DataFrame, variables: Variables) -> np.ndarray:
    """An amount as it is, and a category as a 0 or 1 for each level. What is missing stays NaN."""
    columns = [table[name] if level is None else table[name] == level for name, level in layout(variables)]
    return np.column_stack([column.cast(pl.Float32).to_numpy() for column in columns])


class ClinicalValues(Normalizer):
    """Keeps the amounts and levels that vary in training, or all that are known if none does.

    A gap gets the median, or each level's frequency.
    """

    def __init__(self, is_level: np.ndarray) -> None:
        self.is_level = is_level

    def fit(self, values: np.ndarray, y: np.ndarray) -> Self:
        varies = np.fmax.reduce(values) > np.fmin.reduce(values)
        self.varies_ = bool(varies.any())
        self.kept_ = np.flatnonzero(varies if self.varies_ else ~np.isnan(values).all(axis=0))
        kept = values[:, self.kept_]
        self.fills_ = np.where(self.is_level[self.kept_], np.nanmean(kept, axis=0), np.nanmedian(kept, axis=0))
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values[:, self.kept_]), self.fills_, values[:, self.kept_])


class ClinicalModel(TableModel):
    """Raw input maps each variable that the model uses to its value as recorded, or to None."""

    variables: Variables
    missing: list[str]
    id_columns: tuple[str | None, str | None]
    """What the study calls its sample and patient columns."""
    importances_: dict[str, float] | None = None
    """Of each variable before pruning."""
    units: Mapping[str, str] = {}
    """Of the amounts that have one."""
    spellings: Mapping[str, dict[str, str]] = {}
    """By category, the other spellings of its levels that the study's table had."""
    dash_is_negative: Sequence[str] = ()
    """The categories in which `-` is a level. Elsewhere it is a gap."""

    @property
    def used(self) -> list[str]:
        columns = layout(self.variables)
        return list(dict.fromkeys(columns[column][0] for column in self.needed))

    def conceal_all_but(self, seen: np.ndarray) -> None:
        """Keep by name only the levels that training had, of the variables in use. `seen` marks those columns."""
        used = self.used
        named = {column for column, known in zip(layout(self.variables), seen, strict=True) if known}
        self.variables = {
            name: levels
            and [level if name in used and (name, level) in named else concealed(level) for level in levels]
            for name, levels in self.variables.items()
        }
        self.features = feature_names(self.variables)
        self.spellings = {
            name: {given: level for given, level in others.items() if level in (self.variables[name] or ())}
            for name, others in self.spellings.items()
        }

    def read(self, path: Path) -> dict[str, Any]:
        keep = [word for name in self.variables for word in self._words_of(name)]
        try:
            table = read_clinical(path, None, *self.id_columns, keep=keep, needed=self.used)
        except FusionError:
            table = read_clinical(path, keep=keep, needed=self.used)  # a new file may have the usual id columns
        if absent := [name for name in self.used if not find_column(table, name)]:
            raise FusionError(f"{path} lacks the columns {some_of(absent)}, which the model needs.")
        rows = table.to_dicts()
        stated = ~np.isnan(self._encoded(rows)).all(axis=1)
        return {row["sample_id"] or row["patient_id"]: row for row, any_ in zip(rows, stated, strict=True) if any_}

    def prepare(self, inputs: Sequence[Any]) -> np.ndarray:
        values = self._encoded(inputs)
        if np.isnan(values).all(axis=1).any():
            raise FusionError("every clinical value is missing; leave the modality out for such a sample")
        return values

    def terms(self, values: Any) -> Iterator[Terms]:
        """A category's levels count as one."""
        columns, used = layout(self.variables), self.used
        owners = np.array([used.index(columns[column][0]) for column in self.positions])
        return (terms.placed(owners, len(used)) for terms in super().terms(values))

    def term_names(self) -> pl.DataFrame:
        return pl.DataFrame({"feature": self.used, "symbol": self.used})

    def example(self) -> dict[str, Any]:
        typical: dict[str, Any] = {}
        columns, normalizer = layout(self.variables), self.normalizer
        for fill, column in sorted(zip(vars(normalizer)["fills_"].tolist(), normalizer.kept_, strict=True)):
            name, level = columns[column]
            typical[name] = round(fill, 2) if level is None else level  # the commonest level comes last
        return {name: typical[name] for name in self.used}

    def _encoded(self, inputs: Sequence[Any]) -> np.ndarray:
        if not all(is_named(given) for given in inputs):
            raise FusionError(f"clinical input maps {some_of(self.used, 30)} to their values")
        rows = [{plain(bare_name(str(name))): value for name, value in given.items()} for given in inputs]
        if absent := [name for name in self.used if any(plain(name) not in row for row in rows)]:
            raise FusionError(f"the input lacks {some_of(absent)}; give null for a value that is not known")
        table = pl.DataFrame(self._column(name, [row.get(plain(name)) for row in rows]) for name in self.variables)
        return encode(table, self.variables)

    def _column(self, name: str, values: list[Any]) -> pl.Series:
        levels = self.variables[name]
        cells = pl.Series("value", [None if value is None else str(value) for value in values], pl.String)
        words = self._words_of(name)
        cells = without_marks(cells.to_frame(), self.missing, words).to_series().alias(name)
        if levels is None:
            return in_unit(cells, self.units.get(name), (lambda _: name) if name in self.used else None).alias(name)
        spelled = [None if cell == "-" and cell not in words else cell for cell in levels_of(cells)]
        found = {given: find_level(given, levels, self.spellings.get(name, {})) for given in filter(None, {*spelled})}
        if name in self.used and (unknown := [given for given, level in found.items() if level is None]):
            raise FusionError(_choices(name, levels, unknown))
        return pl.Series(name, [found.get(given) or given for given in spelled], pl.String)

    def _words_of(self, name: str) -> list[str]:
        """The variable's values, some of which may look like marks of a gap."""
        dash = ["-"] if name in self.dash_is_negative else []
        return [*(self.variables[name] or ()), *self.spellings.get(name, ()), *dash]


def _choices(name: str, levels: list[str], unknown: list[str]) -> str:
    """It quotes a given value only where that is a slip for a level, since any other may be somebody's name."""
    shown = [] if is_personal_heading(name) else [level for level in levels if not is_concealed(level)]
    choices = [some_of(shown, 30)] * bool(shown) + ["the study's rarer values"] * (len(shown) < len(levels))
    slips = [given for given in unknown if difflib.get_close_matches(given, shown, cutoff=0.75)]
    return f"{name} must be one of {', '.join(choices)}, or null" + (f"; not {some_of(slips)}" if slips else "")

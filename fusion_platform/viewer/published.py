"""A study's latest finished run, as the store has it."""

from functools import cached_property, lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.outcomes.base import find_outcome
from fusion_platform.outcomes.review import Review
from fusion_platform.store import runs
from fusion_platform.store.objects import Store


class NotFound(FusionError):
    """The address names nothing that the store has."""


class Run:
    def __init__(self, store: Store, row: dict[str, Any]) -> None:
        """`row` is the study's row of the `studies` view."""
        self.store, self.row, self.key = store, row, str(row["cancer_type"])

    def has(self, name: str) -> bool:
        """Whether the run published the table. An earlier release's run has fewer."""
        return self._stored(name) is not None

    def table(self, name: str) -> pl.LazyFrame:
        """With today's columns, and with no rows if the run lacks it."""
        empty, stored = pl.LazyFrame(schema=runs.all_schemas()[name]), self._stored(name)
        return empty if stored is None else pl.concat([empty, stored], how="diagonal_relaxed")

    def file(self, name: str | None) -> Path | None:
        """A file of the store that one of the run's tables names, if it is there and sound."""
        return next(filter(self.store.has, self.store.resolve([name] if name else [])), None)

    @cached_property
    def review(self) -> Review:
        # The first release had only classes, and did not name them.
        return resolve_name(find_outcome(self.row.get("outcome") or "class").review)(self.table)

    @property
    def report(self) -> Path:
        return Path(self.row["report"])

    def _stored(self, name: str) -> pl.LazyFrame | None:
        return runs.read_run_table(self.store, name, self.key, self.row["run_key"])


def latest_run(store: Store, key: str) -> Run:
    """The same object until the study is published again, so that what is worked out from it can be kept."""
    row = runs.current_run(store, key) if key in runs.published_keys(store) else None
    if row is None:
        raise NotFound(f"No study with the key {key!r} has a finished run.")
    return _run(store, tuple(row.items()))


@lru_cache(maxsize=64)
def _run(store: Store, row: tuple[tuple[str, Any], ...]) -> Run:
    return Run(store, dict(row))

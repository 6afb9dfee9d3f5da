"""Keeps the label's own columns, and other outcomes, from becoming features."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import Exclusion
from fusion_platform.core.matrix import Matrix
from fusion_platform.sources.clinical.personal_data import is_personal_heading
from fusion_platform.sources.clinical.reading import bare_name
from fusion_platform.sources.labels.outcome_names import KIN_OF_RULE, OUTCOME, words_of
from fusion_platform.sources.labels.reading import label_columns
from fusion_platform.study.source import SourceSpec

READ_BY_LABELS = "it gives the label, a site, a batch or a cohort"
NAMED_LIKE_OUTCOME = "it is named like an outcome"
NAMED_LIKE_LABEL = "it is named like the label"

_SYMBOL = re.compile(r"([A-Z][A-Z\d-]*|[A-Z][a-z]+\d[a-z\d]*)([_.](mut|cn[av]|m?rna|rnaseq|expr?|meth))?")
_NO_GENES = re.compile(r"time|days|months|years|label|batch|site|[a-z]{6,}")
"""Words that look like gene symbols in capitals, but are not. Real symbols seldom have six letters and no digit."""
_PLAINLY_MEASURED = r"^([A-Z][A-Z-]*\d[A-Z\d.-]*|hsa-.*)$|\d{4}"
"""Ids and numbered symbols, such as `OS9` and `DSS1`."""
_FEW_VALUES = 6
_COMPARED = 2000


def spelling(name: str) -> str:
    """A key that is equal for `OS.time`, `os_time` and `OSTime`, and for a repeated column of that name."""
    return re.sub(r" ?#\d+$|[\W_]", "", bare_name(name)).casefold()


def named_columns(spec: SourceSpec) -> list[str]:
    """The label table's columns that the study file names."""
    if not (labels := spec._labels):
        return []
    named = [value for key, value in labels if key.endswith("column")]
    return list(filter(None, [*named, spec._subset, labels.external.column if labels.external else None]))


@dataclass(frozen=True)
class LabelColumns:
    """The columns that a study's labels read, which a modality must not use. Names are in their `spelling`."""

    read: tuple[str, ...] = ()
    """Those that the study names, and the usual ones that its rule looks for."""
    named_here: tuple[str, ...] = ()
    """Those that the study names, if the modality's file is also the label table."""
    shares_table: bool = False
    rule: str = ""

    @classmethod
    def of(cls, spec: SourceSpec) -> Self:
        if not (labels := spec._labels):
            return cls()
        read = {spelling(name) for name in (*label_columns(labels), spec._subset) if name}
        if not (labels.path and spec.path and labels.path.samefile(spec.path)):
            return cls(tuple(sorted(read)))
        return cls(tuple(sorted(read)), tuple(map(spelling, named_columns(spec))), True, labels.rule_in_force)

    def reads(self, name: str) -> bool:
        return spelling(name) in self.read

    def concerns(self, names: pl.Series) -> bool:
        """Whether this study's labels affect which of the features `names` are dropped."""
        return self.shares_table or bool(self._read_among(names))

    def taken_from(self, matrix: Matrix) -> Matrix:
        """The matrix without label and outcome columns, which are added to its `left_out`."""
        names = pl.Series(matrix.features)
        suspects = {*self._read_among(names), *(~names.str.contains(_PLAINLY_MEASURED)).arg_true()}
        found = {index: why for index in sorted(suspects) if (why := self._named_as(names[index]))}
        # `PFS` beside `PFS_status` is no gene.
        certain = [name for name in names.gather(list(found)) if OUTCOME.is_all_of(name) and not _may_be_gene(name)]
        stems = {words_of(name)[0] for name in certain}
        reasons = {
            index: why
            for index, why in found.items()
            if spelling(names[index]) in stems or self._is_no_measurement(names[index], matrix.values, index)
        }
        if not reasons:
            return matrix
        kept = np.delete(np.arange(len(names)), list(reasons))
        if not len(kept):
            raise FusionError("the matrix holds nothing but labels and outcomes.")
        return replace(
            matrix,
            features=matrix.features[kept],
            symbols=None if matrix.symbols is None else matrix.symbols[kept],
            values=matrix.values.take(kept, axis=1),
            left_out=[*matrix.left_out, *(Exclusion(None, f"column {names[i]}", why) for i, why in reasons.items())],
        )

    def _read_among(self, names: pl.Series) -> list[int]:
        """The indices of the names that the labels read. A fast search comes first, as there may be a million."""
        squeezed = names.str.replace_all(r"[\W_]", "").str.to_lowercase()
        near = squeezed.str.contains_any(list(self.read)).arg_true().to_list() if self.read else []
        return [index for index in near if self.reads(names[index])]

    def _named_as(self, name: str) -> str | None:
        if self.reads(name):
            return READ_BY_LABELS
        # Away from the label table, a bare `status` or `time` could be anything. The audit judges it by its values.
        if OUTCOME.is_in(name) if self.shares_table else OUTCOME.has_term_in(name):
            return NAMED_LIKE_OUTCOME
        if is_personal_heading(name):
            return "it is named like a personal number"
        return NAMED_LIKE_LABEL if self.rule in KIN_OF_RULE and KIN_OF_RULE[self.rule].is_in(name) else None

    def _is_no_measurement(self, name: str, values: np.ndarray, index: int) -> bool:
        """Whether to drop a suspect column: by its name if no gene could have it, and otherwise by its values."""
        is_read = self.reads(name)
        if spelling(name) in self.named_here or ((is_read or OUTCOME.is_all_of(name)) and not _may_be_gene(name)):
            return True
        own = _traits(values[:, [index]])[:, 0]
        if own[0] and (is_read or (self.shares_table and not _may_be_gene(name))):
            return True
        others = np.setdiff1d(np.linspace(0, values.shape[1] - 1, _COMPARED).astype(int), [index])
        if not len(others):
            return False
        rest = values[:, others]
        stands_out = np.nanmax(abs(values[:, index]), initial=0) > 2 * np.nanmax(abs(rest), initial=0)
        return bool(stands_out or (own & (_traits(rest).mean(axis=1) < 0.1)).any())


def _may_be_gene(name: str) -> bool:
    return bool(_SYMBOL.fullmatch(name)) and not _NO_GENES.fullmatch(name.lower())


def _traits(values: np.ndarray) -> np.ndarray:
    """2 x features: whether each holds codes, which are a few whole numbers; and whether it holds whole numbers."""
    distinct = 1 + (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0)
    whole = ~(values % 1 > 0).any(axis=0) & (distinct > 1)
    return np.stack([whole & (distinct <= min(_FEW_VALUES, max(2, len(values) // 3))), whole])

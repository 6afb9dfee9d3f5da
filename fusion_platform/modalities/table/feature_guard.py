"""Tells which columns of a feature table are no measurements: labels, outcomes, sites, ids and personal data."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from fusion_platform.core.matrix import Matrix
from fusion_platform.modalities.label_columns import (
    NAMED_LIKE_LABEL,
    NAMED_LIKE_OUTCOME,
    READ_BY_LABELS,
    LabelColumns,
    spelling,
)
from fusion_platform.sources.clinical.personal_data import is_personal_heading, what_identifies
from fusion_platform.sources.labels.outcome_names import KIN_OF_RULE, OUTCOME, Subject, kin_of_gene, words_of
from fusion_platform.sources.tabular.cells import plain, squeezed
from fusion_platform.sources.tabular.headings import PATIENT_HEADINGS, PRIVATE_ID_HEADINGS
from fusion_platform.study.source import SourceSpec

GENE_OF_LABEL = "the label is made from this gene"
HOLDS_IDS = "it holds ids or row numbers"
PERSONAL = "it is named like personal data"
NAMED_LIKE_DESIGN = "it is named like a site, a batch or a split"
COUNTS_UP = "it counts up, as row numbers do"
DOUBTS = (NAMED_LIKE_OUTCOME, NAMED_LIKE_LABEL, NAMED_LIKE_DESIGN, COUNTS_UP)
"""The reasons that give way where `columns` lists the very name."""

_ASSAY = re.compile(r"[_.](mut|cn[av]|m?rna|rnaseq|expr?|meth)$", re.IGNORECASE)
_NUMBERED_GENE = re.compile(r"[A-Z][A-Za-z-]*\d[A-Z\d.-]*|HLA-[A-Z]+")
_ROW_NUMBERS = re.compile(
    r"column_\d+|unnamed.*|_?index(_level_\d_)?|(row|record|case|sample|slide)_?(no|nr|num|number)?|no|nr|#"
)
_ID_WORDS = {"id", "uuid", "barcode", "accession"}
_DESIGN = Subject(
    terms="site|hospital|institution|cent(?:re|er)|tss|batch|plate|scanner|cohort|dataset|fold|split|train(?:ing)?"
    "|test|group|condition|sampletype|tissuetype",
    companions="id|code|no|nr|num|number|name|source|tissue|is|in|set|cv",
)
_FAMILY = 5
"""This many columns that begin or end alike are a set of measurements."""
_MOST_SERIALS = 5
"""More columns that look like serial numbers are ranks, counts or intensities."""
_FEWEST_SAMPLES = 10


@dataclass(frozen=True)
class FeatureGuard:
    """What a study's labels mean for a table. It is a part of the stored table's key."""

    read: tuple[str, ...] = ()
    """As in `LabelColumns`."""
    column: str | None = None
    rule: str = ""
    gene: str | None = None

    @classmethod
    def of(cls, spec: SourceSpec) -> Self:
        if not (labels := spec._labels):
            return cls()
        return cls(LabelColumns.of(spec).read, labels.column, labels.rule, labels.gene)

    def against_genes(self, symbols: list[str], are_mutations: bool) -> dict[str, str]:
        """Reasons by symbol, for features that are known to be genes or proteins."""
        found = dict.fromkeys(filter(self._is_gene_of_label, symbols), GENE_OF_LABEL)
        return found | dict.fromkeys(
            filter(self._label_is_named_after, symbols if are_mutations else ()), GENE_OF_LABEL
        )

    def against_names(self, names: list[str]) -> dict[str, str]:
        """Reasons by name, for columns that could be anything."""
        families = Counter(affix for name in names for affix in _splits(name))
        found = {name: why for name in names if (why := self._against(name, families))}
        own = " ".join(words_of(self.column or ""))
        kin = [name for name in names if own and f" {own} " in f" {' '.join(words_of(name))} "]
        # `purity_absolute` restates the label `purity`, but `score_1` to `score_50` do not restate `score`.
        return dict.fromkeys(kin if len(kin) < _FAMILY else (), NAMED_LIKE_LABEL) | found

    def _against(self, name: str, families: Counter[tuple[int, str]]) -> str | None:
        if spelling(name) in self.read:
            return READ_BY_LABELS
        if self.gene and kin_of_gene(self.gene).search(name):
            return GENE_OF_LABEL
        if self._label_is_named_after(re.sub(r"(?i)[_. ]mut$", "", name)):
            return NAMED_LIKE_LABEL
        if _names_gene_and_assay(name):
            return None
        if _is_outcome(name, families):
            return NAMED_LIKE_OUTCOME
        if self.rule in KIN_OF_RULE and KIN_OF_RULE[self.rule].is_in(name):
            return NAMED_LIKE_LABEL
        if _is_gene(name):
            return None
        if is_personal_heading(name) or squeezed(name) in PRIVATE_ID_HEADINGS:
            return PERSONAL
        if squeezed(name) in PATIENT_HEADINGS or _ROW_NUMBERS.fullmatch(plain(name)):
            return HOLDS_IDS
        return NAMED_LIKE_DESIGN if _DESIGN.is_all_of(name) else None

    def _is_gene_of_label(self, symbol: str) -> bool:
        return symbol.upper() == (self.gene or "").upper()

    def _label_is_named_after(self, gene: str) -> bool:
        """True of BRAF where the label is the column `braf_status`."""
        column = self.column or ""
        is_symbol = len(gene) > 2 and gene.isupper()
        return is_symbol and gene in column.upper() and bool(kin_of_gene(gene).search(column))


def against_values(matrix: Matrix) -> dict[str, str]:
    """Reasons by name, for the features that are empty, or whose whole numbers are ids, row numbers or dates."""
    names, values = matrix.features.tolist(), matrix.values
    gaps = np.isnan(values)
    is_empty = gaps.all(axis=0)
    found = {names[column]: "it is empty" for column in np.flatnonzero(is_empty)}
    whole = {
        names[i]: values[:, i] for i in np.flatnonzero((gaps | (values == values.round())).all(axis=0) & ~is_empty)
    }
    found |= {name: HOLDS_IDS for name in whole if _ID_WORDS & {*words_of(name)} and not _is_gene(name)}
    samples = len({item.source_id for item in matrix.items})
    if samples < _FEWEST_SAMPLES:
        return found
    serials = [name for name, numbers in whole.items() if _counts_up(numbers, samples)]
    found |= dict.fromkeys(serials if len(serials) <= _MOST_SERIALS else (), COUNTS_UP)
    long = [name for name, numbers in whole.items() if np.nanmin(numbers) >= 1000]
    patients = pl.Series([item.patient_id or item.source_id for item in matrix.items])
    for name in long if len(long) <= _MOST_SERIALS else ():
        digits = pl.Series(name, whole[name], nan_to_null=True).cast(pl.Int64, strict=False).cast(pl.String)
        if not _is_gene(name) and (what := what_identifies(digits, patients, may_be_text=False)):
            found[name] = f"it seems to hold {what}"
    return found


def _counts_up(numbers: np.ndarray, samples: int) -> bool:
    """Whether each sample has its own number, and these rise down the table or leave no gap."""
    distinct = np.unique(numbers)
    return len(distinct) >= samples and bool((np.diff(numbers) >= 0).all() or (np.diff(distinct) == 1).all())


def _is_gene(name: str) -> bool:
    """Whether it is spelled as only a gene is, as `ID2`, `ZIP4` and `EFS_mut` are."""
    return bool(_NUMBERED_GENE.fullmatch(name)) or _names_gene_and_assay(name)


def _names_gene_and_assay(name: str) -> bool:
    return bool(_ASSAY.search(name)) and _ASSAY.sub("", name).isupper()


def _is_outcome(name: str, families: Counter[tuple[int, str]]) -> bool:
    """In a set of measurements, the rest of the name must be an outcome's and no more: `HALLMARK_UV_RESPONSE` stays."""
    if not OUTCOME.is_in(name):
        return False
    rests = [
        rest for affix, rest in _splits(name).items() if families[affix] >= _FAMILY and not OUTCOME.is_in(affix[1])
    ]
    return not rests or OUTCOME.is_all_of(name) or any(map(OUTCOME.is_all_of, rests))


def _splits(name: str) -> dict[tuple[int, str], str]:
    """The rest of a name, by the position and text of its first part and of its last."""
    parts = re.split(r"[_. ]", name)
    return {(0, parts[0]): "_".join(parts[1:]), (-1, parts[-1]): "_".join(parts[:-1])} if len(parts) > 1 else {}

"""What may become a modality of a draft, and what its values say of its kind and units."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fusion_platform.core.column_blocks import some_columns
from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import Item
from fusion_platform.core.matrix import Matrix
from fusion_platform.omics.units import LARGEST_LOG2, LARGEST_PANEL, UNIT_NAMES, settle_units
from fusion_platform.sources.identity.identities import Offer
from fusion_platform.sources.omics.feature_ids import FEATURE_ID
from fusion_platform.sources.omics.gene_names import genes_of
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.workflows.drafting.sections import Section

_PROBE = re.compile(r"cg\d{8}|ch\.\w+\.|rs\d")
_SYMBOL = re.compile(r"[A-Z][A-Z\d]+([-.][A-Z\d]+)?(_rnaseq)?|[A-Z][a-z]{1,5}\d+[a-z]?\d*")
"""A human gene's, or a mouse's."""
_OF_EXPRESSION = re.compile(r"rna|expr|count|tpm|[fr]pkm|rsem|transcript|array|series_matrix", re.IGNORECASE)
_OF_OTHER_ASSAYS = re.compile(
    r"prote(in|om)|rppa|(?<![a-z])(cn[av]|gistic|mut)|copy.?num|metabol|radiom", re.IGNORECASE
)
_SAYS_ZSCORES = re.compile(r"z.?scor", re.IGNORECASE)
_NAMES_LOOKED_AT = 2000


@dataclass
class Candidate:
    section: Section
    items: list[Item]
    files: list[SourceFile] = field(default_factory=list)
    has_more: bool = False
    """Its source is large, and holds more samples than the `items` that were read."""
    features: frozenset[str] = frozenset()
    """Some of its own, with one spelling for each gene."""

    @property
    def kind(self) -> str:
        return str(self.section.settings["kind"])

    @property
    def path(self) -> Path:
        return Path(self.section.settings["path"])

    def offer(self, sheet: Path | None) -> Offer:
        return Offer(self.items, True, self.kind == "clinical", self.files, sheet)


def kind_of(matrix: Matrix, file_name: str) -> str:
    """`methylation`, `expression` or `table`: by the features' names, then the file's, then the values."""
    names, values = matrix.features[:: 1 + len(matrix.features) // _NAMES_LOOKED_AT].tolist(), matrix.values
    are_fractions = np.nanmin(values) >= 0 and np.nanmax(values) <= 1
    if are_fractions and (_mostly([bool(_PROBE.match(name)) for name in names]) or "methyl" in file_name.lower()):
        return "methylation"
    units = _inferred_units(matrix)
    has_other_assays = any(re.search(r"[_.](mut|cn[av])$", name) for name in names)
    if _OF_OTHER_ASSAYS.search(file_name) or has_other_assays or units == "discrete":
        return "table"
    are_genes = _mostly(
        [bool(FEATURE_ID.match(name) or _SYMBOL.fullmatch(name)) for name in names]
    ) and not _are_numbered(names)
    are_many_counts = units == "counts" and len(names) > LARGEST_PANEL
    return "expression" if are_genes or are_many_counts or _OF_EXPRESSION.search(file_name) else "table"


def describe_expression(candidate: Candidate, matrix: Matrix) -> None:
    """Give the candidate its genes and units. Values with negatives get the likelier units, and a question."""
    section, units = candidate.section, _inferred_units(matrix)
    candidate.features = frozenset(genes_of(matrix.features.tolist()))
    if units:
        section.notes.append(f"Its values look like {UNIT_NAMES[units]}.")
    else:
        values = some_columns(matrix.values)
        is_centred = np.nanmedian(np.abs(np.nanmedian(values, axis=0))) < 0.5
        is_scaled = _SAYS_ZSCORES.search(candidate.path.name) or (is_centred and 0.7 < np.nanstd(values) < 1.5)
        units = "zscore" if is_scaled or np.nanmax(matrix.values) > LARGEST_LOG2 else "log2"
        section.ask(
            f'Some values are negative. Are they "log2" values or a "zscore"? They look like {UNIT_NAMES[units]}.'
        )
    if units != "discrete":  # which the first rows of sparse counts may seem to be
        section.settings["units"] = units


def _inferred_units(matrix: Matrix) -> str | None:
    try:
        return settle_units(matrix.values, None, "", matrix.units)
    except FusionError:
        return None


def _are_numbered(names: list[str]) -> bool:
    """Whether they are as `PC1`, `PC2` and so on, which no set of genes is."""
    return len({name.rstrip("0123456789") for name in names}) == 1 and not FEATURE_ID.match(names[0])


def _mostly(answers: list[bool]) -> bool:
    return sum(answers) > len(answers) / 2

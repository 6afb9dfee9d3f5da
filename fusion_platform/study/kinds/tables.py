"""Modalities whose samples are rows of a matrix."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import NonNegativeInt, PlainValidator, StrictBool, model_validator

from fusion_platform.study.fields import Choice, StudyPath
from fusion_platform.study.source import SourceSpec

Units = Literal["counts", "linear", "log2", "zscore", "discrete"]
SIGNATURE_SIZE = 10


def _size(value: Any) -> int | str:
    if type(value) is int and value > 0:
        return value
    share = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*%\s*", value) if isinstance(value, str) else None
    if share and 0 < float(share[1]) <= 100:
        return f"{float(share[1]):g}%"
    raise ValueError(f'give a number of features from 1, or a share of them such as "25%", not {value!r}')


Size = Annotated[int | str, PlainValidator(_size, json_schema_input_type=int | str)]


class Selection(Choice):
    size: Size = 6
    """How many of the ranked features the model uses: a number, or a share such as `"25%"`."""

    compare_sizes: tuple[Size, ...] = ()
    """Other sizes to evaluate beside it."""


class TableSpec(SourceSpec):
    selection: Selection | None = None
    """How to rank features for a signature: limma-mrmr, limma, mrmr, mrmr-f or f-test. Default: use them all."""

    reduction: Choice | None = None
    """What to reduce the features by before the learner: pca, pls or importance."""

    learner: Choice = Choice(method="logistic")
    """The classifier."""

    compare: tuple[Choice, ...] = ()
    """Other classifiers to evaluate beside it, on the same features."""


class GenesSpec(TableSpec):
    gene_symbols: StudyPath | None = None
    """A table of the features' ids and their `symbol`, for ids that no file explains, such as an array's probes."""

    gene_sets: StudyPath | None = None
    """A GMT file. The report then says which of its sets the model's weights favour."""

    pathway_scores: StrictBool = False
    """Learn from a score for each of the `gene_sets`, in place of the genes."""

    @model_validator(mode="after")
    def _check_pathway_scores(self) -> Self:
        if self.pathway_scores and (not self.gene_sets or self.selection or self.reduction):
            raise ValueError("`pathway_scores` needs `gene_sets`, and takes the place of `selection` and `reduction`")
        return self


class OmicsSpec(GenesSpec):
    samples_in: Literal["rows", "columns"] | None = None
    """Which way a matrix lies. Needed only where its ids and header cannot tell."""

    normalization: Choice | None = None
    """tmm, tmm-reference, deseq2, log, ranks or none. Default: by the units."""

    panel: StudyPath | None = None
    """A file of ids or symbols, one a line. Only these features are used, once all have been normalised."""

    signature: StrictBool | NonNegativeInt = SIGNATURE_SIZE
    """With no `selection`, the size of a signature that is evaluated beside the main model. `false` for none."""

    @model_validator(mode="after")
    def _check_signature(self) -> Self:
        if self.selection and self.signature not in (False, True, SIGNATURE_SIZE):
            raise ValueError("with a `selection`, its `size` and `compare_sizes` take the place of `signature`")
        return self


class ExpressionSpec(OmicsSpec):
    modality = "fusion_platform.modalities.table.expression:Expression"
    gdc_data = ("star_counts", "mirna")

    kind: Literal["expression"]

    units: Units | None = None
    """Needed only where the file cannot tell."""

    column: str | None = None
    """The column to read from per-sample files, such as `stranded_second`, or an h5ad file's layer. Default: the
    unstranded counts, or `X`."""


class MethylationSpec(OmicsSpec):
    modality = "fusion_platform.modalities.table.methylation:Methylation"
    gdc_data = ("methylation_27", "methylation_450", "methylation_epic", "methylation_epic_v2")

    kind: Literal["methylation"]


class ScoresSpec(SourceSpec):
    """Class probabilities from a model that was trained elsewhere."""

    modality = "fusion_platform.modalities.scores:GivenScores"

    kind: Literal["scores"]

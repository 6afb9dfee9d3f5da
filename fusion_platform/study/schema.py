"""The study file."""

import re
from typing import Annotated, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from fusion_platform.study.bag_kinds import EmbeddingsSpec
from fusion_platform.study.evaluation import EvaluationSpec, FusionSpec
from fusion_platform.study.fields import Section
from fusion_platform.study.labels import LabelsSpec
from fusion_platform.study.patient_kinds import ClinicalSpec, RadiographsSpec
from fusion_platform.study.registry import RegistrySpec
from fusion_platform.study.slides import SlidesSpec
from fusion_platform.study.source import GdcSpec
from fusion_platform.study.table_kinds import ExpressionSpec, MethylationSpec, ScoresSpec

KEY_PATTERN = r"[a-z0-9][a-z0-9-]{0,63}"
_ADD_GDC = 'add a [gdc] table with projects = ["TCGA-..."]'

ModalitySpec = Annotated[
    ExpressionSpec | MethylationSpec | SlidesSpec | EmbeddingsSpec | ClinicalSpec | RadiographsSpec | ScoresSpec,
    Field(discriminator="kind"),
]


class Study(Section):
    cancer_type: str
    """The study's key, in lower-case letters, digits and hyphens. It names the partition and the model."""

    title: str | None = None
    """The report's heading."""

    note: str | None = None
    """What a reader of the results should know, shown with them."""

    synthetic: bool = False
    """Marks the data as generated, wherever results show."""

    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the folds and everything that is fitted."""

    gdc: GdcSpec | None = None
    """The GDC projects from which labels and modalities may come."""

    labels: LabelsSpec
    modalities: dict[str, ModalitySpec] = Field(min_length=1)
    fusion: FusionSpec = FusionSpec()
    evaluation: EvaluationSpec = EvaluationSpec()
    registry: RegistrySpec = RegistrySpec()

    @field_validator("cancer_type")
    @classmethod
    def _check_key(cls, key: str) -> str:
        if not re.fullmatch(KEY_PATTERN, key):
            raise ValueError(f"use up to 64 lower-case letters, digits and hyphens, not {key!r}")
        return key

    @field_validator("modalities")
    @classmethod
    def _check_names(cls, modalities: dict[str, ModalitySpec]) -> dict[str, ModalitySpec]:
        for name in modalities:
            if name in ("fused", "sample_id"):
                raise ValueError(f"the name {name!r} is reserved")
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
                raise ValueError(f"a name is a letter followed by letters, digits, - or _, not {name!r}")
        return modalities

    @field_validator("labels")
    @classmethod
    def _check_label_source(cls, labels: LabelsSpec, info: ValidationInfo) -> LabelsSpec:
        if labels.gdc_data and _lacks_gdc(info):
            raise ValueError(f"give the `path` of a table or, for the GDC's labels, {_ADD_GDC}")
        return labels

    @field_validator("modalities")
    @classmethod
    def _check_projects(cls, modalities: dict[str, ModalitySpec], info: ValidationInfo) -> dict[str, ModalitySpec]:
        remote = [name for name, spec in modalities.items() if spec.gdc]
        if remote and _lacks_gdc(info):
            raise ValueError(f"{remote[0]} comes from the GDC, so {_ADD_GDC}")
        return modalities

    @model_validator(mode="after")
    def _keep_labels_from_features(self) -> Self:
        for spec in self.modalities.values():
            spec.note_labels(self.labels, self.evaluation.subset)
        return self


def _lacks_gdc(info: ValidationInfo) -> bool:
    # A [gdc] table with faults of its own is absent from `info.data`, and has been reported already.
    return "gdc" in info.data and info.data["gdc"] is None

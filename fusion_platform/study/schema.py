"""The study file."""

import importlib
import pkgutil
import re
from typing import Any, Self

from pydantic import (
    Field,
    StrictBool,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fusion_platform.study import kinds
from fusion_platform.study.evaluation import EvaluationSpec, FusionSpec
from fusion_platform.study.external import ExternalSpec, completed
from fusion_platform.study.fields import Section, StudyPath
from fusion_platform.study.labels import LabelsSpec
from fusion_platform.study.registry import RegistrySpec
from fusion_platform.study.source import GdcSpec, ModalitySpec, SourceSpec
from fusion_platform.study.transfer import TransferSpec

KEY_PATTERN = r"[a-z0-9][a-z0-9-]{0,63}"
_ADD_GDC = 'add a [gdc] table with projects = ["TCGA-..."]'

for _module in pkgutil.iter_modules(kinds.__path__, f"{kinds.__name__}."):
    importlib.import_module(_module.name)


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

    site_robust: StrictBool = True
    """Where five or more sites or batches are known, the default learners may discount the features that differ
    between them. Inner folds of whole sites decide. `false` turns it off."""

    gene_symbols: StudyPath | None = None
    """A table of ids and their `symbol`, for each modality of genes that names none of its own."""

    gene_sets: StudyPath | None = None
    """A GMT file, for each modality of genes that names none of its own."""

    gdc: GdcSpec | None = None
    """The GDC projects from which labels and modalities may come."""

    labels: LabelsSpec
    modalities: dict[str, ModalitySpec] = Field(min_length=1)
    transfer: TransferSpec | None = None
    """Other studies in this home to learn from."""

    external: dict[str, ExternalSpec] = Field(default_factory=dict)
    """Cohorts to validate on, each with its own labels and files."""

    fusion: FusionSpec = FusionSpec()
    evaluation: EvaluationSpec = EvaluationSpec()
    registry: RegistrySpec = RegistrySpec()

    @field_validator("cancer_type")
    @classmethod
    def _check_key(cls, key: str) -> str:
        if not re.fullmatch(KEY_PATTERN, key):
            raise ValueError(f"use up to 64 lower-case letters, digits and hyphens, not {key!r}")
        return key

    @field_validator("modalities", mode="before")
    @classmethod
    def _share_gene_files(cls, modalities: Any, info: ValidationInfo) -> Any:
        def with_files(given: Any) -> Any:
            if not (isinstance(given, dict) and (spec := SourceSpec.kinds.get(str(given.get("kind"))))):
                return given
            shared = [key for key in ("gene_symbols", "gene_sets") if key in spec.model_fields and info.data.get(key)]
            return {key: info.data[key] for key in shared} | given

        return (
            {name: with_files(one) for name, one in modalities.items()} if isinstance(modalities, dict) else modalities
        )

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

    @field_validator("external", mode="before")
    @classmethod
    def _complete_cohorts(cls, cohorts: Any, info: ValidationInfo) -> Any:
        if not {"labels", "modalities"} <= info.data.keys():
            return {}  # those have faults of their own, which have been reported
        if not isinstance(cohorts, dict):
            return cohorts
        return {
            name: completed(name, one, info.data["labels"], info.data["modalities"]) for name, one in cohorts.items()
        }

    @model_validator(mode="after")
    def _check_donors(self) -> Self:
        for key in self.transfer.donors if self.transfer else ():
            if key == self.cancer_type or not re.fullmatch(KEY_PATTERN, key):
                raise ValueError(f"transfer.from takes the `cancer_type` of other studies, not {key!r}")
        return self

    @model_validator(mode="after")
    def _keep_labels_from_features(self) -> Self:
        for spec in self.modalities.values():
            spec.note_labels(self.labels, self.evaluation.subset)
        return self


def _lacks_gdc(info: ValidationInfo) -> bool:
    # A [gdc] table with faults of its own is absent from `info.data`, and has been reported already.
    return "gdc" in info.data and info.data["gdc"] is None

"""Where a study's data comes from: the user's own files, or the GDC."""

import pkgutil
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveInt,
    SerializeAsAny,
    StringConstraints,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fusion_platform.study.fields import Section, StudyPath
from fusion_platform.study.labels import LabelsSpec

GDC_API = "https://api.gdc.cancer.gov"
GdcData = Literal[
    "star_counts",
    "mirna",
    "frozen_slides",
    "diagnostic_slides",
    "methylation_27",
    "methylation_450",
    "methylation_epic",
    "methylation_epic_v2",
    "clinical",
    "mutations",
    "copy_number",
    "copy_number_absolute",
    "copy_number_ascat2",
    "copy_number_wgs",
    "proteins",
]
ProjectId = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True, min_length=1)]


class GdcSpec(Section):
    """The `[gdc]` table."""

    projects: tuple[ProjectId, ...] = Field(min_length=1)
    """The GDC's project ids, such as `TCGA-LUAD`."""

    sample_types: tuple[str, ...] | None = Field(None, min_length=1)
    """Fetch only these, such as `Primary Tumor` or `Solid Tissue Normal`. Default: all."""

    max_patients: PositiveInt | None = None
    """Use only this many patients, for a trial. They are drawn evenly from the projects."""

    consent_gb: NonNegativeFloat = 20
    """A run that has more than this many gigabytes to download stops and says how many. Raise it to agree."""

    streaming: bool = True
    """Delete each downloaded slide once it is encoded. The user's own files are never deleted."""

    connections: int = Field(4, ge=1, le=16)
    """How many files are downloaded at once."""

    client_folder: StudyPath | None = None
    """A folder that gdc-client has downloaded into. Its files are used where their MD5 agrees, and never changed."""

    token_file: StudyPath | None = None
    """A file that holds a GDC token, for controlled data. Default: the file that FUSION_GDC_TOKEN_FILE names."""

    api: str = Field(GDC_API, pattern=r"^https?://[^/@\s]+(/\S*)?$")
    """The API's address. The variable FUSION_GDC_API overrides it."""

    @field_validator("projects", "sample_types", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value


class SourceSpec(Section):
    kinds: ClassVar[dict[str, type["SourceSpec"]]] = {}
    """Every subclass that fixes its `kind`."""
    modality: ClassVar[Any]
    """The kind's `Modality`, or `module:Class` so that reading a study file imports nothing heavy."""
    gdc_data: ClassVar[tuple[GdcData, ...]] = ()

    kind: str
    """The kind of data."""

    path: StudyPath | None = None
    """A file, a folder, or a GDC cart as a folder or archive."""

    gdc: GdcData | None = None
    """Instead of `path`: what to fetch from the projects in the `[gdc]` table."""

    sheet: StudyPath | None = None
    """Says which sample each file is: a GDC sample sheet or metadata JSON, or a table of `file` and `sample_id`."""

    pattern: str | None = None
    """Use only the files whose names match, such as `*-DX*`."""

    _labels: LabelsSpec | None = None
    _subset: str | None = None

    def note_labels(self, labels: LabelsSpec, subset: str | None) -> None:
        """The study tells each modality's table where its labels come from, so that they do not become features."""
        self._labels, self._subset = labels, subset

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls.kinds.update(dict.fromkeys(get_args(cls.model_fields["kind"].annotation), cls))

    def modality_type(self) -> Any:
        return pkgutil.resolve_name(self.modality) if isinstance(self.modality, str) else self.modality

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        offered = self.gdc_data
        if self.gdc is None and self.path is None:
            raise ValueError("needs a `path`" + (f", or `gdc` with one of {', '.join(offered)}" if offered else ""))
        if self.gdc and (self.path or self.sheet):
            raise ValueError("`gdc` takes the place of `path` and `sheet`; remove one or the other")
        if self.gdc and self.gdc not in offered:
            instead = f"one of {', '.join(offered)}" if offered else "a `path`"
            raise ValueError(f"the kind {self.kind} cannot use the GDC's {self.gdc}; give {instead}")
        return self


def _of_its_kind(value: Any, info: ValidationInfo) -> Any:
    return _any_of(*SourceSpec.kinds.values()).validate_python(value, context=info.context)


@cache
def _any_of(*specs: Any) -> TypeAdapter[Any]:
    by_kind: Any = Annotated[reduce(or_, specs), Field(discriminator="kind")]
    return TypeAdapter(by_kind)


ModalitySpec = Annotated[SerializeAsAny[SourceSpec], BeforeValidator(_of_its_kind)]

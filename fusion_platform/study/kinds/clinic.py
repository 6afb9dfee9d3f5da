"""Modalities that come from the clinic."""

from typing import Literal, Self

from pydantic import Field, model_validator

from fusion_platform.study.fields import StudyPath
from fusion_platform.study.kinds.tables import TableSpec


class ClinicalSpec(TableSpec):
    modality = "fusion_platform.modalities.clinical.modality:Clinical"
    gdc_data = ("clinical",)

    kind: Literal["clinical"]

    columns: tuple[str, ...] | None = Field(None, min_length=1)
    """The variables to use. Default, for a table of up to 25: all but ids, outcomes and what `[labels]` reads."""

    exclude: tuple[str, ...] = ()
    """Further columns to leave out of that default."""

    categorical: tuple[str, ...] = ()
    """Columns whose numbers are codes, not amounts."""

    missing: tuple[str, ...] = ()
    """Values that mean "not known", such as `"999"`, besides the usual ones (`NA`, `-`, `[Not Available]`, ...)."""

    worksheet: str | None = None
    """The sheet of an Excel file. Default: the first that has an id column."""

    sample_column: str | None = None
    """The column of sample ids, where it has no usual name."""

    patient_column: str | None = None
    """The column of patient ids, where it has no usual name."""

    prune: bool = False
    """Drop the variables whose permutation importance in a forest is not positive, then train again."""

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if self.columns and self.exclude:
            raise ValueError("give `columns` or `exclude`, not both")
        if self.prune and (self.selection or "nested" in [choice.method for choice in (self.learner, *self.compare)]):
            raise ValueError(
                "`prune` chooses the variables, so it goes with neither `selection` nor the nested learner"
            )
        return self


class RadiographsSpec(TableSpec):
    modality = "fusion_platform.modalities.radiographs.modality:Radiographs"

    kind: Literal["radiographs"]

    masks: StudyPath | None = None
    """A folder of tumour masks, white on black, named as their images are. A mask is used in place of seeds."""

    bone_masks: StudyPath | None = None
    """A folder of masks of the affected bone. Distance to joint and border clarity need the bone."""

    seeds: StudyPath | None = None
    """Points for the graph cut: a table of `file`, `x`, `y`, `seed` (foreground or background) and `structure`."""

    size: int = Field(512, ge=64, le=4096)
    """Every image is resampled to this many pixels along its longer side."""

    mm_per_pixel: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Resample to this scale instead, so that lengths are physical. Needs DICOM files that state their spacing."""

"""The settings that a slide's features depend on. Fast to import."""

from dataclasses import dataclass
from typing import Literal

from fusion_platform.core.errors import FusionError

VERSION = 4
"""Raise it when a change to this package alters stored tiles, masks or features."""
READING_VERSION = 1
"""Raise this instead when a change alters the pixels or scale that some files give. Encoders stay as they are."""

DEFAULT_ENCODER = "resnet18.tv_in1k"
FINEST_MPP, COARSEST_MPP = 0.05, 100.0

Precision = Literal["auto", "int8", "fp32"]
Quality = Literal["glass", "background", "tissue"]
Stain = Literal["macenko"]


@dataclass(frozen=True)
class Recipe:
    """The fields are those of a study's `slides` modality, and are described there."""

    tile_size: int = 512
    mpp: float = 0.5
    precision: Precision = "auto"
    quality: Quality = "glass"
    remove_pen: bool = True
    stain: Stain | None = None

    @property
    def keeps_to_cpu(self) -> bool:
        return self.precision == "int8"


def check_scale(mpp: float | None, where: str = "mpp") -> float | None:
    """Return `mpp`, or raise an error that names `where` if it is out of range."""
    if mpp is not None and not FINEST_MPP <= mpp <= COARSEST_MPP:
        raise FusionError(f"{where} must be from {FINEST_MPP:g} to {COARSEST_MPP:g} microns per pixel, not {mpp:g}.")
    return mpp

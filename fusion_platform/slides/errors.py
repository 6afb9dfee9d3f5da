from fusion_platform.core.errors import FusionError


class UnusableSlide(FusionError):
    """The slide's file is at fault. The message leaves out the file's name, which the caller adds."""


class UnknownScale(UnusableSlide):
    """The slide has no plausible microns per pixel. The user can fix that by stating them."""


class RefusedByOpenSlide(UnusableSlide):
    """OpenSlide gives the same error for a failing disk as for a damaged file, so another try may succeed."""


class FalseColours(UnusableSlide):
    """The file names the wrong colour space for its tiles. Another decoder may get past that."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(
            reason or "it decodes in false colours, since it names the wrong colour space; export it again"
        )


NOT_IN_COLOUR = "it is a greyscale or fluorescence image, not a colour brightfield one"
TOO_LARGE_UNTILED = "it is too large for a plain image; convert it to a tiled, pyramidal TIFF"


def damaged_tile(x: int, y: int, level_width: int, cause: Exception) -> UnusableSlide:
    return UnusableSlide(
        f"the file is damaged: the tile at x={x}, y={y} of its {level_width} px wide level is unreadable ({cause})"
    )

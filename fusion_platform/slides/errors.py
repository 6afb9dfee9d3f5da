from fusion_platform.core.errors import FusionError


class UnusableSlide(FusionError):
    """The slide's file is at fault. The message leaves out the file's name, which the caller adds."""


class UnknownScale(UnusableSlide):
    """The slide has no plausible microns per pixel. The user can fix that by stating them."""


class RefusedByOpenSlide(UnusableSlide):
    """OpenSlide gives the same error for a failing disk as for a damaged file, so another try may succeed."""

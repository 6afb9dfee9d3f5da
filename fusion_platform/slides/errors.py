from fusion_platform.core.errors import FusionError


class UnusableSlide(FusionError):
    """A fault of the file itself. The message leaves out the file's name."""


class UnknownScale(UnusableSlide):
    """The one such fault that the user can mend, by stating the scale."""


class RefusedByOpenSlide(UnusableSlide):
    """OpenSlide reports a failing disk as it does a damaged file, so another try may succeed."""

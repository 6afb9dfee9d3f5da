from collections.abc import Iterable


class FusionError(Exception):
    """A fault that the user can mend. Its message names the cause and is shown without a traceback."""


class SourceDown(OSError):
    """The source, the network or the disk has failed. It ends the run: going on would train on what is left."""


class Unavailable(FusionError):
    """The source serves its other files, but not this one. A run goes on without it."""


def some_of(values: Iterable[str], most: int = 5) -> str:
    """A short, stable listing for a message: `a, b, c and 4 more`."""
    ordered = sorted(values)
    rest = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + rest

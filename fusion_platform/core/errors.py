from collections.abc import Iterable


class FusionError(Exception):
    """An error that the user can fix. Its message names the cause and is shown without a traceback."""


class SourceDown(OSError):
    """A data source, the network or the disk failed. The run ends, since it would otherwise train on partial data."""


class Unavailable(FusionError):
    """The source serves its other files, but not this one. A run goes on without it."""


def some_of(values: Iterable[str], most: int = 5) -> str:
    """A short, stable listing for a message: `a, b, c and 4 more`."""
    ordered = sorted(values)
    rest = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + rest


def causes(error: BaseException | None) -> list[BaseException]:
    """The error and those that led to it, outermost first."""
    chain = []
    while error and error not in chain:  # the chain can be a cycle, since Dagster re-raises from its own wrapper
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain

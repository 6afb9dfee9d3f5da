"""Python's garbage collector, in the processes that are ours."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_fully_seldom() -> None:
    """Imports create a million long-lived objects, and each full collection would look through them all."""
    gc.set_threshold(700, 10, 1000)


@contextmanager
def uncollected() -> Iterator[None]:
    """For a block that mostly imports. Garbage collections would add a tenth to its time, and free nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

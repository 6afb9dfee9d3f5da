"""Python's garbage collector, in the processes that are ours."""

import gc


def collect_fully_seldom() -> None:
    """Imports create a million long-lived objects, and each full collection would look through them all."""
    gc.set_threshold(700, 10, 1000)

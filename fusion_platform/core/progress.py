"""Progress bars on a terminal, plain lines in a log."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 15

console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


@contextmanager
def meter(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with (done, total) as the work goes on."""
    if console.is_terminal:
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True) as bars:
            bar = bars.add_task(escape(description), total=None)
            yield lambda done, total: bars.update(bar, completed=done, total=total)
        return

    last_line = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            console.print(f"{description}: {done} of {total}")
            last_line = time.monotonic()

    yield log


def track(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield the items while showing progress."""
    with meter(description) as report:
        report(0, total)
        for done, item in enumerate(items, start=1):
            yield item
            report(done, total)

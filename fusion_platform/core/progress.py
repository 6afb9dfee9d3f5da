"""Progress bars on a terminal and in a notebook, plain lines in a log."""

import html
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")
Report = Callable[[int, int], None]
SECONDS_BETWEEN_LINES = 15
SECONDS_BETWEEN_UPDATES = 0.2
"""Jupyter drops the output of a cell that sends too much of it."""

console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


def meter(description: str) -> AbstractContextManager[Report]:
    """Yields a function to call with (done, total) as the work goes on."""
    show = _in_notebook if console.is_jupyter else _on_terminal if console.is_terminal else _in_log
    return show(description)


def track(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield the items while showing progress."""
    with meter(description) as report:
        report(0, total)
        for done, item in enumerate(items, start=1):
            yield item
            report(done, total)


@contextmanager
def _on_terminal(description: str) -> Iterator[Report]:
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True) as bars:
        bar = bars.add_task(escape(description), total=None)
        yield lambda done, total: bars.update(bar, completed=done, total=total)


@contextmanager
def _in_notebook(description: str) -> Iterator[Report]:
    """A plain HTML bar, since Rich's needs the widgets extension. Like a terminal's, it goes when the work is done."""
    from IPython.display import DisplayHandle

    handle = DisplayHandle()
    handle.display({"text/plain": description}, raw=True)

    def draw(done: int, total: int) -> None:
        bar = f'<progress value="{done}" max="{total}"></progress> {html.escape(description)}: {done} of {total}'
        handle.update({"text/html": bar, "text/plain": f"{description}: {done} of {total}"}, raw=True)

    try:
        yield _at_most_every(SECONDS_BETWEEN_UPDATES, draw, at_once=True)
    finally:
        handle.update({"text/html": "", "text/plain": ""}, raw=True)


@contextmanager
def _in_log(description: str) -> Iterator[Report]:
    yield _at_most_every(SECONDS_BETWEEN_LINES, lambda done, total: console.print(f"{description}: {done} of {total}"))


def _at_most_every(seconds: float, report: Report, at_once: bool = False) -> Report:
    due = time.monotonic() + (0 if at_once else seconds)

    def when_due(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            report(done, total)
            due = time.monotonic() + seconds

    return when_due

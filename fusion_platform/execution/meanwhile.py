"""Gives work to the cores that would be idle while this process does something else."""

import importlib
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event, Thread
from typing import Any

import cloudpickle

from fusion_platform.core.collector import collect_fully_seldom
from fusion_platform.execution.process import Lost, Task, run_apart
from fusion_platform.execution.settings import cluster_address, process_count

Call = Callable[[], Any]
MOST_WORKERS = 8
"""More would seldom find work."""


def start_workers(*modules: str) -> None:
    """Have the workers start and import these modules, so that their first tasks need not wait for that."""
    if not cluster_address() and (count := min(process_count(0), MOST_WORKERS)) > 1:
        for _ in range(count):
            Thread(target=run_apart, args=(Task(partial(_load, modules)), 1, None, lambda: False), daemon=True).start()


@contextmanager
def on_other_cores() -> Iterator[Callable[[Call], Call]]:
    """Yield a function that starts a call in a worker, and returns another call, which waits for the result.

    With one core, or if the worker is lost, the call is made here when its result is asked for.
    """
    others, stop = min(process_count(0) - 1, MOST_WORKERS), Event()
    threads = ThreadPoolExecutor(max(others, 1))

    def start(call: Call) -> Call:
        # Pickled at once, since the caller goes on working with what the call refers to.
        future = threads.submit(run_apart, Task(partial(_run, cloudpickle.dumps(call))), 1, None, stop.is_set)
        return lambda: call() if isinstance(future.result(), Lost) else future.result()

    try:
        yield start if others else lambda call: call
    finally:
        stop.set()
        threads.shutdown(cancel_futures=True)


def _load(modules: tuple[str, ...]) -> None:
    collect_fully_seldom()
    for name in modules:
        importlib.import_module(name)


def _run(pickled: bytes) -> Any:
    return pickle.loads(pickled)()

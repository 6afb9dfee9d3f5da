"""Runs each task in a separate, reusable process, so that a crash or a hang costs only that task."""

import atexit
import os
import signal
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fusion_platform.core.home import fusion_home
from fusion_platform.execution.settings import stall_seconds
from fusion_platform.execution.worker import Worker, WorkerEnded

IDLE_SECONDS = 300
IDLE_SECONDS_ON_GPU = 15
"""Short, since an idle process keeps its share of the card's memory."""
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS",
)

Outcomes = Generator[tuple[int, Any], None, None]
"""Yields (task's index, its result or `Lost`) as tasks finish, and raises the first error. Closing it stops them."""

_idle: dict[str | None, list[Worker]] = defaultdict(list)
"""Workers that wait for a task, by their CUDA_VISIBLE_DEVICES."""
os.register_at_fork(after_in_child=_idle.clear)  # a forked process must not share its parent's workers
_is_apart = False


@dataclass(frozen=True)
class Lost:
    """Takes the place of a result when the task's process crashed, hung or was killed."""

    reason: str


@dataclass(frozen=True)
class Task:
    call: Callable[[], Any]
    memory: int = 0
    """About how many bytes of data it holds at its peak."""
    # Processes are reused, and on a cluster they serve several launches, so each task brings its launch's settings.
    home: Path = field(default_factory=fusion_home)
    folder: Path = field(default_factory=Path.cwd)
    stall_seconds: int = field(default_factory=stall_seconds)


def run_apart(task: Task, threads: int, gpus: str | None, is_abandoned: Callable[[], bool]) -> Any:
    """Run a task in a worker process, and return its result or `Lost`. None for `gpus` keeps CUDA_VISIBLE_DEVICES."""
    if is_abandoned():
        raise CancelledError
    worker = _free_worker(gpus, is_abandoned)
    try:
        result = worker.run(partial(_run_task, task, threads), is_abandoned)
    except WorkerEnded:
        return Lost(_cause(worker.process.returncode, task))
    _idle[gpus].append(worker)
    return result


@atexit.register
def stop_idle_workers() -> None:
    for workers in list(_idle.values()):
        while workers:
            workers.pop().stop()


def is_apart() -> bool:
    """Whether this code runs in a worker process."""
    return _is_apart


@contextmanager
def watched() -> Iterator[Callable[..., None]]:
    """Yield a function to call on any progress. After FUSION_STALL_SECONDS without a call, the task is ended as hung.

    SIGALRM has no handler, so the kernel ends the process even if native code holds the interpreter lock.
    """
    seconds = stall_seconds()

    def set_alarm(delay: int) -> None:
        if _is_apart:
            signal.alarm(delay)

    set_alarm(seconds)
    try:
        yield lambda *_: set_alarm(seconds)
    finally:
        set_alarm(0)


def _free_worker(gpus: str | None, is_abandoned: Callable[[], bool]) -> Worker:
    while _idle[gpus]:
        with suppress(IndexError, WorkerEnded):  # another thread took the last one, or it ended while idle
            worker = _idle[gpus].pop()
            worker.run(os.getpid, is_abandoned)  # shows that it is alive, and restarts its idle timer
            return worker
    environment = dict.fromkeys(_THREAD_LIMITS, "1") | ({} if gpus is None else {"CUDA_VISIBLE_DEVICES": gpus})
    return Worker(environment, IDLE_SECONDS_ON_GPU if gpus else IDLE_SECONDS)


def _run_task(task: Task, threads: int) -> Any:
    global _is_apart
    _is_apart = True
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # the parent may ignore it, which a child inherits
    os.environ.update(
        FUSION_HOME=str(task.home), FUSION_WORKERS=str(threads), FUSION_STALL_SECONDS=str(task.stall_seconds)
    )
    with suppress(OSError):  # another machine may not have it
        os.chdir(task.folder)
    return task.call()


def _cause(status: int, task: Task) -> str:
    """Why a process ended, from its exit status. A negative status is the number of a signal."""
    if status == -signal.SIGALRM:
        return f"hung (no progress in {task.stall_seconds} s; FUSION_STALL_SECONDS sets the limit)"
    if status == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    names = {-number: number.name for number in signal.Signals}
    return f"crashed ({names.get(status, f'exit status {status}')})"

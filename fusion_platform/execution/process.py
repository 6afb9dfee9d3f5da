"""Runs one task in a process apart, so that a crash or a hang costs that task and no other.

A pool of several processes breaks as a whole when one of them dies. Each pool here therefore has a single process.
"""

import os
import re
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from fusion_platform.core.home import fusion_home
from fusion_platform.execution.settings import stall_seconds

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

_idle: dict[str | None, list[Any]] = defaultdict(list)
"""Pools that wait for a task, by the GPUs that they see."""
_is_apart = False


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a task whose process ended."""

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
    """The task's result, or `Lost`. `gpus` is its CUDA_VISIBLE_DEVICES, or None to leave that as it is."""
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    if is_abandoned():
        raise CancelledError
    pool, future = _submit(gpus, partial(_serve, task, threads))
    try:
        while not wait([future], timeout=0.2).done:
            if is_abandoned():
                raise CancelledError
        result = future.result()
    except BaseException as error:
        pool.shutdown(kill_workers=True)
        if isinstance(error, TerminatedWorkerError):
            return Lost(_cause(str(error), task))
        raise
    _idle[gpus].append(pool)
    return result


def is_apart() -> bool:
    """Whether this is a task's process."""
    return _is_apart


@contextmanager
def watched() -> Iterator[Callable[..., None]]:
    """Yield a function to call on any progress. A task that goes FUSION_STALL_SECONDS without is ended as hung.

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


def _submit(gpus: str | None, call: Callable[[], Any]) -> tuple[Any, Future[Any]]:
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    while _idle[gpus]:
        # Another thread may be first, and a process that died while idle is no fault of this task's.
        with suppress(IndexError, BrokenProcessPool):
            pool = _idle[gpus].pop()
            return pool, pool.submit(call)
    environment = dict.fromkeys(_THREAD_LIMITS, "1") | ({} if gpus is None else {"CUDA_VISIBLE_DEVICES": gpus})
    environment["PYTHONFAULTHANDLER"] = os.environ.get("PYTHONFAULTHANDLER", "")  # loky would print a "Fatal" stack
    timeout = IDLE_SECONDS_ON_GPU if gpus else IDLE_SECONDS
    pool = ProcessPoolExecutor(1, timeout=timeout, env=environment, initializer=_begin, initargs=(os.getpid(),))
    # The process inherits this mask, so a Ctrl-C during its start-up prints no traceback.
    resource_tracker.ensure_running()  # first, since starting it unblocks the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return pool, pool.submit(call)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _begin(parent: int) -> None:
    from joblib.externals.loky import process_executor

    global _is_apart
    _is_apart = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent ends us
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    # loky would take a cached matrix, or the import of PyTorch, for a leak and start the process again.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _serve(task: Task, threads: int) -> Any:
    os.environ.update(
        FUSION_HOME=str(task.home), FUSION_WORKERS=str(threads), FUSION_STALL_SECONDS=str(task.stall_seconds)
    )
    with suppress(OSError):  # another machine may not have it
        os.chdir(task.folder)
    return task.call()


def _cause(message: str, task: Task) -> str:
    """loky gives the exit status only within its message, as in `{SIGSEGV(-11)}`."""
    status = found[1] if (found := re.search(r"exit codes of the workers are \{(.+)\}", message)) else "status unknown"
    if status.startswith("SIGALRM"):
        return f"hung (no progress in {task.stall_seconds} s; FUSION_STALL_SECONDS sets the limit)"
    if status.startswith("SIGKILL"):
        return "was killed, perhaps for lack of memory"
    return f"crashed ({status.split('(')[0] if status.startswith('SIG') else status})"

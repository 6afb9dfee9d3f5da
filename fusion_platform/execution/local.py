"""This machine's cores and GPUs as an executor."""

import os
import shutil
import socket
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any

from filelock import FileLock, Timeout

from fusion_platform.execution.executor import Outcomes
from fusion_platform.execution.process import Task, run_apart
from fusion_platform.execution.settings import process_count, worker_count

_Runner = Callable[[Task, Event], Any]


class LocalCores:
    def run(self, tasks: Sequence[Task], gpu: bool, sizes: Sequence[int] | None) -> Outcomes:
        cores, numbered = worker_count(), list(enumerate(tasks))
        lanes = process_count(max(task.memory for task in tasks))
        if gpu and (cards := visible_gpus()):
            lanes = min(len(cards), len(tasks), lanes)
            yield from _side_by_side(numbered, lanes, partial(_on_a_gpu, cards, cores // lanes))
            return
        wide = outsized(sizes, cores) if sizes else 0
        yield from _side_by_side(numbered[:wide], 1, partial(_on_cores, cores))
        yield from _side_by_side(numbered[wide:], lanes, partial(_on_cores, cores // lanes if sizes else 1))


def outsized(sizes: Sequence[int], cores: int) -> int:
    """How many of the first and largest tasks would each outlast all that follow, and so get every core in turn."""
    remaining = sum(sizes)
    for place, size in enumerate(sizes):
        if size * cores <= remaining:
            return place
        remaining -= size
    return len(sizes)


def visible_gpus() -> list[str]:
    """Asks the driver's own tool, since PyTorch takes seconds to import."""
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], capture_output=True)
    if listing.returncode:
        return []
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", listing.stdout.decode())
    return [card for card in chosen.replace(",", " ").split() if card != "-1"]


def _side_by_side(tasks: list[tuple[int, Task]], lanes: int, run: _Runner) -> Outcomes:
    threads, stop = ThreadPoolExecutor(lanes), Event()
    try:
        places = {threads.submit(run, task, stop): place for place, task in tasks}
        for future in as_completed(places):
            yield places[future], future.result()
    finally:
        stop.set()
        threads.shutdown(cancel_futures=True)


def _on_cores(threads: int, task: Task, stop: Event) -> Any:
    return run_apart(task, threads, None, stop.is_set)


def _on_a_gpu(cards: list[str], threads: int, task: Task, stop: Event) -> Any:
    """One task per card, over all the studies of a FUSION_HOME. A lock goes with its process, however that ends."""
    while not stop.is_set():
        for card in cards:
            lock = FileLock(task.home / "locks" / f"{socket.gethostname()}-gpu-{card.replace('/', '-')}")
            with suppress(Timeout), lock.acquire(blocking=False):
                return run_apart(task, threads, card, stop.is_set)
        stop.wait(0.2)
    raise CancelledError

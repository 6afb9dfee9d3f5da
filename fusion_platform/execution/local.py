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

GPU_MIB_PER_TASK = 16_000
"""A task holds its encoder twice, in 16 and in 32 bits, which for the largest ViTs comes to about 10 GB."""
THREADS_PER_GPU_TASK = 4
"""Several processes feed a card, since one's threads share the interpreter lock, and it pauses to find masks."""

_Runner = Callable[[Task, Event], Any]


class LocalCores:
    def run(self, tasks: Sequence[Task], gpu: bool, sizes: Sequence[int] | None) -> Outcomes:
        cores, numbered = worker_count(), list(enumerate(tasks))
        lanes = process_count(max(task.memory for task in tasks))
        if gpu and (seats := gpu_seats()):
            cards = len({card for card, _ in seats})
            lanes = min(len(seats), max(cards, cores // THREADS_PER_GPU_TASK), len(tasks), lanes)
            yield from _side_by_side(numbered, lanes, partial(_on_a_gpu, seats, cores // lanes))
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


def gpu_seats() -> list[tuple[str, int]]:
    """A card and a number for each task that the visible GPUs have memory for, emptiest cards first.

    It asks the driver's own tool, since PyTorch takes seconds to import.
    """
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index,memory.total", "--format=csv,noheader,nounits"]
    listing = subprocess.run(query, capture_output=True, text=True)
    if listing.returncode:
        return []
    memory = dict(line.split(", ") for line in listing.stdout.splitlines())
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(memory))
    cards = [card for card in chosen.replace(",", " ").split() if card != "-1"]
    # CUDA may number the cards otherwise than this tool does, and a MIG slice has only a part of one.
    least = min((int(mib) if mib.isdigit() else 0 for mib in memory.values()), default=0)
    each = 1 if "MIG" in chosen else max(least // GPU_MIB_PER_TASK, 1)
    return [(card, number) for number in range(each) for card in cards]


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


def _on_a_gpu(seats: list[tuple[str, int]], threads: int, task: Task, stop: Event) -> Any:
    """One task per seat, over all the studies of a FUSION_HOME. A lock goes with its process, however that ends."""
    while not stop.is_set():
        for card, number in seats:
            lock = FileLock(task.home / "locks" / f"{socket.gethostname()}-gpu-{card.replace('/', '-')}-{number}")
            with suppress(Timeout), lock.acquire(blocking=False):
                return run_apart(task, threads, card, stop.is_set)
        stop.wait(0.2)
    raise CancelledError

"""Runs tasks on this machine's cores and GPUs."""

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

from fusion_platform.execution.process import Outcomes, Task, run_apart
from fusion_platform.execution.settings import process_count, worker_count
from fusion_platform.slides.devices import is_apple_silicon

GPU_MIB_PER_TASK = 16_000
"""Room for the largest ViTs with full batches. On a smaller card, the one task halves its batches until they fit."""
THREADS_PER_GPU_TASK = 4
"""One process cannot keep a GPU busy: its threads share the interpreter lock, and it pauses to compute masks."""


def run_locally(tasks: Sequence[Task], gpu: bool, sizes: Sequence[int] | None) -> Outcomes:
    """Start the tasks in order, on GPUs if `gpu` and there are any. Tasks that have `sizes` can use several threads."""
    cores, numbered = worker_count(), list(enumerate(tasks))
    at_once = process_count(max(task.memory for task in tasks))
    if gpu and (seats := gpu_seats()):
        cards = len({card for card, _ in seats})
        at_once = min(len(seats), max(cards, cores // THREADS_PER_GPU_TASK), len(tasks), at_once)
        yield from _in_parallel(numbered, at_once, partial(_on_a_gpu, seats, cores // at_once))
        return
    large = outsized(sizes, cores) if sizes else 0
    yield from _in_parallel(numbered[:large], 1, partial(_on_cores, cores))
    yield from _in_parallel(numbered[large:], at_once, partial(_on_cores, cores // at_once if sizes else 1))


def outsized(sizes: Sequence[int], cores: int) -> int:
    """How many leading tasks, of sizes in falling order, would outlast all the rest on one core, and so get all."""
    remaining = sum(sizes)
    for place, size in enumerate(sizes):
        if size * cores <= remaining:
            return place
        remaining -= size
    return len(sizes)


def gpu_seats() -> list[tuple[str, int]]:
    """A (GPU, slot number) for each task that the visible GPUs have memory for: every GPU's slot 0 comes first.

    It asks nvidia-smi, since PyTorch takes seconds to import.
    """
    if is_apple_silicon():
        return [("mps", 0)] if os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") else []
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index,memory.total,compute_mode", "--format=csv,noheader,nounits"]
    listing = subprocess.run(query, capture_output=True, text=True)
    if listing.returncode:
        return []
    memory = dict(line.split(", ")[:2] for line in listing.stdout.splitlines())
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(memory))
    cards = [card for card in chosen.replace(",", " ").split() if card != "-1"]
    # Go by the smallest GPU, since CUDA and nvidia-smi may number them differently.
    least = min((int(mib) if mib.isdigit() else 0 for mib in memory.values()), default=0)
    # A MIG slice gets one task, and so does a card that admits one process.
    each = 1 if "MIG" in chosen or "Exclusive" in listing.stdout else max(least // GPU_MIB_PER_TASK, 1)
    return [(card, number) for number in range(each) for card in cards]


def _in_parallel(tasks: list[tuple[int, Task]], at_once: int, run: Callable[[Task, Event], Any]) -> Outcomes:
    threads, stop = ThreadPoolExecutor(at_once), Event()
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
    """Wait for a free seat and run there. Seats are file locks, shared by all studies and freed if the holder dies."""
    while not stop.is_set():
        for card, number in seats:
            lock = FileLock(task.home / "locks" / f"{socket.gethostname()}-gpu-{card.replace('/', '-')}-{number}")
            with suppress(Timeout), lock.acquire(blocking=False):
                return run_apart(task, threads, card, stop.is_set)
        stop.wait(0.2)
    raise CancelledError

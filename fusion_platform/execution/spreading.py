"""Maps a function over items, in processes or threads. Results never depend on the number of workers."""

import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache, partial
from threading import Lock
from typing import Any, TypeVar

from fusion_platform.core.errors import FusionError
from fusion_platform.core.progress import console, track
from fusion_platform.execution.local import run_locally
from fusion_platform.execution.memory import DECODING_BYTES
from fusion_platform.execution.process import Lost, Outcomes, Task, is_apart, run_apart
from fusion_platform.execution.settings import cluster_address, worker_count

T = TypeVar("T")
R = TypeVar("R")
_all_cores = Lock()


def in_processes(
    function: Callable[[T], R], items: Sequence[T], description: str, *, gpu: bool = False, memory: int = 0
) -> list[R]:
    """Return `function(item)` for each item, in order. Both must pickle. A task that crashes twice ends the run.

    `gpu` says that the function uses one if it finds one. `memory` is about how many bytes a call holds at its peak.
    """
    if is_apart() or not (gpu or cluster_address() or (len(items) > 1 and worker_count() > 1)):
        return list(track((_on_one_thread(function, item) for item in items), len(items), description))
    results = _spread(function, items, description, gpu, memory, None)
    for result in results:
        if isinstance(result, Lost):
            raise FusionError(f"{description}: {result.reason}. Finished work is kept.")
    return results


def guarded(
    function: Callable[[T], R], sizes: Mapping[T, int], description: str, *, gpu: bool = False, memory: int = 0
) -> dict[T, R | Lost]:
    """Return `function(item)` for each key of `sizes`, or `Lost` where it crashed or hung twice. For native decoders.

    The function never runs in this process. It may use `worker_count()` threads, and `watched()` to have hangs caught.
    `memory` is about how many bytes a call holds besides what it decodes.
    """
    items = largest_first(sizes)
    results = _spread(function, items, description, gpu, DECODING_BYTES + memory, [sizes[item] for item in items])
    return dict(zip(items, results, strict=True))


def guarded_here(call: Callable[[], R]) -> R | Lost:
    """As `guarded` for one call, but tried once and never on a cluster. Calls from several threads run in turn."""
    with _all_cores:
        return run_apart(Task(call), worker_count(), None, lambda: False)


def largest_first(sizes: Mapping[T, int]) -> list[T]:
    """The order in which `guarded` starts its items, so that no large one is left for the end."""
    return sorted(sizes, key=lambda item: -sizes[item])


def in_threads(function: Callable[[T], R], items: Sequence[T], description: str) -> list[R]:
    """Return `function(item)` for each item, in order. For work that waits on disks or runs in native code."""
    with ThreadPoolExecutor(worker_count()) as pool:
        return list(track(pool.map(function, items), len(items), description))


def _spread(
    function: Callable[[T], R],
    items: Sequence[T],
    description: str,
    gpu: bool,
    memory: int,
    sizes: Sequence[int] | None,
) -> list[Any]:
    if not items:
        return []
    tasks = [Task(partial(_on_one_thread, function, item), memory) for item in items]
    with closing(_start(tasks, gpu, sizes)) as outcomes:
        results = dict(track(outcomes, len(tasks), description))
    lost = [place for place in range(len(tasks)) if isinstance(results[place], Lost)]
    # Lost tasks are retried last, and on one machine singly, since tasks running together may have used up the memory.
    batches = [lost] if lost and cluster_address() else [[place] for place in lost]
    for batch in batches:
        for place in batch:
            console.print(f"{description}: a task's process {results[place].reason}. Trying it again.")
        with closing(_start([tasks[p] for p in batch], gpu, sizes and [sizes[p] for p in batch])) as outcomes:
            for number, result in outcomes:
                again = isinstance(result, Lost)
                results[batch[number]] = Lost(f"tried twice, its process {result.reason}") if again else result
    return [results[place] for place in range(len(tasks))]


def _start(tasks: Sequence[Task], gpu: bool, sizes: Sequence[int] | None) -> Outcomes:
    if (address := cluster_address()) and not is_apart():
        from fusion_platform.execution.cluster import run_on_cluster

        return run_on_cluster(address, tasks, gpu)
    return run_locally(tasks, gpu, sizes)


def _on_one_thread(function: Callable[[T], R], item: T) -> R:
    if not is_apart():  # a worker's limits are in its environment
        import scipy.linalg  # noqa: F401  # it has a BLAS of its own, and only a loaded one can be limited
    # Threaded BLAS sums in another order, which would make results depend on the number of workers.
    with _thread_pools(len(sys.modules)).limit(limits=1):
        return function(item)


@lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> Any:
    """The loaded libraries' thread pools. The search is slow, so it is repeated only after further imports."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()

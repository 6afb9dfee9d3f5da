"""The ways in which the platform maps a function over items. None of them lets the number of workers show."""

import multiprocessing
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache, partial
from threading import Lock
from typing import Any, TypeVar

from fusion_platform.core.errors import FusionError
from fusion_platform.core.progress import console, track
from fusion_platform.execution.executor import Executor
from fusion_platform.execution.local import LocalCores
from fusion_platform.execution.memory import DECODING_BYTES
from fusion_platform.execution.process import Lost, Task, is_apart, run_apart
from fusion_platform.execution.settings import cluster_address, worker_count

T = TypeVar("T")
R = TypeVar("R")
_all_cores = Lock()


def in_processes(
    function: Callable[[T], R], items: Sequence[T], description: str, *, gpu: bool = False, memory: int = 0
) -> list[R]:
    """For work that holds the interpreter lock, and of which every result is needed. Both arguments must pickle.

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
    function: Callable[[T], R], sizes: Mapping[T, int], description: str, *, gpu: bool = False
) -> dict[T, R | Lost]:
    """For files that native code decodes. One that ends its process twice is `Lost`, and the others go on.

    The function never runs in this process. It may use `worker_count()` threads, and `watched()` to have hangs caught.
    """
    items = largest_first(sizes)
    results = _spread(function, items, description, gpu, DECODING_BYTES, [sizes[item] for item in items])
    return dict(zip(items, results, strict=True))


def guarded_here(call: Callable[[], R]) -> R | Lost:
    """As `guarded` for one file, but tried once and never on a cluster. A server's threads take turns."""
    if multiprocessing.current_process().daemon:  # a worker of the caller's own pool, which may have no children
        return call()
    with _all_cores:
        return run_apart(Task(call), worker_count(), None, lambda: False)


def largest_first(sizes: Mapping[T, int]) -> list[T]:
    """The order in which `guarded` starts its items, so that no large one is left for the end."""
    return sorted(sizes, key=lambda item: -sizes[item])


def in_threads(function: Callable[[T], R], items: Sequence[T], description: str) -> list[R]:
    """For work that waits on disks or runs in native code. It stays in this process."""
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
    executor, tasks = _executor(), [Task(partial(_on_one_thread, function, item), memory) for item in items]
    with closing(executor.run(tasks, gpu, sizes)) as outcomes:
        results = dict(track(outcomes, len(tasks), description))
    lost = [place for place in range(len(tasks)) if isinstance(results[place], Lost)]
    # After the others, and here one at a time: the cause may have been the memory that its neighbours took.
    batches = [lost] if lost and cluster_address() else [[place] for place in lost]
    for batch in batches:
        for place in batch:
            console.print(f"{description}: a task's process {results[place].reason}. Trying it again.")
        with closing(executor.run([tasks[p] for p in batch], gpu, sizes and [sizes[p] for p in batch])) as outcomes:
            for number, result in outcomes:
                again = isinstance(result, Lost)
                results[batch[number]] = Lost(f"tried twice, its process {result.reason}") if again else result
    return [results[place] for place in range(len(tasks))]


def _executor() -> Executor:
    if (address := cluster_address()) and not is_apart():
        from fusion_platform.execution.cluster import DaskCluster

        return DaskCluster(address)
    return LocalCores()


def _on_one_thread(function: Callable[[T], R], item: T) -> R:
    # Threaded BLAS sums in another order, which would make results depend on the number of workers.
    with _thread_pools(len(sys.modules)).limit(limits=1):
        return function(item)


@lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> Any:
    """Finding them takes longer than a small step, and only an import brings a new one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()

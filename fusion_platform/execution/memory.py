"""How many tasks fit into this machine's memory at once."""

from collections.abc import Iterator
from pathlib import Path

import psutil

PROCESS_BYTES = 500_000_000
"""A task's process with its libraries loaded, before any data."""
DECODING_BYTES = 1_500_000_000
"""The most that reading and encoding one slide or image adds to that."""
_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def tasks_that_fit(task_bytes: int) -> int:
    """How many tasks that each hold `task_bytes` of data fit into the free memory; at least 1."""
    own = psutil.Process().memory_info().rss
    free = min([psutil.virtual_memory().available, *(limit - own for limit in _cgroup_limits())])
    return max(1, free // (PROCESS_BYTES + task_bytes))


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of our cgroup and its parents. In a container or Slurm job, psutil sees the whole host."""
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controller, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            file = _CGROUPS / controller / folder / ("memory.limit_in_bytes" if controller else "memory.max")
            if file.exists() and (limit := file.read_text().strip()).isdecimal():
                yield int(limit)

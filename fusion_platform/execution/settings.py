"""The environment variables that say where work runs."""

import os

from fusion_platform.core.errors import FusionError
from fusion_platform.execution.memory import tasks_that_fit

STALL_SECONDS = 900


def worker_count() -> int:
    """How many cores this process may keep busy. Inside a task, that is the task's share."""
    import joblib

    return _whole_number("FUSION_WORKERS") or int(joblib.cpu_count())


def process_count(task_bytes: int) -> int:
    """How many tasks of that size may run at once: one a core, if the memory allows. FUSION_WORKERS overrules that."""
    return _whole_number("FUSION_WORKERS") or min(worker_count(), tasks_that_fit(task_bytes))


def stall_seconds() -> int:
    """How long a decoder may go without progress before it counts as hung."""
    return _whole_number("FUSION_STALL_SECONDS") or STALL_SECONDS


def cluster_address() -> str | None:
    """A Dask scheduler's address, or the path of its scheduler file."""
    return os.environ.get("FUSION_CLUSTER", "").strip() or None


def is_scheduler_file(address: str) -> bool:
    return "://" not in address and ("/" in address or ":" not in address)


def _whole_number(variable: str) -> int | None:
    setting = os.environ.get(variable, "").strip()
    if setting and not (setting.isdecimal() and 1 <= int(setting) < 10**9):
        raise FusionError(f"{variable} must be a whole number from 1, not {setting!r}.")
    return int(setting) if setting else None

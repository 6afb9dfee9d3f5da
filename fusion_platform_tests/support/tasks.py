"""Functions for workers to run, some of which end their process as native code would."""

import ctypes
import os
import resource
import time
from pathlib import Path

import psutil

from fusion_platform.core.errors import FusionError
from fusion_platform.execution import watched, worker_count


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def hang():
    """In native code, and holding the interpreter lock."""
    ctypes.PyDLL(None).sleep(600)


def decode(path):
    """Does what the file's name says, and adds this process's id to the file."""
    with path.open("a") as file:
        file.write(f"{os.getpid()}\n")
    with watched() as progress:
        if path.name == "crashes" or (path.name == "crashes once" and len(tries(path)) == 1):
            segfault()
        if path.name == "hangs":
            hang()
        if path.name == "refuses":
            raise FusionError("refused")
        if path.name.startswith("waits"):
            while not path.with_name("go").exists():
                progress(time.sleep(0.05))
        for _ in range(15 if path.name == "slow" else 0):
            progress(time.sleep(0.1))
    return path.name


def tries(path):
    """The processes that have taken up a file."""
    return list(map(int, Path(path).read_text().split())) if path.exists() else []


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def surroundings(_):
    import numpy  # noqa: F401
    import polars
    from threadpoolctl import threadpool_info

    start = time.time()
    time.sleep(0.2)
    return {
        "threads": worker_count(),
        "library threads": {polars.thread_pool_size(), *(pool["num_threads"] for pool in threadpool_info())},
        "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "home": os.environ["FUSION_HOME"],
        "span": (start, time.time()),
    }

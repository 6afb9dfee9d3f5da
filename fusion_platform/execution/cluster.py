"""Runs tasks on a Dask cluster. Each thread of a Dask worker hands its tasks to a child process."""

import os
import pickle
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle

from fusion_platform.core.errors import FusionError, SourceDown
from fusion_platform.core.home import fusion_home
from fusion_platform.core.keys import code_key
from fusion_platform.core.progress import console
from fusion_platform.execution.process import Lost, Outcomes, Task, run_apart
from fusion_platform.execution.settings import is_scheduler_file, worker_count

GPU = "GPU"
"""The resource that marks a worker with a card: `dask worker --resources GPU=1`."""
SECONDS_TO_CONNECT = 10
_SAME_INSTALL = "Install the same fusion_platform there, and start it again."


class ClusterFault(FusionError, SourceDown):
    """The cluster is at fault and not the study, so an automatic refresh tries again."""


def run_on_cluster(address: str, tasks: Sequence[Task], gpu: bool) -> Outcomes:
    """Submit the tasks in order. With `gpu` they go only to workers that declare one, if there are any."""
    fusion_home().mkdir(parents=True, exist_ok=True)
    # A worker that can see this new file really shares FUSION_HOME, and has no other folder at the same path.
    with _connect(address) as client, tempfile.NamedTemporaryFile(dir=fusion_home(), prefix=".shared-") as proof:
        from distributed import as_completed

        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        if not workers:
            console.print(f"Waiting for a worker to join the Dask cluster at {address}.")
        resources = {GPU: 1} if gpu and any(worker["resources"].get(GPU) for worker in workers) else None
        places = {}
        for place, task in enumerate(tasks):
            # Sent as bytes, so that a worker checks its installation before it unpickles the call.
            call = partial(_if_alike, installation(), Path(proof.name), cloudpickle.dumps(task.call))
            work = partial(_on_worker, replace(task, call=call), gpu)
            places[client.submit(work, pure=False, priority=-place, resources=resources)] = place
        for future in as_completed(places, loop=client.loop):
            outcome = _outcome(future)
            future.release()  # or Dask would run the task again if the worker that holds its result were lost
            yield places[future], outcome


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    try:
        from distributed.client import Client, ClosedClientError
        from distributed.comm import CommClosedError
        from distributed.utils import silence_logging_cmgr
    except ModuleNotFoundError:
        raise FusionError('FUSION_CLUSTER is set, but Dask is not installed: pip install ".[cluster]".') from None
    file, is_file = Path(address).expanduser(), is_scheduler_file(address)
    if is_file and not file.is_file():
        raise ClusterFault(
            f"FUSION_CLUSTER is {address!r}, which is neither an address such as tcp://host:8786 nor an "
            "existing scheduler file."
        )
    where = {"scheduler_file": str(file)} if is_file else {"address": address}
    try:
        client = Client(**where, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterFault(
            f"The Dask scheduler at {address} cannot be reached ({error}). Start it, or unset FUSION_CLUSTER."
        ) from None
    # Every fault reaches us as an error. Dask would also log a traceback for a connection that it has lost.
    with silence_logging_cmgr("critical"), client:
        try:
            yield client
        except (CancelledError, ClosedClientError, CommClosedError):
            raise ClusterFault(
                f"The Dask scheduler at {address} has gone. Start it and run again; finished work is kept."
            ) from None


def _outcome(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        return Lost("ended with every Dask worker that took it up")
    except (ModuleNotFoundError, RuntimeError) as error:
        if "No module named 'fusion_platform" in str(error) or "during deserialization" in str(error):
            raise ClusterFault(f"The Dask scheduler or a worker cannot load our tasks. {_SAME_INSTALL}") from None
        raise


@cache
def installation() -> str:
    """The versions of code and libraries that a worker must share with the launch to give the same results."""
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scikit-learn"))
    return f"code {code_key()} on Python {sys.version_info.major}.{sys.version_info.minor}, {libraries}"


def _on_worker(task: Task, gpu: bool) -> Any:
    from distributed import get_worker

    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def is_abandoned() -> bool:
        return bool(state.state == "cancelled" or worker.status.name in ("closing", "closed"))

    if gpu and worker.state.total_resources.get(GPU):
        return run_apart(task, worker_count(), os.environ.get("CUDA_VISIBLE_DEVICES", "0"), is_abandoned)
    return run_apart(task, 1, "", is_abandoned)


def _if_alike(expected: str, proof: Path, call: bytes) -> Any:
    worker = f"A Dask worker on {socket.gethostname()}"
    if installation() != expected:
        raise ClusterFault(f"{worker} has {installation()}, but this run has {expected}. {_SAME_INSTALL}")
    if not proof.exists():
        raise ClusterFault(
            f"{worker} does not share FUSION_HOME ({proof.parent}) with this run. Put it on a file system that every "
            "worker has at the same path."
        )
    try:
        return pickle.loads(call)()
    except (FileNotFoundError, PermissionError) as error:  # the launch may well have the file, so say who does not
        raise ClusterFault(
            f"{worker} cannot use a file ({error}). Every worker needs the study's files and FUSION_HOME at the same "
            "paths as this run, and with the same rights."
        ) from error

"""A real `dask scheduler` with worker processes, on loopback or on the hosts of `two_hosts`."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from fusion_platform_tests.support.hosts import LOOPBACK
from fusion_platform_tests.support.web_ui import wait_for

_DASK = [sys.executable, "-m", "dask"]
_NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, host):
        self.folder, self.file, self.processes = folder, folder / "scheduler.json", []
        self.scheduler = self._start("scheduler", "--port", "0", host=host)
        wait_for(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]

    def add_worker(self, *options, host=LOOPBACK, before=(), cwd=None, **environment):
        """A worker with one thread, which has joined when this returns. `before` is a command to start it under."""
        options = ("--nthreads", "1", "--memory-limit", "0", "--local-directory", str(self.folder), *options)
        log = self._next_log()
        worker = self._start("worker", *options, host=host, before=before, cwd=cwd, **environment)
        wait_for(lambda: worker.poll() is not None or "Registered to" in log.read_text())
        assert worker.poll() is None, log.read_text()
        return worker

    def end(self, process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self.processes.remove(process)

    def _next_log(self):
        return self.folder / f"{len(list(self.folder.glob('*.log')))}.log"

    def _start(self, *arguments, host, before=(), cwd=None, **environment):
        # As on another machine, nothing of the launch's settings is known.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FUSION_")}
        arguments = *arguments, "--host", host.address, *_NO_DASHBOARD, "--scheduler-file", self.file
        with self._next_log().open("w") as log:
            process = subprocess.Popen(
                [*host.before, *before, *_DASK, *arguments],
                env=inherited | environment,
                cwd=cwd or Path(__file__).parents[2],
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process


@contextmanager
def dask_cluster(folder, host=LOOPBACK):
    folder.mkdir(parents=True, exist_ok=True)
    cluster = Cluster(folder, host)
    try:
        yield cluster
    finally:
        for process in cluster.processes[::-1]:
            cluster.end(process)

"""Runs servers side by side, and leaves none of their processes behind."""

import errno
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from fusion_platform.core.errors import FusionError
from fusion_platform.core.home import fusion_home, writable_home

SECONDS_TO_STOP = 10
# Every descendant inherits this variable, so it finds even those whose parent has died.
_MARK = "FUSION_SUPERVISOR"


@dataclass(frozen=True)
class Server:
    name: str
    arguments: list[str]
    """What follows `python` on the command line."""
    address: tuple[str, int]
    environment: dict[str, str] = field(default_factory=dict)
    page: str = ""
    """What follows the port in the address that is printed."""
    before_stop: Callable[[], None] = lambda: None
    """Called when the user has asked to stop, before any process is ended."""

    @property
    def log(self) -> Path:
        return fusion_home() / "logs" / f"{self.name.lower()}.log"


@contextmanager
def sole_supervisor() -> Iterator[None]:
    """Allow one `fusion ui` per FUSION_HOME: two Dagster daemons on one instance would both launch its runs."""
    try:
        held = FileLock(writable_home() / "ui.lock").acquire(blocking=False)
    except Timeout:
        raise FusionError(f"`fusion ui` is running already for {fusion_home()}. Use that one, or stop it.") from None
    with held:
        yield


def require_free(host: str, port: int, option: str) -> None:
    """Raise an error that names the command-line option to change, unless the port can be listened on."""
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (while attempting")[0]
        culprit = option if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        raise FusionError(f"Cannot listen on {host}:{port}: {cause}. Choose another {culprit}.") from None


def supervise(servers: list[Server]) -> None:
    """Run the servers until SIGINT, SIGTERM, SIGHUP or SIGQUIT. Raises if one of them ends by itself."""
    stop = threading.Event()
    # Set before the children start: a background job ignores SIGINT, and they would inherit that.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda *_: stop.set())
    try:
        running = [(server, _start(server)) for server in servers]
        announced = set()
        while not stop.wait(0.3):
            for server, process in running:
                if process.poll() is not None:
                    raise FusionError(f"{server.name} stopped with status {process.returncode}. See {server.log}.")
                if server.name not in announced and _answers(server.address):
                    announced.add(server.name)
                    print("{}: http://{}:{}{}".format(server.name, *server.address, server.page), flush=True)
        for server in servers:
            server.before_stop()
    finally:
        _end_descendants()


def _start(server: Server) -> subprocess.Popen[bytes]:
    server.log.parent.mkdir(parents=True, exist_ok=True)
    with server.log.open("wb") as log:
        return subprocess.Popen(
            [sys.executable, *server.arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=server.log.parent,
            process_group=0,  # so that a terminal's Ctrl-C reaches only us, and `before_stop` comes first
            env={**os.environ, **server.environment, _MARK: str(os.getpid())},
        )


def _answers(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def _end_descendants() -> None:
    for end in (psutil.Process.terminate, psutil.Process.kill):
        ours = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(_MARK) == str(os.getpid())
        ]
        for process in ours:
            with suppress(psutil.NoSuchProcess):
                end(process)
        psutil.wait_procs(ours, SECONDS_TO_STOP)

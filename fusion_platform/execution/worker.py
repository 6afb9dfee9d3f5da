"""A child process that runs pickled calls, one at a time.

It is a plain subprocess. `multiprocessing` would run the user's script again in the child, and allows no children in a
daemon process such as a Dask worker.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import cloudpickle

_START = f"import sys; sys.path[:] = sys.argv[4:]; from {__name__} import serve; serve(*map(int, sys.argv[1:4]))"


class WorkerEnded(Exception):
    """The process ended without answering."""


class WorkerTraceback(Exception):
    """The traceback of an error in the child, shown as the cause when the parent raises that error."""


class Worker:
    """The parent's handle on the process, which exits when the parent does or after `idle_seconds` without a call."""

    def __init__(self, environment: Mapping[str, str], idle_seconds: int) -> None:
        self._pipe, theirs = Pipe()
        arguments = [theirs.fileno(), os.getpid(), idle_seconds, *(entry or Path.cwd() for entry in sys.path)]
        command = [sys.executable, "-u", "-c", _START, *map(str, arguments)]
        # Ctrl-C goes to the whole process group. The child inherits this mask, so only the parent reacts to it.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.process = subprocess.Popen(command, env={**os.environ, **environment}, pass_fds=[theirs.fileno()])
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def run(self, call: Callable[[], Any], is_abandoned: Callable[[], bool]) -> Any:
        """Return what `call` returns in the child. Any error, the call's own included, also stops the process."""
        try:
            result, error_traceback = pickle.loads(self._exchange(cloudpickle.dumps(call), is_abandoned))
            if error_traceback:
                raise result from WorkerTraceback(error_traceback)
        except BaseException:
            self.stop()
            raise
        return result

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self._pipe.close()

    def _exchange(self, request: bytes, is_abandoned: Callable[[], bool]) -> bytes:
        with suppress(EOFError, OSError):  # the child's end of the pipe has closed
            self._pipe.send_bytes(request)
            while self.process.poll() is None:
                if self._pipe.poll(0.2):
                    return self._pipe.recv_bytes()
                if is_abandoned():
                    raise CancelledError
        self.process.wait()  # for its own exit status, which `stop` would replace
        raise WorkerEnded


def serve(descriptor: int, parent: int, idle_seconds: int) -> None:
    """The child's main function."""
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    pipe = Connection(descriptor)
    with suppress(EOFError, OSError):  # the parent has gone
        while pipe.poll(idle_seconds):
            pipe.send_bytes(_answer(pipe.recv_bytes()))
    os._exit(0)  # at once, since the parent may be waiting to learn whether this process can take a call


def _answer(request: bytes) -> bytes:
    """A pickled pair: the call's result and None, or its error and the traceback."""
    try:
        return cloudpickle.dumps((pickle.loads(request)(), None))
    except BaseException as error:
        with suppress(Exception):  # not every error survives pickling
            pickle.loads(answer := cloudpickle.dumps((error, traceback.format_exc())))
            return answer
        return pickle.dumps((RuntimeError(repr(error)), traceback.format_exc()))


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)

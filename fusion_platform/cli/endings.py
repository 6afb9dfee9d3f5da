"""Turns a user's mistake, a fault of the system or Ctrl-C into one message and an exit status."""

import logging
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fusion_platform.core.errors import FusionError

INTERRUPTED = 130


@contextmanager
def one_message() -> Iterator[None]:
    # SQLAlchemy would log a traceback for a Ctrl-C that comes while a connection closes.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
    with _listening() as heard_ctrl_c:
        try:
            yield
        except BaseException as error:
            # Native code that is interrupted, in an import or a query, raises an error of its own.
            if error.code == INTERRUPTED if isinstance(error, SystemExit) else heard_ctrl_c():
                signal.signal(signal.SIGINT, signal.SIG_DFL)  # another ends the clean-up at once
                print("Stopped. Finished work is kept.", file=sys.stderr)
                sys.exit(INTERRUPTED)
            if isinstance(error, FusionError | OSError):
                sys.exit(f"Error: {_in_words(error)}")
            raise


@contextmanager
def _listening() -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether Ctrl-C was pressed. It uses no signal handler, since Dagster replaces ours."""
    reader, writer = socket.socketpair()

    def heard_ctrl_c() -> bool:
        with suppress(BlockingIOError):
            return signal.SIGINT in reader.recv(4096)
        return False

    with reader, writer:
        reader.setblocking(False)
        writer.setblocking(False)
        before = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        try:
            yield heard_ctrl_c
        finally:
            signal.set_wakeup_fd(before)


def _in_words(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)

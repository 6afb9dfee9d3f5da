"""Turns a user's mistake, a fault of the system or Ctrl-C into one message and an exit status."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fusion_platform.errors import FusionError

INTERRUPTED = 130


@contextmanager
def one_message() -> Iterator[None]:
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is in a background job
        signal.signal(signal.SIGINT, interrupt)
    # It logs the traceback of a Ctrl-C that comes while a connection closes.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
    try:
        yield
    except BaseException as error:
        # Native code that is interrupted, in an import or a query, raises an error of its own.
        if interrupted or (isinstance(error, SystemExit) and error.code == INTERRUPTED):
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # another ends the clean-up at once
            print("Stopped. Finished work is kept.", file=sys.stderr)
            sys.exit(INTERRUPTED)
        if isinstance(error, OSError) and error.strerror:
            sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error.strerror}.")
        if isinstance(error, FusionError | OSError):
            sys.exit(f"Error: {error}")
        raise

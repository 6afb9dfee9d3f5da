"""The folder in which a call's frames lie while it lasts.

A frame may hold names and dates that no study uses. Those of a file never reach FUSION_HOME, so these must not stay.
"""

import fcntl
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fusion_platform.core.home import frames_folder
from fusion_platform.core.progress import console

# Its input ends when this process closes it, or dies.
_SWEEP = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def scratch_folder(cancer_type: str) -> Iterator[Path]:
    """Yield the study's empty, private folder, to one call at a time. It is removed even if this process is killed."""
    folder = frames_folder() / cancer_type
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            console.print(f"Waiting for another call on {cancer_type} to finish.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        # Restarting a notebook's kernel kills its whole process group, so the sweeper has its own. It shares the lock.
        command = [sys.executable, "-I", "-S", "-c", _SWEEP, str(folder)]
        sweeper = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[lock.fileno()], start_new_session=True)
        try:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o700)
            yield folder
        finally:
            sweeper.communicate(b"")

"""What the benchmarks share: their folders, their clocks, and the table that sets ours beside a peer."""

import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil

ROOT = Path(__file__).parents[1]
SCRATCH = ROOT / "benchmarks" / ".work"
DATA = Path(os.environ.get("FUSION_REFERENCE_DATA") or ROOT.parent / "shared" / "data").resolve()


def skip(reason):
    """Ends a script that cannot run on this machine, which is no failure."""
    print(f"Skipped: {reason}")
    sys.exit(0)


def need_reference_data():
    if not DATA.is_dir():
        skip(f"there is no reference data at {DATA}. FUSION_REFERENCE_DATA names its folder.")
    os.environ["FUSION_REFERENCE_DATA"] = str(DATA)  # the study files use it


def emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def use_empty_home(folder):
    os.environ["FUSION_HOME"] = str(emptied(folder))
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # nothing here belongs in a team's registry


class Took(NamedTuple):
    wall: float
    cpu: float | None = None
    """Of this process, and of those that it started and waited for."""
    result: Any = None


def timed(function, *arguments, times=1):
    """Medians over the calls, and the last one's result."""
    walls, cpus = [], []
    for _ in range(times):
        wall, cpu = time.perf_counter(), _cpu_so_far()
        result = function(*arguments)
        walls.append(time.perf_counter() - wall)
        cpus.append(_cpu_so_far() - cpu)
    return Took(median(walls), median(cpus), result)


def timed_command(*command, times=1):
    """From a new process. The result is what it printed."""

    def run():
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=ROOT)
        if done.returncode:
            raise RuntimeError(f"{' '.join(done.args)} failed:\n{done.stderr}")
        return done.stdout

    return timed(run, times=times)


def plain(script):
    return sys.executable, "-m", f"benchmarks.plain.{script}"


def timed_with_memory(*command):
    """From a new process. The result is its peak memory in GB."""

    def run():
        process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            peak = max(peak, gigabytes_of(process))
            time.sleep(0.25)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return peak

    return timed(run)


def gigabytes_of(process):
    """With its descendants, and the pages that they share counted once."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            total += member.memory_full_info().pss
    return total / 1e9


def apart(function, *arguments):
    """Calls it in a new process, which has nothing cached and whose memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class Row(NamedTuple):
    what: str
    interface: str
    seconds: float
    ratio: float | None
    """The peer's wall time over ours."""
    most_seconds: float | None
    aim: float | None


ROWS: list[Row] = []
"""All that this process has printed."""
_LINE = "{:<80} {:<7} {:>9} {:>9} {:>9} {:>9} {:>7}  {}"


def heading(title):
    print(f"\n{title}\n" + _LINE.format("", "through", "ours", "CPU", "peer", "CPU", "speed", "").rstrip(), flush=True)


def row(what, interface, ours, peer=None, target=None, note=None, aim=None):
    """Printed at once, so that a later failure loses nothing. `speed` is the peer's wall time over ours.

    `target` is the most seconds allowed. `aim` is the least speed, where that is not the summary's usual one.
    """
    ROWS.append(Row(what, interface, ours.wall, peer and peer.wall / ours.wall, target, aim))
    times = map(duration, (ours.wall, ours.cpu, peer and peer.wall, peer and peer.cpu))
    speed = f"{peer.wall / ours.wall:.2f}x" if peer else ""
    verdict = target and f"target {duration(target)}: {'met' if ours.wall <= target else 'MISSED'}"
    print(_LINE.format(what, interface, *times, speed, "; ".join(filter(None, (verdict, note)))).rstrip(), flush=True)


def duration(seconds):
    if seconds is None:
        return ""
    return f"{1000 * seconds:.1f} ms" if abs(seconds) < 0.1 else f"{seconds:.{2 if seconds < 10 else 1}f} s"


def _cpu_so_far():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

"""Runs the timed scripts in turn, since each needs the machine to itself: `python -m benchmarks [NAME...]`."""

import compileall
import subprocess
import sys
from itertools import chain

from benchmarks.timing import ROOT, timed

# Chosen to take under an hour on two cores. The other scripts run by name.
DEFAULT = [
    "star_files",
    "omics_svm 2",
    "omics_selection 2",
    "slides",
    "viewer",
    "interfaces",  # last, since it ends with the summary
]


def main(names):
    compileall.compile_dir(ROOT / "fusion_platform", quiet=1)  # as pip does when it installs
    failed = []
    chosen = [[line for line in DEFAULT if line.split()[0] == name] or [name] for name in names]
    for line in chain(*chosen) if names else DEFAULT:
        print(f"\n$ python -m benchmarks.{line}", flush=True)
        took = timed(subprocess.call, [sys.executable, "-m", *f"benchmarks.{line}".split()])
        print(f"{'FAILED' if took.result else 'Ended'} after {took.wall:.0f} s", flush=True)
        failed += [line] * bool(took.result)
    if failed:
        sys.exit(f"\nFailed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])

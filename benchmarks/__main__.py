"""Runs the timed scripts in turn, since each needs the machine to itself: `python -m benchmarks [NAME...]`."""

import compileall
import subprocess
import sys

from benchmarks.timing import ROOT, timed

# The arguments keep the whole within half an hour on two cores.
SCRIPTS = {
    "interfaces": [],
    "serving": [],
    "star_files": [],
    "omics_svm": ["3"],
    "omics_selection": ["2"],
    "fine_tuning": [],
    "slides": ["--tiles", "180"],
}


def main(names):
    compileall.compile_dir(ROOT / "fusion_platform", quiet=1)  # as pip does when it installs
    failed = []
    for name in names or SCRIPTS:
        command = ["-m", f"benchmarks.{name}", *SCRIPTS.get(name, [])]
        print("\n$ python", *command, flush=True)
        took = timed(subprocess.call, [sys.executable, *command])
        print(f"{name} {'FAILED' if took.result else 'ended'} after {took.wall:.0f} s", flush=True)
        failed += [name] * bool(took.result)
    if failed:
        sys.exit(f"\nFailed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])

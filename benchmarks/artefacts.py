"""How often an artefact becomes champion, and how often an honest study is blocked.

python -m benchmarks.artefacts [DESIGN...] [--seeds 20] [--folds 3]

The designs are synthetic, and run on default settings. It fails if either share is over 5%.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from fusion_platform.cli.output import print_table
from fusion_platform.core.errors import FusionError
from fusion_platform_tests.support.designs import HONEST, NO_SIGNAL, Design
from fusion_platform_tests.support.running import results_of

MOST = 0.05


def outcome(name, seed, folds):
    """The fused AUC, and what keeps the study's first version from being champion: its first failed check, if any."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(FUSION_HOME=f"{scratch}/home", FUSION_WORKERS="1")
        (NO_SIGNAL | HONEST)[name](design := Design(Path(scratch), seed, folds))
        try:
            results = results_of(design.study())
            blocking = [check.name for check in results.checks if check.blocks]
        except FusionError as error:
            print(f"{name}, seed {seed}, is refused: {error}", file=sys.stderr)
            return np.nan, "refused"
        return results.evaluation.pooled("fused", "auc")["value"], next(iter(blocking), None)


def count_champions(names, arguments):
    rows = []
    for name in names:
        runs = Parallel(arguments.jobs)(
            delayed(outcome)(name, seed, arguments.folds) for seed in range(arguments.seeds)
        )
        areas, reasons = [area for area, _ in runs], Counter(reason for _, reason in runs)
        champions = reasons.pop(None, 0)
        rows.append((name, np.mean(areas), champions, ", ".join(f"{why} {count}" for why, count in reasons.items())))
    print_table(("design", "mean AUC", f"champions of {arguments.seeds}", "stopped by"), rows)
    return sum(row[2] for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=[*NO_SIGNAL, *HONEST])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    if unknown := set(arguments.designs) - {*NO_SIGNAL, *HONEST}:
        parser.error(f"no such design: {', '.join(unknown)}")
    shares = []
    for designs, what in ((NO_SIGNAL, "With no signal, champions"), (HONEST, "Honest, and blocked")):
        if names := [name for name in arguments.designs if name in designs]:
            runs, champions = len(names) * arguments.seeds, count_champions(names, arguments)
            wrong = champions if designs is NO_SIGNAL else runs - champions
            print(f"{what}: {wrong} of {runs} ({wrong / runs:.1%})\n", flush=True)
            shares.append(wrong / runs)
    if max(shares) > MOST:
        sys.exit(f"That is over {MOST:.0%}.")


if __name__ == "__main__":
    main()

"""Each feature through each way of calling it, beside a plain script that does the same (`benchmarks/plain/`).

python -m benchmarks.interfaces [CASE...]

The cases are small, large, lung, demo and start; and table, survival and viewer, each with -small or -large. It ends
with a summary of all that it ran.
"""

import shutil
import sys
import traceback
from functools import partial

from benchmarks import interfaces_predict, interfaces_store, interfaces_tables, interfaces_viewer, interfaces_web_ui
from benchmarks.summary import markdown
from benchmarks.synthetic import fused_study
from benchmarks.timing import (
    ROWS,
    SCRATCH,
    apart,
    emptied,
    heading,
    need_reference_data,
    plain,
    row,
    timed_command,
    use_empty_home,
)
from fusion_platform.execution import worker_count
from fusion_platform.study.loading import load_recorded
from fusion_platform_tests.support.running import FUSION, STUDIES

WORK = SCRATCH / "interfaces"
DEFINITIONS = "import sys, fusion_platform.definitions; assert not {'torch', 'mlflow'} & set(sys.modules)"
FUSED = {
    "small": {"samples": 100, "genes": 2000, "tiles": 50, "dimensions": 128},
    "large": {"samples": 600, "genes": 20_000, "tiles": 200, "dimensions": 384},
}
TABLES = {"small": {"samples": 100, "features": 200}, "large": {"samples": 600, "features": 5000}}
VIEWED = {
    "small": {"patients": 100, "slides": 10, "extent": (10_000, 8000)},
    "large": {"patients": 10_000, "slides": 300, "extent": (100_000, 80_000)},
}


def start():
    heading("Starting")
    use_empty_home(WORK / "home")
    row("`fusion --help`", "command", timed_command(*FUSION, "--help", times=3), target=0.3)
    row("load the definitions", "Python", timed_command(sys.executable, "-c", DEFINITIONS, times=3), target=2)


def fused(key):
    size = FUSED[key]
    heading(f"Synthetic, {key}: " + "{samples} samples, {genes:,} genes, {tiles} tiles x {dimensions}".format(**size))
    folder = emptied(WORK / key)
    study = fused_study(folder, **size)
    run = check_and_run(study, key, folder)
    interfaces_store.compare_queries(key, folder)
    interfaces_store.compare_features(key, folder)
    interfaces_predict.compare(key, folder)
    query = timed_command(*FUSION, "sql", "FROM versions", times=5)
    for what, command in (("list the versions", ("models", "list")), ("find what can be freed", ("gc",))):
        row(f"{what}, against `fusion sql`", "command", timed_command(*FUSION, *command, times=5), query, aim=0.5)
    launch(study, key, run)


def lung():
    need_reference_data()
    heading("Lung: benchmarks/studies/nsclc.toml")
    folder = emptied(WORK / "lung")
    check_and_run(STUDIES / "nsclc.toml", "nsclc", folder, aim=2.5)
    interfaces_store.compare_queries("nsclc", folder)


def demo():
    heading("The demo: count files and slides")
    use_empty_home(WORK / "home")
    row("generate", "command", timed_command(*FUSION, "demo", "--prepare"))
    study = load_recorded("demo").path
    row("run, from nothing", "command", run := timed_command(*FUSION, "demo"))
    row("draw every slide's heatmap", "command", timed_command(*FUSION, "heatmaps", study, "--out", WORK / "heatmaps"))
    launch(study, "demo", run)


def check_and_run(study, key, out, aim=None):
    """A check stores what it reads, so the first check and the first run each get an empty home."""
    use_empty_home(WORK / "home")
    counting = timed_command(*plain("check"), study, times=3)
    row("check, from nothing", "command", timed_command(*FUSION, "check", study), counting)
    row("check, again", "command", timed_command(*FUSION, "check", study, times=3), counting)
    # A check remembers its answer for each set of options, so this one works it out from the stored features.
    row("check, after a change of settings", "command", timed_command(*FUSION, "check", study, "--all"), counting)

    use_empty_home(WORK / "home")
    run, peer = timed_command(*FUSION, "run", study), timed_command(*plain("study"), study, out, worker_count())
    row("run, from nothing", "command", run, peer, note=interfaces_tables.scores(key, out, "auc"), aim=aim)
    row("run, unchanged", "command", timed_command(*FUSION, "run", study, times=3), target=5)
    return run


def launch(study, key, command):
    if shutil.which("chromium") or shutil.which("chromium-browser"):
        use_empty_home(WORK / "ui-home")
        interfaces_web_ui.compare(study, key, command)
    else:
        print("Skipped: the web UI, since Chromium is not on PATH.")


def table(key):
    heading("A table, {}: {samples} samples x {features:,}".format(key, **TABLES[key]))
    interfaces_tables.compare_classes(emptied(WORK / "table"), WORK / "home", **TABLES[key])


def survival(key):
    heading("Survival, {}: {samples} samples x {features:,}".format(key, **TABLES[key]))
    interfaces_tables.compare_survival(emptied(WORK / "survival"), WORK / "home", **TABLES[key])


def viewer(key):
    heading("The viewer, {}: {patients:,} patients, {slides} slides of {extent} px".format(key, **VIEWED[key]))
    interfaces_viewer.compare(emptied(WORK / "viewer"), WORK / "home", **VIEWED[key])


# Each case's column of the summary, and its function.
CASES = {key: (key, partial(fused, key)) for key in FUSED}
CASES |= {f"{case.__name__}-{key}": (key, partial(case, key)) for case in (table, survival, viewer) for key in FUSED}
CASES |= {"lung": ("lung", lung), "demo": ("demo", demo), "start": ("no study", start)}


def measure(name):
    """The case's rows as far as it got, and whether it failed."""
    try:
        CASES[name][1]()
    except SystemExit:  # skipped
        pass
    except Exception:
        traceback.print_exc()
        return ROWS, True
    return ROWS, False


def main(names):
    if unknown := [name for name in names if name not in CASES]:
        sys.exit(f"There is no case {unknown[0]}. The cases are {', '.join(CASES)}.")
    studies, failed = {}, []
    for name in names or CASES:
        rows, has_failed = apart(measure, name)
        studies.setdefault(CASES[name][0], []).extend(rows)
        failed += [name] * has_failed
    print(f"\nThe plain script's time over ours, or our time, on {worker_count()} cores:\n\n{markdown(studies)}\n")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])

"""Each feature through each way of calling it, beside a plain script that does the same (`benchmarks/plain/`).

python -m benchmarks.interfaces [start | small | large | lung | demo]...
"""

import shutil
import sys

import pandas as pd

from benchmarks import interfaces_predict, interfaces_store
from benchmarks.synthetic import fused_study
from benchmarks.timing import (
    SCRATCH,
    Took,
    emptied,
    heading,
    need_reference_data,
    plain,
    row,
    timed_command,
    use_empty_home,
)
from fusion_platform import FeatureStore
from fusion_platform.execution import worker_count
from fusion_platform.study.loading import load_recorded, load_study, record
from fusion_platform_tests.support.browser import launch_study, open_page
from fusion_platform_tests.support.running import FUSION, STUDIES
from fusion_platform_tests.support.web_ui import web_ui

WORK = SCRATCH / "interfaces"
DEFINITIONS = "import sys, fusion_platform.definitions; assert not {'torch', 'mlflow'} & set(sys.modules)"
UI_ALLOWANCE = 15


def start():
    heading("Starting")
    use_empty_home(WORK / "home")
    row("fusion --help", "command", timed_command(*FUSION, "--help", times=3), target=0.3)
    row("load the definitions", "Python", timed_command(sys.executable, "-c", DEFINITIONS, times=3), target=2)


def small():
    synthetic("small", samples=100, genes=2000, tiles=50, dimensions=128)


def large():
    synthetic("large", samples=600, genes=20_000, tiles=200, dimensions=384)


def synthetic(key, **size):
    heading(f"Synthetic, {key}: " + "{samples} samples, {genes:,} genes, {tiles} tiles x {dimensions}".format(**size))
    folder = emptied(WORK / key)
    study = fused_study(folder, **size)
    run = check_and_run(study, key, folder)
    interfaces_store.compare_queries(key, folder)
    interfaces_store.compare_features(key, folder)
    interfaces_predict.compare(key, folder)
    query = timed_command(*FUSION, "sql", "FROM versions", times=5)
    for what, command in (("list the versions", ("models", "list")), ("find what can be freed", ("gc",))):
        row(what, "command", timed_command(*FUSION, *command, times=5), query, note="the peer is `fusion sql`")
    launch(study, key, run)


def lung():
    need_reference_data()
    heading("Lung: benchmarks/studies/nsclc.toml")
    folder = emptied(WORK / "lung")
    check_and_run(STUDIES / "nsclc.toml", "nsclc", folder, run=120, unchanged=5, check=3)
    interfaces_store.compare_queries("nsclc", folder, target=1)


def demo():
    heading("The demo: count files and slides")
    use_empty_home(WORK / "home")
    row("generate", "command", timed_command(*FUSION, "demo", "--prepare"))
    study = load_recorded("demo").path
    row("run, from nothing", "command", run := timed_command(*FUSION, "demo"))
    row("draw every slide's heatmap", "command", timed_command(*FUSION, "heatmaps", study, "--out", WORK / "heatmaps"))
    launch(study, "demo", run)


def check_and_run(study, key, out, **targets):
    """A check stores what it reads, so the first check and the first run each get an empty home."""
    use_empty_home(WORK / "home")
    counting = timed_command(*plain("check"), study, times=3)
    row("check, from nothing", "command", timed_command(*FUSION, "check", study), counting)
    row("check, again", "command", timed_command(*FUSION, "check", study, times=3), counting, targets.get("check"))

    use_empty_home(WORK / "home")
    run, peer = timed_command(*FUSION, "run", study), timed_command(*plain("study"), study, out, worker_count())
    figures = FeatureStore().table("metrics", key)
    auc = figures.filter(scheme="cv", model="fused", metric="auc", fold="pooled")["value"].item()
    peer_auc = pd.read_csv(out / "metrics.csv", index_col=[0, 1, 2])["value"]["cv", "fused", "auc"]
    row("run, from nothing", "command", run, peer, targets.get("run"), f"AUC {auc:.3f} and {peer_auc:.3f}")
    row("run, unchanged", "command", timed_command(*FUSION, "run", study, times=3), target=targets.get("unchanged"))
    return run


def launch(study, key, from_command_line):
    """From the click to a registered model."""
    if not (shutil.which("chromium") or shutil.which("chromium-browser")):
        print("Skipped: the web UI, since Chromium is not on PATH.")
        return
    use_empty_home(WORK / "ui-home")
    record(load_study(study))
    with open_page() as page, web_ui("--no-refresh") as ui:
        took = Took(launch_study(page, ui, key))
    row("run, from nothing", "web UI", took, target=from_command_line.wall + UI_ALLOWANCE)


CASES = {case.__name__: case for case in (start, small, large, lung, demo)}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        CASES[name]()

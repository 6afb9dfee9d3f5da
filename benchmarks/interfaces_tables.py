"""A study of one table, an external cohort for it, and a survival study. Part of `benchmarks.interfaces`."""

import os

import pandas as pd

from benchmarks.synthetic import add_external_cohort, table_study
from benchmarks.timing import plain, row, timed_command, use_empty_home
from fusion_platform import FeatureStore
from fusion_platform.execution import worker_count
from fusion_platform_tests.support.running import FUSION


def scores(key, out, metric, scheme="cv", fold="pooled"):
    """Ours and the plain script's, so that neither wins by doing a poorer job."""
    ours = FeatureStore().table("metrics", key).filter(scheme=scheme, model="fused", metric=metric, fold=fold)
    peer = pd.read_csv(out / "metrics.csv", index_col=[0, 1, 2])["value"][scheme, "fused", metric]
    return f"{metric} {ours['value'].item():.3f} and {peer:.3f}"


def compare_classes(folder, home, **size):
    use_empty_home(home)
    study = table_study(folder, **size)
    ours, peer = timed_command(*FUSION, "run", study), timed_command(*plain("study"), study, folder, worker_count())
    row("run a `table` study, from nothing", "command", ours, peer, note=scores("table", folder, "auc"))

    files = add_external_cohort(study, **size)
    ours = timed_command(*FUSION, "run", study)
    peer = timed_command(*plain("external"), study, *files, folder, worker_count())
    note = scores("table", folder, "auc", "external", "other")
    row("add an external cohort to it", "command", ours, peer, note=note)


def compare_survival(folder, home, **size):
    use_empty_home(home)
    study, what = table_study(folder, survival=True, **size), "run a survival study, from nothing"
    ours = timed_command(*FUSION, "run", study)
    if python := os.environ.get("SKSURV_PYTHON"):
        peer = timed_command(python, *plain("survival")[1:], folder, worker_count())
        row(what, "command", ours, peer, note=scores("table", folder, "c_index"))
    else:
        row(what, "command", ours, note="no peer: SKSURV_PYTHON names no Python with scikit-survival")

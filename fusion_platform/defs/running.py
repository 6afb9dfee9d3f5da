"""Brings a study up to date, for the command line and for Python. Dagster is imported only if there is work to do."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fusion_platform.core.home import STAGES
from fusion_platform.core.progress import console
from fusion_platform.execution.meanwhile import start_workers
from fusion_platform.study.loading import StudyFile, record
from fusion_platform.workflows import freshness


def run_study(study_file: StudyFile) -> None:
    record(study_file)
    freshness.poll(study_file.study)
    key, fingerprint = study_file.study.cancer_type, freshness.fingerprint(study_file.study)
    if all(freshness.is_current(key, stage, fingerprint) for stage in STAGES):
        console.print(f"{key}: everything is up to date")
        return
    prepare_workers(key, fingerprint)
    import scipy.special  # noqa: F401  # first, since skops searches all earlier modules for each of its functions

    from fusion_platform.defs.instance import open_instance
    from fusion_platform.defs.launch import launch

    with _keeping_sigterm(), open_instance(captures_output=False) as instance:
        launch(study_file, instance, console.print)


def prepare_workers(key: str, fingerprint: str) -> None:
    """If there may be something to fit, let the workers load their libraries while this process reads the cohort."""
    if not freshness.is_current(key, "folds", fingerprint):
        start_workers("fusion_platform.pipeline.study_run", "fusion_platform.evaluation.plots", "scipy.linalg")


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Dagster gives SIGTERM the handler of SIGINT for good, and a background job ignores SIGINT. This undoes it."""
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if before is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, before)

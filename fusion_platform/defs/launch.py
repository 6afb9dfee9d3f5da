"""The one way in which a whole study is run, whoever asks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.files import naming_a_full_disk
from fusion_platform.core.home import fusion_home
from fusion_platform.defs.graph import graph
from fusion_platform.defs.partitions import FOLD_KEYS, cancer_types
from fusion_platform.defs.resources import LAUNCH_TAG, Studies
from fusion_platform.store.digests import stamp
from fusion_platform.store.lease import piecemeal_mark
from fusion_platform.study.loading import StudyFile
from fusion_platform.workflows import freshness

if TYPE_CHECKING:
    from fusion_platform.pipeline.study_run import StudyRun

ORPHANED = "Its process ended before it finished."
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def launch(study_file: StudyFile, instance: dg.DagsterInstance, say: Callable[[str], object]) -> None:
    """Execute the stages that are missing or stale, in this process."""
    key = study_file.study.cancer_type
    with naming_a_full_disk(fusion_home()), freshness.locked(key), freshness.attempt(study_file.study) as fingerprint:
        sources = {path: _stamp(path) for path in freshness.local_files(study_file.study)}
        add_partitions(instance, [key])
        _fail_orphans(instance, key)
        studies = Studies(study_file)
        for stage in freshness.STAGES:
            if freshness.is_current(key, stage, fingerprint):
                say(f"{key}: {stage} is up to date")
                continue
            say(f"{key}: materializing {stage}")
            freshness.drop_damaged(study_file.study, stage)
            freshness.forget(key, stage)
            studies.outputs = []
            with _unchanged(sources):
                _execute(stage, key, studies, instance)
            if stage == "cohort":
                studies.outputs += _unpacked_files(studies.run(key))
            freshness.remember(key, stage, fingerprint, studies.outputs)
        piecemeal_mark(key).unlink(missing_ok=True)


def add_partitions(instance: dg.DagsterInstance, keys: list[str]) -> None:
    instance.add_dynamic_partitions(str(cancer_types.name), keys)


def _unpacked_files(run: "StudyRun") -> list[Path]:
    """The source files that were unpacked from archives into the store, each with its checksum taken."""
    paths = (file.path for listing in run.files.values() for file in listing.files)
    return [path for path in paths if path.is_relative_to(run.store.root) and run.store.has(path)]


@contextmanager
def _unchanged(sources: dict[Path, list[int] | None]) -> Iterator[None]:
    """Go no further with data that may be a mix of two versions. A change also explains any other error."""

    def check() -> None:
        if changed := [str(path) for path, before in sources.items() if _stamp(path) != before]:
            raise FusionError(f"{some_of(changed)} changed during the run. Run again; finished work is kept.")

    check()
    try:
        yield
    except Exception:
        check()
        raise


def _stamp(path: Path) -> list[int] | None:
    return stamp(path) if path.exists() else None


def _execute(stage: str, key: str, studies: Studies, instance: dg.DagsterInstance) -> None:
    tags = {LAUNCH_TAG: key}
    if stage == "folds":
        tags["dagster/asset_partition_range_start"] = f"{key}|{FOLD_KEYS[0]}"
        tags["dagster/asset_partition_range_end"] = f"{key}|{FOLD_KEYS[-1]}"
    try:
        graph.resolve_job_def(f"{stage}_stage").execute_in_process(
            run_config=_QUIET,
            instance=instance,
            partition_key=None if stage == "folds" else key,
            tags=tags,
            resources={"studies": studies},
        )
    except dg.DagsterExecutionInterruptedError:  # what Dagster makes of Ctrl-C and SIGTERM
        raise KeyboardInterrupt from None


def _fail_orphans(instance: dg.DagsterInstance, key: str) -> None:
    """We hold the study's lock, so any of its stages that still seems to run has lost its process."""
    unfinished = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
    for run in instance.get_runs(dg.RunsFilter(tags={LAUNCH_TAG: key}, statuses=unfinished)):
        instance.report_run_failed(run, ORPHANED)

"""The one way in which a whole study is run, whoever asks."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.files import naming_a_full_disk
from fusion_platform.core.home import STAGES, fusion_home
from fusion_platform.defs.event_log import kept_open
from fusion_platform.defs.graph import graph
from fusion_platform.defs.inner_runs import LAUNCH_TAG, end_dead_stages, execute
from fusion_platform.defs.partitions import FOLD_KEYS, cancer_types
from fusion_platform.defs.resources import Studies
from fusion_platform.defs.upstream import observe
from fusion_platform.store.digests import stamp
from fusion_platform.store.lease import piecemeal_mark
from fusion_platform.study.loading import StudyFile
from fusion_platform.workflows import freshness

# Inside a running event loop, such as a notebook's, Dagster skips the clean-up of a loop that our assets never use.
warnings.filterwarnings("ignore", r"coroutine '\w+\.shutdown_asyncgens' was never awaited", module="dagster")


def launch(
    study_file: StudyFile,
    instance: dg.DagsterInstance,
    say: Callable[[str], object],
    parent: dg.DagsterRun | None = None,
) -> None:
    """Execute the stages that are missing or stale, in this process. `parent` is the web UI's run that asks."""
    key = study_file.study.cancer_type
    with naming_a_full_disk(fusion_home()), freshness.locked(key), freshness.attempt(study_file.study) as fingerprint:
        sources = {path: _stamp(path) for path in freshness.local_files(study_file.study)}
        add_partitions(instance, [key])
        end_dead_stages(instance, locked=key)
        with kept_open(instance):
            observe(instance, study_file.study)
        studies = Studies(study_file)
        for stage in STAGES:
            if freshness.is_current(key, stage, fingerprint):
                say(f"{key}: {stage} is up to date")
                continue
            say(f"{key}: materializing {stage}")
            freshness.drop_damaged(study_file.study, stage)
            freshness.forget(key, stage)
            studies.outputs = []
            job, folds = graph.resolve_job_def(f"{stage}_stage"), FOLD_KEYS if stage == "folds" else None
            with _unchanged(sources):
                execute(job, instance, parent, key, folds, {LAUNCH_TAG: key}, resources={"studies": studies})
            freshness.remember(key, stage, fingerprint, studies.outputs)
        piecemeal_mark(key).unlink(missing_ok=True)


def add_partitions(instance: dg.DagsterInstance, keys: list[str]) -> None:
    """Make these studies selectable in Dagster."""
    instance.add_dynamic_partitions(str(cancer_types.name), keys)


@contextmanager
def _unchanged(sources: dict[Path, list[int] | None]) -> Iterator[None]:
    """Raise if a source file has changed since the launch began, also in place of an error that this may explain."""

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

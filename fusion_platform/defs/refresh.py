"""The schedule that polls the GDC and the sensor that watches local files. Both launch the `study` job."""

import os
import time
from contextlib import suppress

import dagster as dg

from fusion_platform.core.errors import FusionError
from fusion_platform.defs.launch import ORPHANED, add_partitions
from fusion_platform.defs.study_job import study
from fusion_platform.defs.upstream import observe
from fusion_platform.study.loading import load_recorded, recorded_keys
from fusion_platform.workflows import freshness, watching

_ABOUT_TO_RUN = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
ORPHAN_SECONDS = 900
"""The longest that a run may poll the GDC before it locks its study. An older run with no lock has died."""
_EVERY_SIX_HOURS = "17 */6 * * *"
_OFF = dg.SkipReason("`fusion ui` was started with --no-refresh.")


def _poll_times() -> str:
    cron = os.environ.get("FUSION_GDC_SCHEDULE") or _EVERY_SIX_HOURS
    try:
        dg.ScheduleDefinition(job=study, cron_schedule=cron)
    except dg.DagsterInvalidDefinitionError:
        raise FusionError(
            f"FUSION_GDC_SCHEDULE must be in cron's form, as {_EVERY_SIX_HOURS!r} is, not {cron!r}."
        ) from None
    return cron


@dg.schedule(job=study, cron_schedule=_poll_times(), default_status=dg.DefaultScheduleStatus.RUNNING)
def poll_gdc(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
    """Asks the GDC for new, replaced and withdrawn files, and takes up runs that were cut short."""
    if os.environ.get("FUSION_REFRESH") == "off":
        return _OFF
    found = _survey(context.instance, scheduled=True)
    for problem in found.problems:
        context.log.warning(problem)
    # A schedule's run keys need only differ within one tick.
    return [dg.RunRequest(key, partition_key=key) for key in found.due] or _why_not(found)


@dg.sensor(
    job=study,
    minimum_interval_seconds=max(1, watching.settle_seconds() // 2),
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def watch_studies(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
    """Watches the studies folder, every study file and its local sources. It does not use the network."""
    for key in recorded_keys():  # also with refresh off, so that the stale marks stay right
        with suppress(Exception):  # the survey names what is wrong with a study
            if not freshness.is_running(key):
                observe(context.instance, load_recorded(key).study)
    if os.environ.get("FUSION_REFRESH") == "off":
        return _OFF
    found = _survey(context.instance, scheduled=False)
    problems = "\n".join(found.problems)
    if problems and problems != context.cursor:
        context.log.warning(problems)
    context.update_cursor(problems)
    # No run key: a sensor never repeats one, and a study that is edited from A to B and back must run again.
    return [dg.RunRequest(partition_key=key) for key in found.due] or _why_not(found)


def _survey(instance: dg.DagsterInstance, scheduled: bool) -> watching.DueStudies:
    found = watching.survey(scheduled, _under_way(instance))
    add_partitions(instance, found.keys)
    return found


def _under_way(instance: dg.DagsterInstance) -> frozenset[str]:
    """The studies that have a queued or live run. Dead runs are marked as failed."""
    keys = set()
    for record in instance.get_run_records(dg.RunsFilter(job_name=study.name, statuses=_ABOUT_TO_RUN)):
        run = record.dagster_run
        if not (key := run.tags.get("dagster/partition")):
            continue
        age = time.time() - record.update_timestamp.timestamp()
        if run.status != dg.DagsterRunStatus.QUEUED and age > ORPHAN_SECONDS and not freshness.is_running(key):
            instance.report_run_failed(run, ORPHANED)
        else:
            keys.add(key)
    return frozenset(keys)


def _why_not(found: watching.DueStudies) -> dg.SkipReason:
    return dg.SkipReason("\n".join(found.problems + found.waiting) or "Every study is up to date.")

"""The schedule that polls the GDC and the sensor that watches local files. Both launch the `study` job.

A tick may be a preview, or time out, so it counts nothing as done: only the runs that Dagster creates do.
"""

import os
import time
from contextlib import suppress
from functools import partial

import dagster as dg

from fusion_platform.core.errors import FusionError
from fusion_platform.core.keys import key_of
from fusion_platform.defs.assets.checks import skip_unreached
from fusion_platform.defs.assets.table import ASSETS
from fusion_platform.defs.inner_runs import end_dead_stages
from fusion_platform.defs.jobs import check_study_files, study
from fusion_platform.defs.launch import add_partitions
from fusion_platform.defs.resources import FINGERPRINT_TAG
from fusion_platform.defs.stopping import UNFINISHED, end_dead_run
from fusion_platform.defs.upstream import observe
from fusion_platform.study.loading import load_recorded, recorded_keys
from fusion_platform.workflows import freshness, watching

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
    return [_request(found, key, run_key=key) for key in found.due] or _why_not(found)


@dg.sensor(
    jobs=[study, check_study_files],
    minimum_interval_seconds=max(1, watching.settle_seconds() // 2),
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def watch_studies(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
    """Watches the studies folder, every study file and its local sources. It does not use the network."""
    for key in recorded_keys():  # also with refresh off, so that the stale marks stay right
        with suppress(Exception):  # the survey names what is wrong with a study
            if not freshness.is_running(key):
                observe(context.instance, load_recorded(key).study)
    end_dead_stages(context.instance)
    skip_unreached(context.instance, ASSETS)
    is_off = os.environ.get("FUSION_REFRESH") == "off"
    found = watching.read_studies() if is_off else _survey(context.instance, scheduled=False)
    add_partitions(context.instance, found.keys)
    # No run key: a sensor never repeats one, and a study that is edited from A to B and back must run again.
    requests = [_request(found, key) for key in found.due]
    # Dagster keeps the cursor only with the tick's runs. The check also runs once all is mended, to turn green.
    problems = key_of(sorted(found.problems)) if found.problems else ""
    if problems != (context.cursor or ""):
        requests.append(dg.RunRequest(job_name=check_study_files.name))
        context.update_cursor(problems)
    return requests or (_OFF if is_off else _why_not(found))


def _request(found: watching.DueStudies, key: str, run_key: str | None = None) -> dg.RunRequest:
    return dg.RunRequest(run_key, job_name=study.name, partition_key=key, tags={FINGERPRINT_TAG: found.due[key]})


def _survey(instance: dg.DagsterInstance, scheduled: bool) -> watching.DueStudies:
    found = watching.survey(scheduled, partial(_last_run, instance))
    add_partitions(instance, found.keys)
    return found


def _last_run(instance: dg.DagsterInstance, key: str) -> watching.LastRun | None:
    """The study's latest run of the `study` job, or one that is under way. Dead runs are ended."""
    runs = partial(dg.RunsFilter, job_name=study.name, tags={"dagster/partition": key})
    for record in instance.get_run_records(runs(statuses=[dg.DagsterRunStatus.QUEUED, *UNFINISHED])):
        age = time.time() - record.update_timestamp.timestamp()
        if record.dagster_run.status == dg.DagsterRunStatus.QUEUED or age < ORPHAN_SECONDS or freshness.is_running(key):
            return watching.LastRun(is_under_way=True)
        end_dead_run(instance, record.dagster_run.run_id)
    for record in instance.get_run_records(runs(), limit=1):
        began = record.start_time or record.end_time or record.create_timestamp.timestamp()
        return watching.LastRun(False, record.dagster_run.tags.get(FINGERPRINT_TAG), began)
    return None


def _why_not(found: watching.DueStudies) -> dg.SkipReason:
    fine = "Every study is up to date." if recorded_keys() else watching.how_to_begin()
    return dg.SkipReason("\n".join(found.problems + found.waiting) or fine)

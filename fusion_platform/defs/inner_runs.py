"""The runs that we execute in this process: a study's stages, and what a person's chosen assets still need."""

import uuid
from typing import Any

import dagster as dg

from fusion_platform.defs.event_log import kept_open
from fusion_platform.defs.partitions import run_options
from fusion_platform.defs.stopping import LIVE, PARENT_TAG, STOPPED, UNFINISHED, end_dead_run, heeding_terminate
from fusion_platform.workflows import freshness

LAUNCH_TAG = "fusion/study"
"""Marks the runs that are stages of one launch. They hold that study's lock."""


def execute(
    job: dg.JobDefinition,
    instance: dg.DagsterInstance,
    parent: dg.DagsterRun | None,
    key: str,
    folds: list[str] | None,
    tags: dict[str, str],
    **options: Any,
) -> None:
    """Execute the job for a study, or for some of its folds. Raises KeyboardInterrupt if it is stopped."""
    # The web UI shows `user` under "Launched by". A run without it is said to be launched by hand.
    origin = {"user": f"run {parent.run_id[:8]}", PARENT_TAG: parent.run_id} if parent else {"user": "fusion run"}
    run_id = str(uuid.uuid4())
    with kept_open(instance), heeding_terminate(instance, run_id, parent.run_id if parent else None):
        job.execute_in_process(instance=instance, run_id=run_id, **run_options(key, folds, tags | origin), **options)


def end_dead_stages(instance: dg.DagsterInstance, locked: str | None = None) -> None:
    """End the unfinished stages of studies that do not run, and of the one that the caller has just `locked`."""
    for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED)):
        # A stage that a person re-executes has the tag too, but the server's process and no lock.
        key = None if run.remote_job_origin else run.tags.get(LAUNCH_TAG)
        if key and (key == locked or not freshness.is_running(key)):
            end_dead_run(instance, run.run_id)


def cancel_servers_runs(instance: dg.DagsterInstance) -> None:
    """Before the server's processes are ended, so that their runs do not count as failed."""
    for run in _servers_runs(instance, LIVE):
        instance.report_run_canceling(run, STOPPED)


def end_servers_runs(instance: dg.DagsterInstance) -> None:
    """While none of the server's processes runs."""
    for run in _servers_runs(instance, UNFINISHED):
        end_dead_run(instance, run.run_id)


def _servers_runs(instance: dg.DagsterInstance, statuses: list[dg.DagsterRunStatus]) -> list[dg.DagsterRun]:
    """Those that the web UI's server has launched, and their stages. The runs of `fusion run` are not among them."""
    runs = instance.get_runs(dg.RunsFilter(statuses=statuses))
    return [run for run in runs if run.remote_job_origin or PARENT_TAG in run.tags]

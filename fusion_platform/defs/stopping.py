"""Stops a study on Terminate or Ctrl-C, whichever of its runs was meant, and shows them all as canceled.

Dagster can only signal a run that it has launched, and it calls an interrupt a failure unless the run was marked as
canceling before. A study's stages are runs that we execute ourselves, so both are arranged here.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

STOPPED = "Stopped on request. Finished work is kept, and the next run goes on from there."
ORPHANED = "Its process ended before it finished. Finished work is kept."
PARENT_TAG = "fusion/part_of"
"""The id of the run on whose behalf this one is executed."""
INTERRUPTS = (KeyboardInterrupt, dg.DagsterExecutionInterruptedError)
LIVE = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
UNFINISHED = [*LIVE, dg.DagsterRunStatus.CANCELING]
_TERMINATED = [dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED]
_SECONDS_BETWEEN_LOOKS = 0.5


class Launcher(dg.DefaultRunLauncher):
    """Named in `dagster.yaml`. Dagster's own would answer Terminate on a stage with an error."""

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if run and run.status in LIVE and not run.remote_job_origin:
            self._instance.report_run_canceling(run)  # `heeding_terminate` does the rest
            return True
        # Before the interrupt, which may fall outside any step.
        for stage in self._instance.get_runs(dg.RunsFilter(tags={PARENT_TAG: run_id}, statuses=LIVE)):
            self._instance.report_run_canceling(stage, STOPPED)
        return bool(super().terminate(run_id))


def show_as_stopped(instance: dg.DagsterInstance, run_id: str) -> None:
    """Make a run that is being interrupted end as canceled, and say so in its log."""
    run = instance.get_run_by_id(run_id)
    if run and run.status in LIVE:
        instance.report_run_canceling(run, STOPPED)
    elif run and run.status in _TERMINATED:
        instance.report_engine_event(STOPPED, run)


def cancel_if_interrupted(instance: dg.DagsterInstance, run_id: str) -> None:
    """From now on, an interrupted step of this run cancels the run and does not fail it."""

    def on_event(entry: dg.EventLogEntry) -> None:
        if (event := entry.dagster_event) and event.is_step_failure:
            source = event.step_failure_data.error_source
            if source and source.name == "INTERRUPT":
                show_as_stopped(instance, run_id)

    instance.add_event_listener(run_id, on_event)


def is_terminated(instance: dg.DagsterInstance, *run_ids: str) -> bool:
    return bool(instance.get_run_ids(dg.RunsFilter(run_ids=list(run_ids), statuses=_TERMINATED)))


@contextmanager
def heeding_terminate(instance: dg.DagsterInstance, run_id: str, parent_id: str | None) -> Iterator[None]:
    """Around a run in this process. Raises KeyboardInterrupt if it is interrupted, or it or its parent terminated."""
    run_ids, over = [run_id, *filter(None, [parent_id])], threading.Event()
    # Only the main thread can be interrupted. In another, the run stops when its next asset begins.
    is_main = threading.current_thread() is threading.main_thread()

    def watch() -> None:
        while not over.wait(_SECONDS_BETWEEN_LOOKS):
            if is_terminated(instance, *run_ids):
                if is_main:
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
                return

    def was_asked() -> bool:
        # By the log, since a run that ends just then overwrites its status.
        asked = dg.DagsterEventType.RUN_CANCELING
        return any(instance.get_records_for_run(one, of_type=asked).records for one in run_ids)

    cancel_if_interrupted(instance, run_id)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except INTERRUPTS:
        if (run := instance.get_run_by_id(run_id)) and run.status not in (*_TERMINATED, dg.DagsterRunStatus.SUCCESS):
            instance.report_run_canceled(run, STOPPED)  # it was interrupted before its first step
        raise KeyboardInterrupt from None
    except Exception:
        if not was_asked():  # native code that is interrupted raises an error of its own
            raise
    finally:
        over.set()
        watcher.join()
    if was_asked():
        raise KeyboardInterrupt


def end_dead_run(instance: dg.DagsterInstance, run_id: str) -> None:
    """Give its last status to a run whose process has ended."""
    run = instance.get_run_by_id(run_id)
    if run and run.status == dg.DagsterRunStatus.CANCELING:
        instance.report_run_canceled(run, STOPPED)
    elif run and not run.is_finished:
        instance.report_run_failed(run, ORPHANED)

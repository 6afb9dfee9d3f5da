"""A run from a click in Dagster's web UI, against the command. Part of `benchmarks.interfaces`."""

import time

import dagster as dg

from benchmarks.timing import Took, row
from fusion_platform.defs.instance import open_instance
from fusion_platform.study.loading import load_study, record
from fusion_platform_tests.support.browser import click_launch, open_page
from fusion_platform_tests.support.web_ui import answers, wait_for, web_ui

SECONDS_OVER = 8


def compare(study, key, command):
    """In an empty home, from the click to the end that Dagster records. The browser is closed after the click."""
    record(load_study(study))
    with web_ui("--no-refresh") as ui, open_instance() as instance:
        wait_for(lambda: answers(f"{ui.mlflow}/health") and answers(ui.viewer))
        with open_page() as page:
            clicked = click_launch(page, ui, key)
        [run_id] = instance.get_run_ids(dg.RunsFilter(job_name="study"))
        while not (run := instance.get_run_record_by_id(run_id)).dagster_run.is_finished:
            time.sleep(2)
    assert run.dagster_run.is_success, f"the run ended as {run.dagster_run.status.name}"
    took = run.end_time - clicked
    note = f"{took:.1f} s against {command.wall:.1f} s"
    row("run from a click: time over the command", "web UI", Took(took - command.wall), target=SECONDS_OVER, note=note)

"""Dagster's event log while we keep it open, as the web UI's server sees it through an instance of its own."""

import dagster as dg
import pytest

from fusion_platform.defs.event_log import kept_open
from fusion_platform.defs.instance import open_instance
from fusion_platform_tests.support.web_ui import wait_for


@pytest.fixture
def instances(home, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", "")  # restored afterwards
    with open_instance() as ours, open_instance() as servers:
        yield ours, servers


def test_an_open_page_is_told_of_each_event_at_once(instances):
    ours, servers = instances
    run, shown = ours.add_run(dg.DagsterRun("stage")), []
    with kept_open(ours):
        ours.report_engine_event("first", run)
        servers.watch_event_logs(run.run_id, None, lambda event, _: shown.append(event.message))
        for message in ("second", "third"):
            ours.report_engine_event(message, run)
            wait_for(lambda: message in shown, 20)  # noqa: B023


def test_each_side_sees_what_the_other_writes(instances):
    ours, servers = instances
    with kept_open(ours):
        assert not ours.has_dynamic_partition("cancer_type", "new")
        servers.add_dynamic_partitions("cancer_type", ["new"])
        assert ours.has_dynamic_partition("cancer_type", "new")
        ours.report_runless_asset_event(dg.AssetMaterialization("cohort"))
        assert servers.get_latest_materialization_event(dg.AssetKey("cohort"))


def test_all_is_in_the_databases_themselves_after_an_interrupt(instances, home):
    ours, _ = instances
    with pytest.raises(KeyboardInterrupt), kept_open(ours):
        ours.report_runless_asset_event(dg.AssetMaterialization("cohort"))
        assert list(home.glob("dagster/history/runs/*-wal")), "Dagster no longer takes its connections from us"
        raise KeyboardInterrupt
    assert not list(home.glob("dagster/history/runs/*-wal"))
    assert ours.get_latest_materialization_event(dg.AssetKey("cohort"))

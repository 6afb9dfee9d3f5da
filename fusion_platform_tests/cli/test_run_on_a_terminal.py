import os

from fusion_platform.cli.main import app
from fusion_platform.pipeline.cohort import ingest
from fusion_platform_tests.support.small_study import write_study


def test_assets_write_straight_to_the_users_stderr(home, tmp_path, monkeypatch):
    """Through the file in which Dagster would capture it, no progress bar finds the terminal."""
    users, seen = os.fstat(2), []

    def look_and_stop(*_):
        seen.append(os.path.samestat(os.fstat(2), users))
        raise KeyboardInterrupt

    monkeypatch.setattr(ingest, "plan", look_and_stop)
    assert app(["run", str(write_study(tmp_path, slides=False))], standalone_mode=False) == 130
    assert seen == [True]

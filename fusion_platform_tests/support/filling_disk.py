"""The full-disk test's steps. They run in the process that has the small disk: `python -m ... FOLDER`."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from fusion_platform.core.files import DiskFull
from fusion_platform_tests.support.launches import on_events
from fusion_platform_tests.support.running import invoke
from fusion_platform_tests.support.small_study import predictions, registered, write_counts, write_study


def main(folder):
    os.environ["FUSION_HOME"] = str(home := folder / "home")
    study, filler = write_study(folder, slides=False), home / "filler"
    invoke("run", study)
    before = predictions()
    write_counts(folder)

    def fill_at(wanted):
        def fill(kind):
            if kind == wanted and not filler.exists():
                filler.write_bytes(bytes(shutil.disk_usage(home).free))

        return on_events(fill)

    for kind in ("rename", "dagster", "mlflow"):
        with fill_at(kind), pytest.raises(DiskFull, match=f"No space is left for {home}"):
            invoke("run", study)
        filler.unlink()
        assert (predictions(), registered()) == (before, (1, 1)), kind
    invoke("run", study)
    assert predictions() != before
    assert registered()[0] == 2


if __name__ == "__main__":
    main(Path(sys.argv[1]))

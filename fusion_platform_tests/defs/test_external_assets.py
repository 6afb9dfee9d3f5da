"""An external cohort through `fusion run`: added, changed, and kept by `fusion gc`. The data is synthetic."""

import polars as pl
import pytest

from fusion_platform import FeatureStore
from fusion_platform.study.loading import load_study
from fusion_platform.workflows import freshness
from fusion_platform_tests.support.external import GENES, add_cohort, renamed
from fusion_platform_tests.support.launches import exit_status
from fusion_platform_tests.support.planted import CHEAP, Planted
from fusion_platform_tests.support.running import invoke
from fusion_platform_tests.support.served import registry_home  # noqa: F401

pytestmark = pytest.mark.slow


def test_a_cohort_is_added_and_refreshed_without_retraining_and_survives_gc(registry_home, tmp_path):  # noqa: F811
    def fitted():
        kinds = ("models", "normalizers", "rules")
        return {
            path: path.stat().st_mtime_ns for kind in kinds for path in registry_home.glob(f"store/objects/{kind}/*")
        }

    study, theirs = Planted.make(24, shift=3), renamed(Planted.make(12, shift=3, seed=1))
    del study.tables["two"], theirs.tables["two"]
    study.options["evaluation"] = f"folds = 2\n{CHEAP}"
    assert study.results(tmp_path).predictions.height
    before = fitted()
    add_cohort(study, tmp_path, "theirs", theirs)
    path = study.write(tmp_path)
    assert exit_status(path) == 0
    assert "External cohort theirs" in invoke("run", path) and fitted() == before

    versions = freshness.source_versions(load_study(path).study)
    theirs.tables["one"].drop("g5").with_columns(GENES - 7).write_csv(tmp_path / "theirs-one.csv")
    changed = freshness.source_versions(load_study(path).study).items() - versions.items()
    assert [name for name, _ in changed] == ["external_sources"]
    assert exit_status(path) == 0
    printed = invoke("run", path)
    assert "11 of the study's 12" in printed and "shifted by" in printed and before.items() < fitted().items()
    query = "SELECT count(*) FROM predictions WHERE fold = 'theirs' AND model = 'fused' AND label = predicted"
    assert pl.DataFrame(FeatureStore().sql(query)).item() == 12 * 2

    after = fitted()
    invoke("gc")
    assert fitted() == after and "everything is up to date" in invoke("run", path)

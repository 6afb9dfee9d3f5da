"""Site-robust training from a study file to the report. The data is synthetic."""

import tomllib
from types import SimpleNamespace

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fusion_platform.cli.init import PRESETS
from fusion_platform.registry.promotion import Contender, compare
from fusion_platform.registry.tracking import _held_out
from fusion_platform.registry.versions import RUN_KEY, Versions
from fusion_platform.report.methods import methods
from fusion_platform_tests.learners.test_site_robust import cohort
from fusion_platform_tests.support.designs import Design, ids
from fusion_platform_tests.support.running import STUDIES, results_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]


def results(folder, column="site", top="", effect=2):
    design, (values, y, sites) = Design(folder), cohort(sites=20, size=20, effect=effect, seed=1)
    design.labels(y, **{column: sites})
    design.modality("assay", "table", pd.DataFrame(values, ids(len(y))).add_prefix("GENE"))
    design.clinical(y)
    design.top += "evaluation.coverage = false\nevaluation.resamples = 200\n" + top
    return results_of(design.study())


def as_registered(found):
    found.write_tables()
    by_site = Versions(None, found.run.study.cancer_type)._by_site(SimpleNamespace(tags={RUN_KEY: found.key}))
    return Contender(1, False, _held_out(found), "class", by_site)


def test_it_is_the_default_and_a_key_turns_it_off(tmp_path):
    on, off = results(tmp_path), results(tmp_path, top="site_robust = false\n")
    new, truth, _ = cohort(sites=600, size=1, effect=2, seed=99)
    models = (found.final_model().modalities["assay"] for found in (on, off))
    areas = [roc_auc_score(truth, model.predict(new)[:, 1]) for model in models]
    assert areas[0] > areas[1] + 0.03 and not any(check.blocks for check in on.checks)
    assert "for assay (by sites), no correction for clinical" in methods(on)[0]
    assert "site correction" in on.tables["training_times"].collect().filter(modality="assay")["chosen"][0]
    assert "correct" not in methods(off)[0]
    for_promotion = compare(as_registered(on), as_registered(off)).by_site
    assert for_promotion[:2] == pytest.approx([one.evaluation.primary(scheme="site")["value"] for one in (on, off)])


def test_a_column_of_batches_is_enough(tmp_path):
    assert "for assay (by batches)" in methods(results(tmp_path, "batch"))[0]


def test_offsets_alone_are_still_no_result(tmp_path):
    found = results(tmp_path, effect=0)
    assert any(check.blocks for check in found.checks)
    assert found.evaluation.pooled("fused", "auc", "site")["value"] == pytest.approx(0.5, abs=0.2)


def test_a_papers_study_has_no_learner_that_corrects():
    papers = [path for path in PRESETS.glob("*.toml") if path.read_text().startswith("# After")]
    papers += [STUDIES / path.name for path in papers if path.stem != "nsclc"] + [STUDIES / "nsclc-paper.toml"]
    assert len(papers) > 10
    for path in papers:
        study = tomllib.loads(path.read_text())
        for modality in study["modalities"].values() if study.get("site_robust", True) else ():
            learner = modality.get("learner", "logistic")
            while isinstance(learner, dict):
                learner = learner.get("learner", "logistic" if learner["method"] == "histograms" else learner["method"])
            assert modality["kind"] == "scores" or learner not in ("logistic", "mean", "pairs"), path

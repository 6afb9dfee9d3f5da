"""The report and the case report, on synthetic studies that strain them."""

import re

import numpy as np
import polars as pl
import pytest

from fusion_platform.evaluation.blocks import cell, told_apart
from fusion_platform.registry.packaging import make_bundle
from fusion_platform.report.checklist import checklist
from fusion_platform.report.methods import methods
from fusion_platform.report.performance import held_out
from fusion_platform.report.writing import report
from fusion_platform.serving.case_report import CaseReports
from fusion_platform.serving.case_workings import Workings
from fusion_platform.serving.gathering import gather
from fusion_platform.serving.predictor import Predictor
from fusion_platform_tests.support.browser import open_page
from fusion_platform_tests.support.long_names import CLASSES, LONG_ID, long_names
from fusion_platform_tests.support.planted import Planted
from fusion_platform_tests.support.planted_amounts import planted_amounts
from fusion_platform_tests.support.planted_survival import planted_survival

pytestmark = pytest.mark.usefixtures("module_home")
PHONE, PAPER = 390, 672


def served(results, folder):
    model = Predictor(make_bundle(results))
    with gather(model, {name: folder / f"{name}.csv" for name in model.modalities}) as gathered:
        return model, gathered.cases


def all_workings(model, cases):
    return [Workings(model.bundle.model, row) for row in model.answer(cases, explain=True).to_dict("records")]


def assert_the_weights_give_the_fused_column(workings):
    *rows, (_, *weights, _) = workings.fusion()[-1].data.rows()
    for _, *scores, fused in rows:
        total = workings.start + np.array(scores, float) @ np.array(weights, float)
        assert total == pytest.approx(float(fused), abs=0.005)


@pytest.fixture(scope="module")
def strained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    results = long_names().results(folder)
    return results, *served(results, folder)


@pytest.fixture(scope="module")
def screening(tmp_path_factory):
    """Its threshold is for sensitivity, and only some samples are scored."""
    folder, study = tmp_path_factory.mktemp("screening"), Planted.make(100, ("benign", "cancer"), shift=0.5)
    study.labels = study.labels.with_columns(chosen=pl.int_range(100) < 80)
    study.options["top"] = 'note = "The genes were picked beforehand."'
    study.options["evaluation"] = 'folds = 2\ninner_folds = 2\nresamples = 20\nsubset = "chosen"\n'
    study.options["evaluation"] += 'positive = "cancer"\nthreshold = 0.7\ncoverage = 0.99'
    results = study.results(folder)
    return results, *served(results, folder)


@pytest.mark.slow
def test_no_page_is_wider_than_a_phone_or_the_paper(strained, tmp_path):
    results, model, cases = strained
    reports = CaseReports(model, tmp_path / "case.html")
    reports.expect([LONG_ID])
    model.answer([case for case in cases if case.sample_id == LONG_ID], reports.write, explain=True)
    with open_page() as page:
        for path in (tmp_path / "case.html", report(results)):
            page.goto(path.as_uri())
            assert LONG_ID in page.content() and "-0.000" not in re.sub(r"-0\.000\d", "", page.inner_text("body"))
            for media, width in (("screen", PHONE), ("print", PAPER)):
                page.emulate_media(media=media)
                page.set_viewport_size({"width": width, "height": 900})
                assert page.evaluate("document.documentElement.scrollWidth") == width, (path.name, media)
                scales = (
                    "plots => plots.map(p => p.getBoundingClientRect().width / p.style.getPropertyValue('--width'))"
                )
                scales = page.eval_on_selector_all(".plots > :not(.source)", scales)
                assert len(scales) == 19 * (path.name == "report.html") and min(scales, default=1) >= 1
        headings = page.locator("h2").all_inner_texts()
        assert headings.index("Results") < headings.index("Exclusions and quality")
        assert page.locator("tr:visible", has_text="no data in any modality").count() <= 6


def test_the_weights_give_the_fused_column_when_a_modality_never_saw_a_class(strained):
    _, model, cases = strained
    first, *others = all_workings(model, cases[:16])
    assert first.fusion()[0].data.row(-1)[::2] == (CLASSES[-1], "never seen")
    for workings in (first, *others):
        assert_the_weights_give_the_fused_column(workings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "rule"),
    [(planted_survival, "cox"), (planted_amounts, "auto"), (Planted.make, "f1"), (Planted.make, "logistic")],
)
def test_other_rules_and_outcomes_can_be_followed(tmp_path, make, rule):
    study = make()
    study.tables["two"] = study.tables["two"].tail(-10)
    study.options |= {"fusion": f'rule = "{rule}"', "evaluation": "folds = 2\ninner_folds = 2\nresamples = 20"}
    every = all_workings(*served(study.results(tmp_path), tmp_path))
    assert 0 < sum(bool(workings.conflict) for workings in every) < len(every) - 10
    for workings in every[::7]:
        assert workings.reasons()
        if rule == "logistic":
            assert "no weighted sum" in workings.fusion()[0]
        else:
            assert_the_weights_give_the_fused_column(workings)
        if rule == "cox":
            text, table = workings.reasons()
            ratio = float(re.search(r"= (\S+) times", text)[1])
            assert (table.data["Average patient"] ** ratio).to_list() == pytest.approx(
                table.data["This patient"].to_list(), abs=0.002
            )


def test_a_case_gives_its_threshold_and_why_each_class_is_kept(screening, strained):
    _, model, cases = screening
    cut = model.bundle.model.decision.cut_
    for workings in all_workings(model, cases):
        text, table = workings.reasons()
        assert f"calls cancer from a probability of {cut:.2f}"[:-1] in text
        assert ("reaches it" in text) == (workings.brief == "cancer")
        assert set(table.data["Finding"]) == {"Kept: training had too few samples to set a limit"}
    for workings in all_workings(strained[1], strained[2][:16]):
        for name, chance, limit, finding in workings.reasons()[1].data.rows():
            assert finding.startswith("Kept") == (name in workings.answer["conformal_set"])
            assert ("reaches" in finding) == (float(chance) >= float(limit))


def test_every_wrong_call_is_listed_with_its_patient_and_the_cut_is_given(screening):
    results, model, _ = screening
    wrong = results.evaluation.fused().filter(pl.col("label") != pl.col("predicted"))
    blocks = results.run.outcome.blocks(results.evaluation)
    [listed], [doubts] = blocks["Wrong calls"], blocks["Doubtful samples"]
    assert sorted(listed.shown["Patient"]) == sorted(wrong["patient_id"]) and listed.printed == len(wrong) > 12
    assert set(wrong["sample_id"]) <= set(doubts.data["sample_id"])
    *_, sentence, cuts = held_out(results)
    assert f"calls cancer from a probability of {model.bundle.model.decision.cut_:.3f}" in sentence
    assert cuts.data["fold"].to_list() == ["0", "1", "final"]


def test_the_methods_and_the_checklist_give_the_scored_subset_and_the_note(screening):
    results = screening[0]
    [text], [table] = methods(results), checklist(results)
    assert "100 samples (50 benign, 50 cancer)" in text and "cover 80 samples (40 benign, 40 cancer)" in text
    assert text.endswith("The genes were picked beforehand.")
    items = {item: (known, left) for item, _, known, left in table.data.rows()}
    assert len(items) == 52 and all(known or left for known, left in items.values())
    assert "cover 80 samples" in items["21"][0] and "picked beforehand" in items["26"][0] and not items["17"][0]


def test_no_figure_hides_its_sign_or_its_side_of_a_line():
    assert cell(-0.0) == "0.000" and cell(-0.0002) == "-0.0002"
    assert told_apart(0.0002, 0, "z.{}g")[0] == "0.0002" and told_apart(0.70004, 0.7) == ("0.70004", "0.70000")

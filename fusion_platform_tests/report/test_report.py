import csv
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from fusion_platform.report.writing import report
from fusion_platform_tests.support.browser import open_page
from fusion_platform_tests.support.planted import Planted

MARKUP = "<img src=x onerror=\"document.title='ran'\">"
CLASSES = ("=1+1", "$\\bad{$ <b>")


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    study = Planted.make(80, CLASSES, shift=0.6)
    study.labels = study.labels.with_columns(
        site=np.array([MARKUP, "@north", "south", "west"])[np.arange(80) // 20],
        sex=np.array(["female", "male"])[np.arange(80) // 2 % 2],
        age=35 + np.arange(80) // 2,
    )
    study.tables["one"] = study.tables["one"].rename({"g0": MARKUP})
    study.tables["two"] = study.tables["two"].filter(pl.int_range(80) % 7 > 0)
    study.options |= {
        "top": f"title = '''{MARKUP}'''\nnote = '</p><script>alert(1)</script>'\nsynthetic = true",
        "one": "signature = 3",
        "evaluation": 'folds = 3\ninner_folds = 2\nresamples = 100\npositive = "=1+1"',
    }
    return report(study.results(tmp_path_factory.mktemp("study")))


@pytest.mark.slow
def test_the_page_opens_offline_with_every_part_and_keeps_text_as_text(page_path):
    with open_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(page_path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page_path.as_uri()]
        assert page.inner_text("h1") == MARKUP
        assert page.locator("script, b, img:not([src^='data:'])").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        assert page.locator("h2").all_inner_texts() == [
            *("Audit", "Cohort", "Results", "Other sites and new patients", "Fusion", "Calibration", "Subgroups"),
            *("Signatures and features", "Wrong calls", "Doubtful samples", "Methods", "Reporting checklist"),
            "Provenance",
        ]
        assert "Synthetic data" in page.inner_text("body")
        assert page.inner_text("#verdict").startswith("The model is right on")
        assert "For =1+1, sensitivity is" in page.inner_text("#verdict")
        assert page.pdf().startswith(b"%PDF")
        shown = "[...document.querySelectorAll('details table')].map(table => table.checkVisibility())"
        assert set(page.evaluate(shown)) == {False}
        page.emulate_media(media="print")
        assert set(page.evaluate(shown)) == {True}
        links = page.eval_on_selector_all("a:not([href^='#'])", "links => links.map(a => a.getAttribute('href'))")
    assert len(links) > 15 and all((page_path.parent / link).exists() for link in links)


def test_every_figure_is_a_file_in_both_formats(page_path):
    stems = ["01-roc", "02-confusion", "03-intervals", "04-calibration"]
    figures = page_path.with_name("figures")
    assert sorted(path.name for path in figures.iterdir()) == [f"{s}.{kind}" for s in stems for kind in ("pdf", "svg")]
    assert page_path.read_text(encoding="utf-8").count("<figure") == len(stems)
    for stem in stems:
        assert ElementTree.parse(figures / f"{stem}.svg").getroot().tag.endswith("svg")
        pdf = (figures / f"{stem}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/FontFile2" in pdf


def test_no_cell_of_a_table_is_a_formula(page_path):
    cells = {
        cell
        for path in page_path.parent.glob("*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8").splitlines())
        for cell in row
    }
    assert {"'=1+1", "'@north", "female", "50 to 59"} < cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


@pytest.mark.slow
def test_results_without_an_auc_or_its_interval_are_shown_and_every_sample_is_accounted_for(tmp_path, home):
    study, number = Planted.make(32, shift=3), pl.int_range(32)
    study.labels = study.labels.with_columns(site=number // 2 % 2, cohort=(number >= 24) & (number % 2 == 0))
    study.tables = {"one": study.tables["one"].tail(30), "two": study.tables["two"].head(2)}
    study.options |= {"labels": 'external = { column = "cohort" }', "evaluation": "folds = 2\ncoverage = false"}
    results = study.results(tmp_path)
    text = report(results).read_text(encoding="utf-8")
    assert [results.evaluation.pooled("fused", "auc", scheme)["value"] for scheme in ("site", "external")] == [1, None]
    assert "results_site.csv" in text and "results_external.csv" in text
    assert "2 have only modalities that are set aside" in text

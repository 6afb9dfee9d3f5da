"""The viewer, on three synthetic studies that were run and published: through HTTP, and in a browser."""

import csv
import io
import re
import shutil
from types import SimpleNamespace

import httpx
import numpy as np
import polars as pl
import pytest
from PIL import Image
from playwright.sync_api import expect

from fusion_platform import FeatureStore
from fusion_platform.slides.reader import open_slide
from fusion_platform.store.objects import Store
from fusion_platform.viewer.images import images_of
from fusion_platform.viewer.published import latest_run
from fusion_platform.workflows import freshness
from fusion_platform_tests.support.browser import open_page
from fusion_platform_tests.support.running import results_of
from fusion_platform_tests.support.viewed import CLASSES, MARKUP, ODD_ID, publish_all, run_and_publish, viewer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(tmp_path_factory.mktemp("home")))
        publish_all(data)
        with viewer() as address, httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
            yield SimpleNamespace(address=address, get=client.get, data=data, sql=FeatureStore().sql)


@pytest.fixture(scope="module")
def browser(served):
    """Any error in a script, dialog, failed load or request to another host fails the tests."""
    with open_page() as page:
        faults = []
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda asked: asked.url.startswith((served.address, "data:")) or faults.append(asked.url))
        expect.set_options(timeout=60_000)
        yield page
    assert faults == []


def sheet(served, study, **query):
    answer = served.get(f"/studies/{study}/patients.csv", params=query)
    return list(csv.DictReader(io.StringIO(answer.raise_for_status().text)))


def slide_of(served, study, sample, **query):
    """Its address, and the query that says whose answer it is shown with."""
    (row,) = (row for row in sheet(served, study, **query) if row["sample_id"] == sample)
    cohort = pl.col("cohort").is_not_null() == (row["scheme"] == "external")
    image = images_of(latest_run(Store.open(), study)).filter(cohort, sample_id=sample)["id"].item()
    return f"/studies/{study}/images/{image}", {"scheme": row["scheme"], "fold": row["fold"]}


def pixels(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).astype(float)


@pytest.mark.parametrize(
    ("study", "title", "scans"), [("classes", "Lung", "slides"), ("survival", "survival", "scans")]
)
def test_from_the_first_page_to_a_wrong_patients_hottest_tile(served, browser, study, title, scans):
    page = browser
    page.goto(served.address)
    page.get_by_role("heading").get_by_role("link", name=title).click()
    page.get_by_label("Answers").select_option("wrong")
    expect(page.locator("#count")).to_contain_text("(wrong)")
    sample = next(row["sample_id"] for row in sheet(served, study, show="wrong") if row["slide calls"])
    page.locator("tbody").get_by_role("link", name=sample).click()
    expect(page.locator("#call")).to_contain_text("It counts as wrong")
    expect(page.locator("#features tfoot")).to_have_count(1)
    expect(page.locator("#neighbours tbody tr")).to_have_count(10)
    page.get_by_role("link", name="Open the slide").click()

    expect(page.locator("#legend")).to_be_visible()
    before = page.locator(".scale-bar").inner_text()
    page.get_by_role("button", name="Full resolution").click()
    expect(page.locator(".scale-bar")).to_have_text("50 µm")
    assert before != "50 µm" and page.locator(".scale-bar").bounding_box()["width"] == pytest.approx(100)

    hottest = served.sql(
        """SELECT x, y, t.probability FROM tile_predictions t JOIN predictions p USING (cancer_type, fold, sample_id)
        WHERE cancer_type = ? AND sample_id = ? AND model = 'fused' AND t.class IN (predicted, 'risk')
        ORDER BY t.probability DESC""",
        [study, sample],
    ).row(0, named=True)
    page.get_by_role("button", name="Whole slide").click()
    first = page.locator("#gallery button").first
    assert float(first.inner_text()) == pytest.approx(hottest["probability"], rel=0.01)
    first.click()
    expect(page.locator(".scale-bar")).to_have_text("50 µm")
    page.wait_for_load_state("networkidle")
    expect(page.locator(".tissue img:not(.leaflet-tile-loaded)")).to_have_count(0)

    # What the screen shows within the marker is that tile of the file, pixel for pixel.
    marker, side = page.locator("path.chosen").evaluate("e => e.getBoundingClientRect().toJSON()"), 128
    inset = round(marker["width"] / 2) - side // 2
    shown = page.screenshot(clip={"x": marker["x"] + inset, "y": marker["y"] + inset, "width": side, "height": side})
    with open_slide(served.data / study / scans / f"{sample}.svs") as slide:
        x, y = hottest["x"] + inset, hottest["y"] + inset
        around = np.asarray(slide.levels[0].read(x - 2, y - 2, side + 4, side + 4))
    shifts = (around[down : down + side, across : across + side] for down in range(5) for across in range(5))
    assert min(np.abs(pixels(shown)[:side, :side] - truth).mean() for truth in shifts) < 3


def test_layers_can_be_chosen_and_the_reports_links_work(served, browser):
    page = browser
    address, query = slide_of(served, "classes", "s000")
    page.goto(str(httpx.URL(served.address + address, params=query)))
    page.get_by_label("Layer").select_option(label=f"Probability of {CLASSES[1]}")
    expect(page.locator("#legend figcaption")).to_have_text(f"Probability of {CLASSES[1]}")
    page.get_by_label("Quality masks").check()
    page.wait_for_load_state("networkidle")
    assert page.locator("img.masks").evaluate("image => image.naturalWidth") > 0

    page.goto(f"{served.address}/studies/classes")
    page.get_by_role("link", name="Report").click()
    links = page.locator("a:not([href^='#'])").evaluate_all("links => links.map(link => link.href)")
    assert {link.rpartition(".")[2] for link in links} >= {"csv", "html"}
    assert {served.get(link).status_code for link in links} == {200}


def test_no_page_scrolls_sideways_on_a_phone_and_text_stays_text(served, browser):
    page = browser
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(served.address)
    for link in ("Lung", ODD_ID, "Open the slide", None):
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert MARKUP in page.locator("main").inner_text() and not page.locator("img[src=x], main i").count()
        if link:
            page.get_by_role("link", name=link).first.click()
            page.wait_for_load_state()
    page.set_viewport_size({"width": 1500, "height": 1000})


def test_a_wrong_calls_page_says_whose_probability_it_gives_and_what_each_row_is(served):
    (row,) = sheet(served, "classes", search="s000")
    page = served.get("/studies/classes/patient", params={"fold": row["fold"], "sample": "s000"}).text
    assert f"gives LUAD a probability of {float(row['probability']):.3f}" in page and row["label"] != "LUAD"
    assert "The intercept is" in page and "(limit on certainty)" in page and "The limit on certainty allows" in page


def test_the_heatmap_of_a_class_lies_on_its_tissue(served):
    """LUSC is drawn with far more nuclei, so its tiles are the darker ones."""
    address, query = slide_of(served, "classes", "s003")
    found = {one["title"]: one for one in served.get(f"{address}/layers.json", params=query).json()["layers"]}

    def brightness(name):
        layer = found[f"Probability of {name}"]
        return pixels(served.get(f"{address}/tiles/{layer['tiles'][layer['highest'][0]]}.jpg").content).mean()

    assert brightness(CLASSES[1]) < brightness("LUAD") - 10


def test_the_first_page_gives_verdict_champion_and_state(served):
    assert re.search(r"The model is right on .*Version 1, whose.*Finished", served.get("/").text, re.DOTALL)
    with freshness.locked("classes"):
        assert "Running" in served.get("/").text
    freshness.note_attempt("classes", "another fingerprint", "failed")
    assert "Its last run failed" in served.get("/").text


def test_with_no_study_it_says_how_to_get_one(home):
    with viewer() as address:
        assert "fusion demo" in httpx.get(address, trust_env=False).text


def test_filters_agree_with_the_views(served):
    calls = served.sql(
        """SELECT DISTINCT model, sample_id, fold, site, p.label, predicted FROM predictions p
        JOIN samples USING (cancer_type, sample_id) WHERE cancer_type = 'classes'"""
    )
    fused, singles = calls.filter(model="fused"), calls.filter(pl.col("model").is_in(["one", "slide"]))
    is_wrong = pl.col("label") != pl.col("predicted")

    def found(**query):
        return {row["sample_id"] for row in sheet(served, "classes", **query)}

    assert "s000" in found(show="wrong") == set(fused.filter(is_wrong)["sample_id"])
    assert found(show="right") == found() - found(show="wrong")
    assert found(show="doubtful") == found(show="wrong") | set(singles.filter(is_wrong)["sample_id"])
    chosen = fused.filter(site="site 1", label=CLASSES[1])
    assert found(site="site 1", group=CLASSES[1]) == set(chosen["sample_id"]) != set()
    assert found(fold="1") == set(fused.filter(fold="1")["sample_id"])
    assert found(search=" P/1?A") == {"s000"} and found(search=".*") == set()
    erring = {row["sample_id"] for row in sheet(served, "classes") if row["slide is wrong"] == "True"}
    assert erring == set(singles.filter(is_wrong, model="slide")["sample_id"])
    assert sheet(served, "classes", search="s000")[0]["patient_id"] == f"'{ODD_ID}"  # no formula


def test_amounts_sort_as_numbers_and_radiographs_show_their_outlines(served):
    errors = [abs(float(row["error"])) for row in sheet(served, "amounts")]
    labels = [float(row["label"]) for row in sheet(served, "amounts", sort="-label_order")]
    assert errors == sorted(errors, reverse=True) and labels == sorted(labels, reverse=True) and len(labels) == 36
    (row,) = sheet(served, "amounts", search="s003")
    page = served.get("/studies/amounts/patient", params={"fold": row["fold"], "sample": "s003"}).text
    picture = pixels(served.get(re.search(r'<img src="([^"]+)"', page)[1]).content)
    assert (picture[..., 0] - picture[..., 2] > 60).any()  # yellow, on a grey image


def test_similar_patients_were_trained_on_and_share_the_class(served):
    near = served.sql(
        """SELECT n.*, own.fold AS their_fold, own.label FROM neighbours n JOIN (
            SELECT DISTINCT cancer_type, sample_id AS neighbour, fold, label FROM predictions WHERE scheme = 'cv'
        ) own USING (cancer_type, neighbour) WHERE cancer_type = 'classes'"""
    )
    assert len(near) == 5 * (24 + 12) and (near["fold"] != near["their_fold"]).all()
    assert near.filter(sample_id="s000", modality="one", rank=1)["label"].item() == "LUAD"


def test_an_external_patient_has_a_heatmap_and_neighbours_but_not_the_studys_slides(served):
    rows = sheet(served, "survival", set="external:elsewhere")
    assert len(rows) == 20 and {row["wrong"] for row in rows} == {"True", "False"}
    page = served.get("/studies/survival/patient?scheme=external&fold=elsewhere&sample=xs003").text
    assert "By one" in page and "By slide" in page and "The features that drove it" in page
    total = served.sql("SELECT sum(contribution) FROM contributions WHERE sample_id = 'xs003'").item()
    assert total == pytest.approx(
        served.sql("SELECT risk FROM risks WHERE sample_id = 'xs003' AND model = 'one'").item()
    )
    address, query = slide_of(served, "survival", "xs003", set="external:elsewhere")
    assert "To see the tissue" in served.get(address, params=query).text
    assert served.get(f"{address}/squares/0/0/0.jpg").status_code == 404
    (risk,) = served.get(f"{address}/layers.json", params=query).json()["layers"]
    run, tiles = results_of(served.data / "survival" / "study.toml").run, served.data / "survival/their-bags/xs003.h5"
    final = run.trainers["slide"].load_model(run.fold("slide", run.splits[-1]))
    (heatmap,) = final.heatmaps(final.read_embeddings(tiles), ["risk"])
    assert risk["values"] == pytest.approx(heatmap.probabilities[:, 0], rel=1e-3)


def test_a_slide_that_is_replaced_or_moved(served):
    folder = served.data / "classes"
    address, query = slide_of(served, "classes", "s004")
    sharp = served.get(f"{address}/squares/0/0/0.jpg").content
    shutil.copytree(folder / "slides", folder / "moved")
    shutil.copy(folder / "slides" / "s005.svs", folder / "slides" / "s004.svs")
    assert "has changed since the run" in served.get(address, params=query).text
    (folder / "slides" / "s004.svs").unlink()
    assert "is gone" in served.get(address, params=query).text
    blurred = pixels(served.get(f"{address}/squares/0/0/0.jpg").content)
    assert 3 < np.abs(blurred - pixels(sharp)).mean() < 30

    study = folder / "study.toml"
    study.write_text(study.read_text("utf-8").replace('path = "slides"', 'path = "moved"'), "utf-8")
    run_and_publish(study)
    assert served.get(f"{address}/squares/0/0/0.jpg").content == sharp


def test_only_its_own_host_and_only_files_by_id(served):
    assert served.get("/", headers={"Host": "localhost:1"}).status_code == 200
    for path in ("/", "/static/slide.js", "/studies/classes/report/report.html"):
        assert served.get(path, headers={"Host": "127.0.0.1.example"}).status_code == 400
    address, _ = slide_of(served, "classes", "s001")
    report = latest_run(Store.open(), "classes").report
    (report.parent / "linked.csv").symlink_to(served.data / "classes" / "labels.csv")
    for path in (
        "/studies/classes/report/..%2F..%2F..%2Fstore%2Fformat.json",
        f"/studies/classes/report/{served.data}/classes/labels.csv",
        "/studies/classes/report/linked.csv",
        "/studies/_empty",
        "/studies/classes?sort=nothing",
        "/studies/classes?set=nothing",
        "/studies/classes/patient?sample=nobody",
        "/static/..%2Fapp.py",
        address.replace("classes", "survival") + "0/whole.jpg",
        *(f"{address}/{rest}.jpg" for rest in ("source", "tiles/999", "squares/0/99/0", "squares/999/0/0")),
    ):
        assert served.get(path).status_code == 404, path
    (report.parent / "linked.csv").unlink()

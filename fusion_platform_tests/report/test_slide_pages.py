import base64
import html
import re
import shutil

import numpy as np
import pytest

from fusion_platform.modalities.tiles import slides
from fusion_platform.report import slide_pages
from fusion_platform.report.writing import report
from fusion_platform_tests.support import small_study
from fusion_platform_tests.support.bags import bag_study, synthetic_bags
from fusion_platform_tests.support.running import results_of

UNLABELLED = "z <b>&\"'"


def pictures_on(page):
    """Each slide's pictures, by its heading."""
    return {
        html.unescape(name): list(map(base64.b64decode, re.findall(r'base64,([^"]+)', section)))
        for name, section in re.findall(r"<h2>([^<]*)</h2>(.*?)</section>", page.read_text(encoding="utf-8"), re.S)
    }


@pytest.mark.slow
def test_the_report_leads_to_every_slides_masks_and_heatmap(home, tmp_path, monkeypatch):
    monkeypatch.setattr(slides, "guarded", lambda work, sizes, *_, **__: {task: work(task) for task in sizes})
    monkeypatch.setattr(small_study, "PATIENTS", 8)
    monkeypatch.setattr(small_study, "SLIDES", 8)
    monkeypatch.setattr(slide_pages, "SLIDES_PER_PAGE", 5)
    study = small_study.write_study(tmp_path)
    shutil.copy(min((tmp_path / "slides").iterdir()), tmp_path / "slides" / f"{UNLABELLED}.svs")
    results = results_of(study)
    path = report(results)

    text = path.read_text(encoding="utf-8")
    pages = [pictures_on(path.with_name(link)) for link in re.findall(r'href="(slides-[^"]+)"', text)]
    assert list(map(len, pages)) == [5, 4] and "<b>" not in text + path.with_name("slides-2.html").read_text("utf-8")
    shown, stored = pages[0] | pages[1], results.run.features("slide").details.slides
    assert {name: found[0] for name, found in shown.items()} == {
        name.removesuffix(".svs"): slide.masks.read_bytes() for name, slide in stored.items()
    }
    assert len(shown.pop(UNLABELLED)) == 1
    heatmaps = [drawn.read_bytes() for drawn in home.glob("store/objects/heatmaps/*")]
    assert sorted(heatmap for _, heatmap in shown.values()) == sorted(heatmaps)


def test_embeddings_without_positions_are_not_shown(home, tmp_path):
    study = bag_study(tmp_path, folds=2, count=8)
    for number, bag in list(enumerate(synthetic_bags(count=8)[0]))[1:]:
        (tmp_path / "bags" / f"p{number}.h5").unlink()
        np.save(tmp_path / "bags" / f"p{number}.npy", bag)
    [page] = slide_pages.slide_pages(results_of(study))
    assert [(name, len(pictures)) for name, pictures in page.slides] == [("p0", 1)]

"""Streamed slides, through the slide modality itself."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from fusion_platform.core.errors import SourceDown
from fusion_platform.pipeline.cohort import ingest
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.slides.deep_zoom import region
from fusion_platform.slides.reader import open_slide
from fusion_platform.study.loading import load_study
from fusion_platform.viewer.slide import ShownSlide
from fusion_platform_tests.support.gdc_data import publish_lung, study_file

pytestmark = pytest.mark.slow

SLIDES = (
    '[modalities.slide]\nkind = "slides"\ngdc = "frozen_slides"\nencoder = "handcrafted"\ntile_size = 64\nmpp = 4.0'
)


def test_an_outage_ends_the_run_and_the_next_fetches_only_the_rest(gdc, home, tmp_path):
    published = publish_lung(gdc, range(8), tmp_path)
    slides = [file_id for file_id in published if gdc.records["files"][file_id]["data_type"] == "Slide Image"]
    study = load_study(study_file(tmp_path, "connections = 1", SLIDES))

    def pending():
        run = StudyRun(study)
        return ingest.plan(run.study, run.modalities, run.manifest).files

    assert pending() == len(slides) == 9
    gdc.faults["data"], gdc.always["data"] = [None, None], 403
    with pytest.raises(SourceDown):
        StudyRun(study).features("slide")
    served = set(gdc.downloads()[:2])
    assert pending() == 7

    gdc.requests.clear()
    gdc.always = {min(set(slides) - served): 404}
    features = StudyRun(study).features("slide")
    assert len(features.items) == 8
    assert ["HTTP 404" in exclusion.reason for exclusion in features.left_out] == [True]
    assert pending() == 1
    assert not list(home.rglob("*.svs"))


def test_a_streamed_slide_keeps_an_overview_in_which_its_tiles_can_be_seen(gdc, home, tmp_path):
    publish_lung(gdc, range(8), tmp_path)
    run = StudyRun(load_study(study_file(tmp_path, "", SLIDES)))
    images = run.pictures["slide"].for_viewer(run.features("slide")).values()
    image = next(image for image in images if "S007" in image["slide_id"])  # drawn last, so it is still in the folder
    assert not list(home.rglob("*.svs")) and "source" not in image

    published = SimpleNamespace(file=lambda path: path, has=lambda _: True)
    shown = ShownSlide(published, {"source": None} | image)
    (x, y), side = shown.corners[0].tolist(), shown.tile_size
    kept = np.asarray(Image.open(io.BytesIO(shown.tile(0))))
    with open_slide(tmp_path / "slide.svs") as slide:
        truth = np.asarray(region(slide, (x, y, x + side, y + side), side / len(kept)))
    assert "streamed" in shown.notes[0] and np.abs(kept.astype(float) - truth).mean() < 10


def test_two_encoders_share_one_download_of_each_slide(gdc, home, tmp_path):
    publish_lung(gdc, range(8), tmp_path)
    both = SLIDES + "\n" + SLIDES.replace("modalities.slide", "modalities.finer").replace("4.0", "3.0")
    run = StudyRun(load_study(study_file(tmp_path, "connections = 1", both)))
    counts = [len(run.features(name).items) for name in ("slide", "finer")]
    assert counts[0] > 1 and counts == [len(gdc.downloads())] * 2
    assert not list(home.rglob("*.svs"))

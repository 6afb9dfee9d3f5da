"""What the viewer rests on: who counts as wrong, who is similar, and the pixels that are left of a slide."""

import socket
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from fusion_platform.core import viewer_address
from fusion_platform.evaluation.neighbours import nearest
from fusion_platform.outcomes.continuous.review import AmountReview
from fusion_platform.outcomes.review import number_as_text
from fusion_platform.outcomes.survival.concordance import harrell_c, misordered_shares
from fusion_platform.outcomes.survival.review import SurvivalReview
from fusion_platform.slides import deep_zoom
from fusion_platform.slides.errors import UnusableSlide
from fusion_platform.slides.reader import Level, Slide, open_slide
from fusion_platform.store import runs
from fusion_platform.store.objects import Store
from fusion_platform.viewer.layers import layers
from fusion_platform.viewer.slide import ShownSlide
from fusion_platform_tests.support.slides import tissue, write_slide


def held_out(**columns):
    rows = pl.DataFrame({"scheme": "cv", "model": "fused", "fold": "0"} | columns)
    return rows.with_columns(sample_id=pl.int_range(pl.len()).cast(pl.String)).lazy()


def test_a_patients_misordered_share_is_their_part_of_the_c_index():
    random = np.random.default_rng(0)
    y, risk = np.column_stack([random.integers(1, 9, 30), random.random(30) < 0.6]), random.integers(0, 6, 30) / 2
    pairs = np.array([[harrell_c(y[[a, b]], risk[[a, b]], np.ones((1, 2)))[0] for b in range(30)] for a in range(30)])
    assert misordered_shares(y, risk, y, risk) == pytest.approx(1 - np.nanmean(pairs, axis=1))


@pytest.mark.parametrize("folds", [["0"] * 12, list("0123456789ab")], ids=["one fold", "one left out at a time"])
def test_a_survival_answer_is_wrong_against_most_and_unjudged_against_none(folds):
    # The first is censored before any event. The second dies first, with the lowest risk.
    risks = {"time": np.arange(12.0), "event": [0] + [1] * 11, "risk": [0.0, -20, *range(-2, -12, -1)]}
    rows = held_out(**risks, fold=folds, risk_group="low risk", time_unit="months")
    assert SurvivalReview(lambda _: rows).answers()["wrong"].to_list() == [None, True] + [False] * 10


def test_an_amount_is_wrong_outside_its_interval_or_else_among_the_worst_tenth():
    rows = held_out(value=np.zeros(20), estimate=np.arange(20.0))
    bounded = rows.with_columns(low=pl.col("estimate") - 4.5, high=pl.col("estimate") + 4.5)
    unbounded = rows.with_columns(low=pl.lit(None, pl.Float64), high=pl.lit(None, pl.Float64))
    assert AmountReview(lambda _: bounded).answers()["wrong"].to_list() == [False] * 5 + [True] * 15
    assert AmountReview(lambda _: unbounded).answers()["wrong"].to_list() == [False] * 18 + [True] * 2


def test_no_figure_is_minus_zero():
    assert [number_as_text(n, "+.2f") for n in (-0.001, -0.01, 10)] == ["0.00", "-0.01", "+10.00"]


def test_neighbours_are_of_different_patients_whatever_the_units():
    train = np.random.default_rng(0).normal(size=(40, 30))
    train[1], patients = train[0] + 0.01, np.array([0, 0, *range(2, 40)])
    (found,) = nearest(train, patients, train[:1])
    assert found[0] == (0, pytest.approx(0, abs=1e-6)) and len({patients[row] for row, _ in found}) == 5
    assert 0.6 < found[1][1] < 1
    stretched = np.column_stack([train * np.geomspace(1e-3, 1e3, 30), np.ones(40)])
    assert [row for row, _ in nearest(stretched, patients, stretched[:1])[0]] == [row for row, _ in found]
    assert nearest(np.ones((5, 2)), patients, np.ones((1, 2))) == [[]]


def test_squares_fit_together_into_the_slide(tmp_path):
    pixels = tissue(1100, 1301)
    with open_slide(write_slide(tmp_path / "a.svs", pixels)) as slide:
        rows = [[deep_zoom.square(slide, (1301, 1100), 2, column, row) for column in (0, 1)] for row in (0, 1)]
    whole = np.vstack([np.hstack(row) for row in rows]).astype(float)
    halved = pixels[:, :1300].reshape(550, 2, 650, 2, 3).mean(axis=(1, 3))
    assert np.abs(whole[:550, :650] - halved).mean() < 4 and (whole[551:] == 255).all()


def test_a_huge_slide_with_no_reduced_level_is_not_read_whole():
    slide = Slide([Level(1, 100_000, 80_000, lambda *_: pytest.fail("it was read"))], "image", "image")
    with pytest.raises(UnusableSlide, match="no reduced level"):
        deep_zoom.square(slide, (100_000, 80_000), 256, 0, 0)


def imported(tmp_path, source=None, **positions):
    """As the viewer shows another tool's embeddings, with the slide that has their name."""
    pl.DataFrame({"tile": [0, 1], "x": None, "y": None} | positions).write_parquet(tmp_path / "bag.parquet")
    image = dict.fromkeys(runs.RUN_SCHEMAS["images"]) | {"tiles": tmp_path / "bag.parquet"}
    image |= {"source": source, "source_size": source and source.stat().st_size}
    return ShownSlide(SimpleNamespace(store=Store(tmp_path), file=lambda path: path, has=lambda _: True), image)


def test_imported_tiles_land_on_their_slide_and_never_on_another(tmp_path):
    slide = write_slide(tmp_path / "a.svs", tissue(600, 1100), mpp=0.5)
    in_microns = {"x_um": [0.0, 256.0], "y_um": [0.0, 0.0], "size_um": 256.0}
    shown = imported(tmp_path, slide, **in_microns)
    assert (shown.corners.tolist(), shown.tile_size, shown.notes) == ([[0, 0], [512, 0]], 512, [])
    alone = imported(tmp_path, **in_microns)
    assert (alone.extent, alone.mpp, alone.pixels) == ((512, 256), 1, None)
    beyond = imported(tmp_path, slide, x=[0, 2048], y=[0, 0])
    assert beyond.pixels is None and "do not fit" in beyond.notes[0]
    unplaced = imported(tmp_path, slide)
    assert unplaced.has_scan and layers(unplaced, "0", "a")["layers"] == []


def test_attention_is_a_layer_of_ranks_and_namesakes_keep_their_own_scores(tmp_path, monkeypatch):
    own = {"modality": "slide", "sample_id": "s", "slide_id": "a"}
    scores = {"tile": [0, 1, 0, 1], "probability": [0.1, 0.2, 0.9, 0.3], "attention": [0.5, 0.5, 0.001, 0.999]}
    shown = imported(tmp_path, x=[0, 256], y=[0, 0])
    shown.image |= own | {"id": "second"}
    shown.run.table = lambda _: pl.LazyFrame(own | scores | {"fold": "0", "class": "risk"})
    namesakes = pl.DataFrame(own | {"cohort": None, "id": ["first", "second"]})
    monkeypatch.setattr("fusion_platform.viewer.layers.images_of", lambda _: namesakes)
    risk, attention = layers(shown, "0", "low risk")["layers"]
    assert (risk["values"], risk["highest"]) == ([0.9, 0.3], [0, 1])
    assert (attention["values"], attention["highest"]) == ([0.5, 1], [1, 0])


def test_the_web_ui_finds_another_port_where_the_usual_one_is_taken(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        monkeypatch.setattr(viewer_address, "DEFAULT_PORT", usual := busy.getsockname()[1])
        assert viewer_address.free_port(taken=()) != usual
    assert viewer_address.free_port(taken=()) == usual

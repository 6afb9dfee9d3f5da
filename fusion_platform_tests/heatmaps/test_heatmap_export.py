import json
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from fusion_platform.core.errors import FusionError
from fusion_platform.heatmaps.drawing import draw
from fusion_platform.heatmaps.heatmap import Heatmap, Layout
from fusion_platform.heatmaps.qupath import geojson
from fusion_platform_tests.support.bags import bag_study, grid, synthetic_bags, write_stamp
from fusion_platform_tests.support.running import invoke, results_of


def test_a_tile_is_painted_where_it_lies_on_the_thumbnail():
    thumbnail = np.full((50, 100, 3), 200, dtype=np.uint8)
    layout = Layout(np.array([[0, 0], [1500, 500]]), 500, thumbnail=thumbnail, extent=(2000, 1000))
    heatmap = Heatmap(layout, ["$a", r"$\b$"], np.array([[0, 1.0], [1, 0]]))
    pixels = np.asarray(Image.open(BytesIO(draw(heatmap, 1, "png"))).convert("RGB")).astype(int)
    rows, columns = (np.flatnonzero((abs(pixels - 200) < 2).all(axis=2).sum(axis=axis) > 50) for axis in (1, 0))
    slide = pixels[rows[0] : rows[-1], columns[0] : columns[-1]]
    redness = np.asarray(Image.fromarray((slide[..., 0] - slide[..., 2]).astype("f4")).resize((4, 2), Image.BOX))
    assert np.sign(np.round(redness / 40)).tolist() == [[1, 0, 0, 0], [0, 0, 0, -1]]


def test_the_tile_size_is_found_where_pieces_of_tissue_have_grids_of_their_own():
    squares = Layout(np.concatenate([grid(12), grid(12) + np.array([3, 5000])])).squares()
    assert squares[1].tolist() == [[256, 0], [512, 0], [512, 256], [256, 256]]


def test_geojson_leaves_out_a_class_that_the_model_never_saw():
    heatmap = Heatmap(Layout(np.array([[10, 20]]), 5), ["a", "b", "c"], np.array([[np.nan, 0.25, 0.75]]), np.ones(1))
    (feature,) = json.loads(json.dumps(geojson(heatmap), allow_nan=False))["features"]
    assert feature["geometry"] == {
        "type": "Polygon",
        "coordinates": [[[10, 20], [15, 20], [15, 25], [10, 25], [10, 20]]],
    }
    assert feature["properties"] == {
        "objectType": "tile",
        "classification": {"name": "c", "color": [0, 158, 115]},
        "measurements": {"Probability of b": 0.25, "Probability of c": 0.75, "Attention": 1},
    }


def test_the_command_writes_each_slides_held_out_scores(home, tmp_path):
    study, out = bag_study(tmp_path, '{ method = "attention", epochs = 3 }', count=12), tmp_path / "out"
    bags = synthetic_bags(count=12)[0]
    write_stamp(tmp_path / "bags" / "p10.h5", bags[10])
    (tmp_path / "bags" / "p11.h5").unlink()
    np.save(tmp_path / "bags" / "p11.npy", bags[11])

    printed = invoke("heatmaps", study, "--out", out, "--slide", "p1")
    assert "--mpp" in printed and "does not say where its tiles are" in printed
    assert sorted(path.name for path in (out / "slide").iterdir()) == ["p1.geojson", "p1.jpg", "p10.jpg"]
    written = [
        tile["properties"]["measurements"] for tile in json.loads((out / "slide/p1.geojson").read_text())["features"]
    ]
    published = results_of(study).tables["tile_predictions"].filter(slide_id="p1", **{"class": "b"}).collect()
    assert [tile["Probability of b"] for tile in written] == pytest.approx(published["probability"].to_list(), abs=1e-4)
    assert [tile["Attention"] for tile in written] == pytest.approx(published["attention"].to_list())

    invoke("heatmaps", study, "--out", out, "--slide", "p10", "--mpp", 0.5)
    second = json.loads((out / "slide/p10.geojson").read_text())["features"][1]
    assert second["geometry"]["coordinates"][0][:3] == [[512, 0], [1024, 0], [1024, 512]]
    with pytest.raises(FusionError, match="No held-out slide's id starts with q"):
        invoke("heatmaps", study, "--out", out, "--slide", "q")


def test_the_report_gets_a_heatmap_of_each_class_and_a_new_sample_gets_its_own(home, tmp_path):
    results = results_of(bag_study(tmp_path, '"votes"', count=12))
    run = results.run
    pictures = run.pictures["slide"].few(run.features("slide"), run.folds("slide", run.splits))
    assert [picture.caption.split(", ")[1] for picture in pictures] == ["labelled a", "labelled b"]
    assert [Image.open(picture.path).format for picture in pictures] == ["JPEG", "JPEG"]

    model = results.final_model().modalities["slide"]
    raw = model.read(tmp_path / "bags" / "p1.h5")["p1"].load()
    assert Image.open(BytesIO(model.picture(raw, 1))).format == "PNG"
    assert model.picture(raw.features, 1) is None


def test_a_slide_that_two_samples_share_has_each_tile_once(home, tmp_path):
    study, labels = bag_study(tmp_path, count=12), tmp_path / "labels.csv"
    labels.write_text(labels.read_text().replace("p1,p1,b", "first,p1,b\nsecond,p1,b"))
    invoke("heatmaps", study, "--out", tmp_path / "out", "--slide", "p1")
    assert len(json.loads((tmp_path / "out/slide/p1.geojson").read_text())["features"]) == 24


@pytest.mark.parametrize("name", ["Squamous cell carcinoma, large cell, nonkeratinizing, NOS", "W" * 500, "a\nb\nc"])
def test_a_long_class_name_stays_within_the_picture(name):
    heatmap = Heatmap(Layout(grid(4), 256), [name, "other"], np.full((4, 2), 0.5))
    pixels = np.asarray(Image.open(BytesIO(draw(heatmap, 0, "png"))).convert("L"))
    assert pixels[:, :4].min() == pixels[:, -4:].min() == pixels[-12:].min() == 255
    assert pixels[-30:-12].min() < 128

"""A folder of slides from several scanners: their names, their keys and their place in QuPath."""

import json
from dataclasses import asdict, replace

import h5py
import numpy as np
import pytest
from pydicom import uid

from fusion_platform.core import persistence
from fusion_platform.core.files import read_json, write_json
from fusion_platform.core.keys import key_of
from fusion_platform.modalities.tiles import stored_slides
from fusion_platform_tests.support.running import invoke, results_of
from fusion_platform_tests.support.scanner_files import write_dicom_slide, write_ome, write_scn, write_tiff
from fusion_platform_tests.support.slides import section, write_slide

pytestmark = pytest.mark.slow

STUDY = """
cancer_type = "lung"
labels.path = "labels.csv"
evaluation = { folds = 2, resamples = 100, by_site = false }
[modalities.slide]
"""
SLIDES = 'kind = "slides"\npath = "slides"\nencoder = "handcrafted"\ntile_size = 64\n'
EMBED = "--encoder", "handcrafted", "--tile-size", 64
PIXELS = section(64)


@pytest.fixture
def run_of(home, tmp_path):
    (tmp_path / "slides").mkdir()
    (tmp_path / "labels.csv").write_text("sample_id,label\n" + "".join(f"s{n},{'AB'[n % 2]}\n" for n in range(8)))

    def with_settings(settings=SLIDES):
        (tmp_path / "study.toml").write_text(STUDY + settings)
        return results_of(tmp_path / "study.toml").run

    return with_settings


def stained(number):
    return section(64, (228, 130 + 40 * (number % 2) + 3 * number, 200))


def test_every_file_in_a_folder_is_read_under_its_id_or_named(run_of, tmp_path, capsys):
    folder = tmp_path / "slides"
    write_tiff(folder / "s0.qptiff", PIXELS)
    write_ome(folder / "s1.OME.TIF", np.stack([PIXELS // 2 * 2, PIXELS]), "ZYXS")
    write_ome(folder / "s2.ome.btf", PIXELS, reductions=(2,))
    for name in ("s3", "1.2.840.7"):
        write_dicom_slide(folder / name, [PIXELS], uid.ExplicitVRLittleEndian, "RGB", np.ndarray.tobytes)
    for name in ("s4.vsi", "s5.isyntax", "Thumbs.db", "s0.masks.jpg"):
        (folder / name).touch()
    run, ids = run_of(), ["1.2.840.7", "s0", "s1", "s2", "s3"]
    features = run.features("slide")
    assert [item.source_id for item in features.items] == ids
    assert sorted(set(run.modalities["slide"].tile_index(features).collect()["slide_id"])) == ids
    assert run.modalities["slide"].notes(features)[0]["read in the sharpest focal plane"] == 1
    assert [(one.item, one.reason) for one in run.files["slide"].left_out] == [
        ("s4.vsi", "files that end in .vsi are not read as this kind of data"),
        ("s5.isyntax", "files that end in .isyntax are not read as this kind of data"),
    ]
    said = invoke("embed", folder, "--out", tmp_path / "out", *EMBED)
    assert sorted(path.stem for path in (tmp_path / "out").glob("*.h5")) == ids
    assert "of 2 (the sharpest)" in said
    assert "s4.vsi: passed over" in said + capsys.readouterr().err


def test_only_the_slides_that_may_have_been_misread_get_new_keys(run_of, tmp_path):
    write_slide(tmp_path / "slides/s0.svs", PIXELS)
    write_slide(tmp_path / "slides/s1.svs", PIXELS, codec="ycbcr, called rgb")
    write_ome(tmp_path / "slides/s2.tif", np.moveaxis(PIXELS, 2, 0), "CYX")
    run = run_of(SLIDES + 'quality = "background"')
    modality, files = run.modalities["slide"], run.files["slide"].files
    recipe = {"tile_size": 64, "mpp": 0.5, "precision": "auto", "quality": "background", "remove_pen": True}
    first = {
        f.name: key_of("slides", 4, [f.md5], recipe | {"stain": None}, modality.encoder.digest, None) for f in files
    }

    def keys():
        return {name: slide.record.stem for name, slide in modality.extract(files).details.slides.items()}

    assert [key == first[name] for name, key in keys().items()] == [True, True, False]
    for name in ("s0.svs", "s1.svs"):  # as the first release wrote them
        path = stored_slides.record_path(run.store, first[name])
        write_json(path, {fact: value for fact, value in read_json(path).items() if fact not in ("plane", "origin")})
    assert [file.name for file in modality.unfinished(files)] == ["s1.svs"]
    assert [key == first[name] for name, key in keys().items()] == [True, False, False]
    assert modality.unfinished(files) == []
    assert len(run_of().modalities["slide"].unfinished(files)) == 3


def test_a_model_keeps_the_rule_that_it_learned_under(run_of, tmp_path):
    for number in range(8):
        pixels = stained(number).copy()
        pixels[192:, :128] = section(64, (229, 229, 234), (185, 190, 213))[64:128, 64:192]
        write_slide(tmp_path / f"slides/s{number}.svs", pixels)
    before = run_of(SLIDES + 'quality = "background"')
    fold = before.fold("slide", before.splits[0])
    model = persistence.load(before.trainers["slide"].model(fold).run())
    stored = before.modalities["slide"].load(fold.features, fold.test)

    after = run_of()
    modality, features = after.modalities["slide"], after.features("slide")
    assert model.recipe_settings == asdict(replace(modality.recipe, quality="background"))
    given = modality.values_for(model, features, after.files["slide"].files, fold.test)
    np.testing.assert_array_equal(model.predict(given), model.predict(stored))
    [raw] = model.read(tmp_path / "slides" / fold.test.items[0][0]).values()
    tiles = [len(bag.features()) for bag in (raw.load(), given[0], modality.load(features, fold.test)[0])]
    assert tiles == [4, 4, 6]


def test_geojson_counts_from_the_corner_that_qupath_crops_to(run_of, tmp_path):
    for number in range(8):
        write_scn(tmp_path / f"slides/s{number}.scn", stained(number), 1024, 384)

    def corners(settings, *options):
        run_of(settings)
        invoke("heatmaps", tmp_path / "study.toml", "--out", tmp_path / "maps", "--slide", "s0", *options)
        tiles = json.loads((tmp_path / "maps/slide/s0.geojson").read_text())["features"]
        return sorted(tile["geometry"]["coordinates"][0][0] for tile in tiles)

    middle, imported = [[64, 64], [64, 128], [128, 64], [128, 128]], 'kind = "embeddings"\npath = "bags"'
    assert corners(SLIDES) == middle
    invoke("embed", tmp_path / "slides", "--out", tmp_path / "bags", *EMBED)
    assert corners(imported) == middle
    for path in (tmp_path / "bags").glob("*.h5"):  # as another tool would write it
        with h5py.File(path, "r+") as file:
            assert file["coords"][0].tolist() == [1024 + 64, 384 + 64]
            file.attrs.clear()
    assert corners(imported, "--scans", tmp_path / "slides") == middle

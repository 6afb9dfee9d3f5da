import numpy as np
import openslide
import polars as pl
import pytest

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError, Unavailable
from fusion_platform.demo.tissue import draw_slide
from fusion_platform.modalities.tiles import slides
from fusion_platform.sources.source_files import SourceFile
from fusion_platform_tests.support.running import invoke, results_of
from fusion_platform_tests.support.slides import GLASS, resnet, tissue, write_slide  # noqa: F401

STUDY = """
cancer_type = "lung"
labels.path = "labels.csv"
evaluation = { folds = 2, resamples = 100, by_site = false }
[modalities.slide]
kind = "slides"
path = "slides"
"""
SMALL = 'encoder = "handcrafted"\ntile_size = 128\n'


@pytest.fixture
def study(home, tmp_path):
    (tmp_path / "slides").mkdir()
    (tmp_path / "labels.csv").write_text("sample_id,label\n" + "".join(f"s{n},{'AB'[n % 2]}\n" for n in range(8)))

    def with_settings(settings):
        (tmp_path / "study.toml").write_text(STUDY + settings)
        return results_of(tmp_path / "study.toml")

    return with_settings


@pytest.fixture
def faulty(tmp_path, study):
    """s0 is sound. The others lack a scale, are cut short, and are blank."""
    pixels, folder = tissue(256, 384), tmp_path / "slides"
    pixels[:, :128] = GLASS
    write_slide(folder / "s0.svs", pixels)
    write_slide(folder / "s1.svs", tissue(256, 256), mpp=None)
    (folder / "s2.svs").write_bytes((folder / "s0.svs").read_bytes()[:9000])
    write_slide(folder / "s3.svs", np.full_like(pixels, GLASS))


def unfinished(run):
    return [file.name for file in run.modalities["slide"].unfinished(run.files["slide"].files)]


@pytest.mark.usefixtures("faulty")
def test_faulty_slides_are_set_aside_once_and_the_rest_go_on(study):
    run = study(SMALL).run
    modality, files = run.modalities["slide"], run.files["slide"].files
    assert [fault.item for fault in modality.preview(files).left_out] == ["s1.svs", "s2.svs"]
    features = run.features("slide")
    assert [item.source_id for item in features.items] == ["s0"]
    for fault, cause in zip(features.left_out, ("no scale", "truncated", "no tissue"), strict=True):
        assert cause in fault.reason
    index = modality.tile_index(features).select("slide_id", "tile", "x", "size", "mpp", "dropped").collect()
    assert index.rows() == [
        *(("s0", tile, x, 128, 0.5, None) for tile, x in enumerate([128, 256, 128, 256])),
        *(("s0", tile, 0, 128, 0.5, "background") for tile in (4, 5)),
    ]
    assert pl.read_parquet(features.details.bags["s0.svs"])["x"].to_list() == [128, 256, 128, 256]
    assert all(picture.path.exists() for picture in run.pictures["slide"].few(features, []))

    assert unfinished(study(SMALL).run) == []
    features.details.slides["s0.svs"].index.write_bytes(b"cut")
    assert unfinished(study(SMALL).run) == ["s0.svs"]
    assert len(unfinished(study(SMALL + "mpp = 1.0").run)) == 4


@pytest.mark.usefixtures("faulty")
def test_stating_a_scale_encodes_only_the_slides_that_it_concerns(study, capsys):
    def extents(run):
        return {name: slide.facts["tile_extent"] for name, slide in run.features("slide").details.slides.items()}

    assert extents(study(SMALL).run) == {"s0.svs": 128}
    for scales, again, expected in [
        ("0.25", ["s1.svs"], {"s0.svs": 128, "s1.svs": 256}),
        ("0.5", ["s1.svs"], {"s0.svs": 128, "s1.svs": 128}),
        ("{ s0 = 0.25, s9 = 0.25 }", ["s0.svs"], {"s0.svs": 256}),
        ('{ "s[01]*" = 0.25, "s1.svs" = 0.5 }', ["s1.svs"], {"s0.svs": 256, "s1.svs": 128}),
    ]:
        run = study(f"{SMALL}scales = {scales}").run
        assert unfinished(run) == again
        assert extents(run) == expected
    assert "'s9', which matches no slide" in capsys.readouterr().err


@pytest.mark.usefixtures("faulty")
def test_a_slide_that_could_not_be_fetched_is_tried_again(study):
    class Refused(SourceFile):
        def on_disk(self):
            raise Unavailable("the source refuses it")

    run = study(SMALL).run
    sound = run.files["slide"].files[0]
    [fault] = run.modalities["slide"].extract([Refused(**vars(sound))]).left_out
    assert fault.reason == "the source refuses it"
    assert len(run.modalities["slide"].extract([sound]).items) == 1


@pytest.mark.usefixtures("faulty")
def test_an_error_of_openslides_is_no_lasting_verdict(study, monkeypatch):
    def failing(*_):
        raise openslide.OpenSlideError("I/O error reading TIFF")

    run = study(SMALL).run
    modality, sound = run.modalities["slide"], run.files["slide"].files[:1]
    monkeypatch.setattr(slides, "guarded", lambda work, sizes, *_, **__: {task: work(task) for task in sizes})
    with monkeypatch.context() as patch:
        patch.setattr(openslide.OpenSlide, "read_region", failing)
        [fault] = modality.extract(sound).left_out
    assert "I/O error" in fault.reason
    assert len(modality.extract(sound).items) == 1


@pytest.mark.usefixtures("resnet")
def test_the_model_scores_a_slide_as_in_training_with_only_its_exported_files(study, tmp_path, monkeypatch):
    for number in range(8):
        pixels = draw_slide({("LUAD", "LUSC")[number % 2]: 1.0}, np.random.default_rng(number), 1, 1)
        write_slide(tmp_path / "slides" / f"s{number}.svs", pixels)
    run = study('learner = "votes"').run
    modality, fold = run.modalities["slide"], run.fold("slide", run.splits[0])
    trained = persistence.load(run.trainers["slide"].model(fold).run())
    stored = modality.load(fold.features, fold.test)[0]
    slide = tmp_path / "slides" / fold.test.items[0][0]
    invoke("embed", slide, "--out", tmp_path / "alike")
    invoke("embed", slide, "--out", tmp_path / "unlike", "--keep-pen")
    (tmp_path / "shipped").mkdir()
    trained.export(tmp_path / "shipped")
    invoke("heatmaps", tmp_path / "study.toml", "--out", tmp_path / "maps", "--slide", slide.stem)
    written = {path.name.removeprefix(slide.stem) for path in (tmp_path / "maps" / "slide").iterdir()}
    assert written == {".jpg", ".masks.jpg", ".geojson"}

    monkeypatch.setenv("FUSION_HOME", str(tmp_path / "elsewhere"))
    served = persistence.load(run.trainers["slide"].model(fold).path)
    served.attach(tmp_path / "shipped")
    for path in (slide, tmp_path / "alike" / f"{slide.stem}.h5"):
        raw = served.read(path)[slide.stem].load()
        [bag] = served.prepare([raw])
        np.testing.assert_array_equal(bag.features(), stored.features())
        assert served.predict([bag]).argmax() == fold.test.y[0]
        assert served.picture(raw, 0).startswith(b"\x89PNG")
    assert not (tmp_path / "elsewhere").exists()

    with pytest.raises(FusionError, match="made with remove_pen False, but the model learned with True"):
        served.read_embeddings(tmp_path / "unlike" / f"{slide.stem}.h5")
    unscaled = write_slide(tmp_path / "new.svs", tissue(512, 512), mpp=None)
    with pytest.raises(FusionError, match=r"new\.svs: it records no scale"):
        served.read(unscaled)["new"].load()
    assert served.read(unscaled, mpp=0.5)["new"].load().features().shape == (1, 512)

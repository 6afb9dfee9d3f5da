import subprocess
import sys

import h5py
import numpy as np
import pytest
from PIL import Image

from fusion_platform.core.errors import FusionError
from fusion_platform_tests.support.running import fusion, invoke
from fusion_platform_tests.support.slides import GLASS, resnet, tissue, write_slide  # noqa: F401


@pytest.mark.usefixtures("resnet")
def test_every_real_slide_gives_features_or_its_cause(reference, tmp_path):
    folder = reference / "histology" / "slides"
    done = fusion("embed", folder, "--out", tmp_path / "out")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    for name, cause in {
        "CropBreastSlide.tiff": "its scale (mpp) of 264.6 um/px is implausible",
        "tcga-cr-7395-01a-01-ts1.svs": "it records no scale",
        "fluorescence.ndpi": "its background is black: it is a fluorescence",
        "challenge_image.dcm": "its scale (mpp) of 28.97 um/px is too coarse",
    }.items():
        assert f"{name}: set aside: {cause}" in done.stderr
    assert [path.name for path in (tmp_path / "out").glob("*.h5")] == ["cmu-1-small-region.h5"]

    invoke("embed", *folder.glob("*.svs"), "--out", tmp_path / "out", "--mpp", 0.25)
    for stem, extent, mpp in (("cmu-1-small-region", 512, 0.499), ("tcga-cr-7395-01a-01-ts1", 1024, 0.5)):
        with h5py.File(tmp_path / "out" / f"{stem}.h5") as file:
            assert file["features"].shape == (11, 512)
            assert (file.attrs["tile_extent"], file.attrs["tile_mpp"], file.attrs["reader"]) == (extent, mpp, "tiff")


@pytest.mark.usefixtures("resnet")
def test_the_file_holds_level_0_coordinates_and_how_it_was_made(tmp_path):
    pixels = tissue(1100, 2100)
    pixels[:, :1024] = GLASS
    slide = write_slide(tmp_path / "case 1.DX.svs", pixels, 0.2527)
    assert "1 tiles at 0.5054 um/px, fp32" in invoke("embed", slide, "--out", tmp_path, "--precision", "fp32")
    with h5py.File(tmp_path / "case 1.DX.h5") as file:
        np.testing.assert_array_equal(file["coords"], [[1024, 0]])
        assert file["features"].dtype == np.float32
        assert (file.attrs["precision"], file.attrs["encoder"]) == ("fp32", "resnet18.tv_in1k")
        assert file["index/dropped"][:].tolist() == [b"background", b""]
    assert Image.open(tmp_path / "case 1.DX.masks.jpg").size == (65, 34)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a/x.svs", "b/X.ndpi"], "same .h5 file"),
        (["a/x.svs", "y.svs"], "y.svs does not exist"),
        (["empty"], "No file in empty ends in .svs"),
        (["a", "--mpp", "0"], "--mpp must be from 0.05"),
        (["a", "--mpp", "nan"], "--mpp must be from 0.05"),
        (["a", "--encoder", "handcrafted", "--weights", "a/x.svs"], "takes no weights"),
    ],
)
def test_mistakes_are_refused_before_any_work(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    for folder in ("a", "b", "empty"):
        (tmp_path / folder).mkdir()
    for name in ("a/x.svs", "b/X.ndpi"):
        (tmp_path / name).touch()
    with pytest.raises(FusionError, match=message):
        invoke("embed", *arguments, "--out", "out")


@pytest.mark.usefixtures("resnet")
def test_int8_needs_no_pytorch_once_the_encoder_is_made(tmp_path):
    script = """
import pathlib, sys
from fusion_platform.slides import embedding, encoder_preparation, encoders, recipe
encoder = encoder_preparation.prepare_encoder(encoders.EncoderRequest("timm/resnet18.tv_in1k"), 512)
made = embedding.embed_slide(pathlib.Path(sys.argv[1]), recipe.Recipe(precision="int8"), encoder)
print(made.features.shape, "torch" in sys.modules)
"""
    slide = write_slide(tmp_path / "a.svs", tissue(512, 512))
    assert subprocess.check_output([sys.executable, "-c", script, slide], text=True) == "(1, 512) False\n"

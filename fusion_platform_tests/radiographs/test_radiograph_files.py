import io

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from fusion_platform.core.errors import FusionError
from fusion_platform.modalities.radiographs.markings import MarkFinder, read_seeds
from fusion_platform.radiographs.images import decode_mask, decode_radiograph
from fusion_platform.radiographs.outlines import Seeds
from fusion_platform_tests.support.xrays import ENCODERS, SHAPE, draw_xray, write_dicom, write_png

PIXELS, TUMOUR, _ = draw_xray(np.random.default_rng(0))


def saved(picture, file_format="PNG", **options):
    file = io.BytesIO()
    picture.save(file, file_format, **options)
    return file.getvalue()


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, *ENCODERS], ids=lambda s: s.keyword)
def test_a_dicom_file_gives_the_same_image_as_a_png(tmp_path, syntax, inverted):
    dicom = write_dicom(tmp_path / "a.dcm", PIXELS, inverted, syntax, RescaleSlope=2, RescaleIntercept=-100)
    png = write_png(tmp_path / "a.png", PIXELS)
    images = [decode_radiograph(path.read_bytes()).standardised(SHAPE) for path in (dicom, png)]
    np.testing.assert_allclose(*images, atol=1e-5)
    assert images[0][TUMOUR].mean() > 0.9


def test_real_compressed_radiographs_of_both_polarities(reference):
    folder = reference / "bone" / "dicom"
    hip, leg = (decode_radiograph((folder / name).read_bytes()) for name in ("RG2_JLSL.dcm", "RG3_J2KI.dcm"))
    assert (hip.pixels.shape, hip.spacing, hip.working_shape(512, 0.8)) == ((2140, 1760), (0.2, 0.2), (535, 440))
    assert len(np.unique(hip.pixels[::8, ::8])) > 256
    assert leg.working_shape(512, None) == (512, 512)
    with pytest.raises(FusionError, match="no pixel spacing"):
        leg.working_shape(512, 0.8)


def test_oblong_pixels_are_made_square(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", PIXELS, ImagerPixelSpacing=[0.2, 0.1])
    assert decode_radiograph(path.read_bytes()).working_shape(192, None) == (192, 80)


def test_a_photograph_is_turned_as_a_viewer_turns_it():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(Image.fromarray((PIXELS >> 4).astype(np.uint8)).convert("RGB"), "JPEG", exif=exif)
    assert decode_radiograph(data).pixels.shape == SHAPE[::-1]


def test_a_damaged_or_foreign_file_is_named_as_such(tmp_path):
    wholes = [
        write_dicom(tmp_path / "a.dcm", PIXELS).read_bytes(),
        write_dicom(tmp_path / "b.dcm", PIXELS, syntax=uid.JPEGLSLossless).read_bytes(),
        saved(Image.fromarray(PIXELS)),
    ]
    for data in [b"", b"a,b\n", *(whole[:end] for whole in wholes for end in (140, 400, len(whole) // 2))]:
        with pytest.raises(FusionError, match="not a readable"):
            decode_radiograph(data)


def test_masks_as_tools_save_them():
    white = Image.fromarray(TUMOUR).convert("L")
    painted = Image.new("RGBA", white.size, "white")
    painted.putalpha(white)
    red = Image.fromarray(TUMOUR.astype(np.uint8), "P")
    red.putpalette([0, 0, 0, 128, 0, 0])
    pictures = [white, Image.fromarray(TUMOUR), Image.fromarray(TUMOUR.astype(np.uint8)), painted, red]
    for data in [*map(saved, pictures), saved(white, "JPEG")]:
        np.testing.assert_array_equal(decode_mask(data), TUMOUR)
    with pytest.raises(FusionError, match="several kinds of region"):
        decode_mask(saved(Image.fromarray((TUMOUR + np.eye(*SHAPE) * 2).astype(np.uint8))))


def test_seeds_are_grouped_by_image_and_structure(tmp_path):
    path = tmp_path / "seeds.csv"
    path.write_text("File,X,Y,Seed,Structure\nA.DCM,1,2,Foreground,\na,3.5,4,bg,Tumor\na.dcm,5,6,1,bone\n")
    assert read_seeds(path) == {"a": {"tumour": Seeds(((1, 2),), ((3.5, 4),)), "bone": Seeds(((5, 6),), ())}}


@pytest.mark.parametrize(
    ("row", "message"),
    [("a,1,,fg", "point 2 lacks"), ("a,1,2,edge", "foreground or background, not 'edge'"), (",1,2,fg", "no file")],
)
def test_a_bad_seed_is_pointed_out(tmp_path, row, message):
    (tmp_path / "seeds.csv").write_text(f"file,x,y,seed\na,1,2,fg\n{row}\n")
    with pytest.raises(FusionError, match=message):
        read_seeds(tmp_path / "seeds.csv")


def test_images_of_one_name_never_get_each_others_mask(tmp_path):
    masks = [tmp_path / "masks" / name for name in ("p1/IM1.png", "IM1.png", "knee_mask.png")]
    names = ["p1/IM1.dcm", "p2/IM1.dcm", "p2/Knee.dcm"]
    finder = MarkFinder(names, {"tumour": masks}, {})
    assert [finder.find(name, tmp_path / name).tumour for name in names[::2]] == masks[::2]
    with pytest.raises(FusionError, match="no mask or seeds"):
        finder.find(names[1], tmp_path / names[1])


def test_seeds_may_name_an_image_with_the_folders_above_it(tmp_path):
    (tmp_path / "seeds.csv").write_text("file,x,y,seed\nxrays/a.dcm,1,2,fg\nold/b.dcm,1,2,fg\nnew/b.dcm,3,4,fg\n")
    finder = MarkFinder(["a.dcm", "b.dcm"], {}, read_seeds(tmp_path / "seeds.csv"))
    assert finder.find("a.dcm", tmp_path / "a.dcm").tumour == Seeds(((1, 2),), ())
    with pytest.raises(FusionError, match="no mask or seeds"):
        finder.find("b.dcm", tmp_path / "b.dcm")

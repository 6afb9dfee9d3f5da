"""One synthetic limb, as different machines and archives store it, gives the same shades."""

import io

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import encaps, uid

from fusion_platform.core.errors import FusionError
from fusion_platform.radiographs.images import decode_radiograph
from fusion_platform_tests.support.running import invoke, results_of
from fusion_platform_tests.support.xrays import SHAPE, draw_xray, seed_rows, write_dicom, write_png

PIXELS, TUMOUR, _ = draw_xray(np.random.default_rng(0))
BYTES = (PIXELS >> 4).astype(np.uint8)
IN_COLOUR = np.dstack([BYTES] * 3)


def dataset(pixels, photometric="MONOCHROME2", bits=12, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = uid.ComputedRadiographyImageStorage
    data.set_pixel_data(pixels, photometric, bits)
    data.update(tags)
    return data


def saved(data, **options):
    file = io.BytesIO()
    data.save_as(file, **options or {"enforce_file_format": True})
    return file.getvalue()


def shades(content):
    radiograph = decode_radiograph(content)
    return radiograph.standardised(radiograph.pixels.shape)


TRUE = shades(saved(dataset(PIXELS)))


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    ("fill", "dtype", "bits", "tags"),
    [
        (65535, np.uint16, 16, [("US", 65535)]),
        (65535, np.uint16, 12, [("US", 65535)]),
        (4095, np.uint16, 12, [("US", 4095)]),
        (0, np.uint16, 12, [("US", 0)]),
        (-2000, np.int16, 16, [("SS", -2000)]),
        (-2000, np.int16, 16, [("US", 63536)]),
        (np.arange(60000, 60030), np.uint16, 16, [("US", 60029), ("US", 60000)]),
    ],
)
def test_padding_is_black_and_takes_no_part_in_the_stretch(photometric, fill, dtype, bits, tags):
    stored = 4095 - PIXELS if photometric == "MONOCHROME1" else PIXELS
    padded = np.hstack([np.broadcast_to(fill, (SHAPE[0], 30)), stored]).astype(dtype)
    data = dataset(np.zeros_like(padded), photometric, bits, RescaleSlope=2, RescaleIntercept=-50)
    data.PixelData = padded.tobytes()
    for name, (kind, value) in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), tags, strict=False):
        data.add_new(name, kind, value)
    found = shades(saved(data))
    np.testing.assert_allclose(found[:, 30:], TRUE, atol=1e-5)
    assert not found[:, :30].any()


def test_dense_bone_that_reaches_the_padding_value_is_not_padding():
    pixels = np.minimum(PIXELS, 3000)
    data = dataset(np.hstack([np.full((SHAPE[0], 30), 3000, np.uint16), pixels]))
    data.add_new("PixelPaddingValue", "US", 3000)
    np.testing.assert_allclose(shades(saved(data))[:, 30:], shades(saved(dataset(pixels))), atol=1e-5)


@pytest.mark.parametrize(
    ("photometric", "shape", "pixels"),
    [
        ("MONOCHROME2", "INVERSE", 4095 - PIXELS),
        ("MONOCHROME1", "INVERSE", 4095 - PIXELS),
        ("MONOCHROME1", "IDENTITY", 4095 - PIXELS),
        ("MONOCHROME2", "IDENTITY", PIXELS),
    ],
)
def test_a_negative_is_turned_once(photometric, shape, pixels):
    np.testing.assert_allclose(shades(saved(dataset(pixels, photometric, PresentationLUTShape=shape))), TRUE, atol=1e-5)


@pytest.mark.parametrize("form", ["implicit", "explicit", "header only", "prefix and header"])
def test_a_file_without_its_preamble_is_read(form):
    data = dataset(PIXELS)
    if "header" in form:
        content = saved(data)[132 if form == "header only" else 128 :]
    else:
        del data.file_meta
        content = saved(data, implicit_vr=form == "implicit", little_endian=True)
    np.testing.assert_array_equal(shades(content), TRUE)
    for end in (135, 200, len(content) // 2):
        with pytest.raises(FusionError, match="not a readable"):
            shades(content[:end])


def compressed(syntax, photometric, frame):
    data = dataset(IN_COLOUR, "RGB", 8, PhotometricInterpretation=photometric)
    data.add_new("PixelData", "OB", encaps.encapsulate([bytes(frame)]))
    data.file_meta.TransferSyntaxUID = syntax
    return data


def with_palette():
    data = dataset(255 - BYTES, "PALETTE COLOR", 8)
    for colour in ("Red", "Green", "Blue"):
        data.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        data.add_new(f"{colour}PaletteColorLookupTableData", "OW", (257 * np.arange(256, dtype="<u2")[::-1]).tobytes())
    return data


@pytest.mark.filterwarnings("ignore:.*Photometric Interpretation")
@pytest.mark.parametrize(
    "data",
    [
        dataset(IN_COLOUR, "RGB", 8),
        dataset(IN_COLOUR, "RGB", 8, PlanarConfiguration=1, PixelData=BYTES.tobytes() * 3),
        dataset(np.dstack([PIXELS] * 3), "RGB", 12),
        dataset(np.dstack([BYTES, *[np.full_like(BYTES, 128)] * 2]), "YBR_FULL", 8),
        compressed(uid.JPEGBaseline8Bit, "YBR_FULL_422", imagecodecs.jpeg8_encode(IN_COLOUR, 100)),
        compressed(uid.JPEGBaseline8Bit, "RGB", imagecodecs.jpeg8_encode(IN_COLOUR, 100)),
        compressed(uid.JPEGExtended12Bit, "YBR_FULL_422", imagecodecs.jpeg8_encode(IN_COLOUR, 100)),
        compressed(uid.JPEGLosslessSV1, "RGB", imagecodecs.jpeg8_encode(IN_COLOUR, lossless=True, predictor=1)),
        compressed(uid.JPEGLSLossless, "RGB", imagecodecs.jpegls_encode(IN_COLOUR)),
        compressed(uid.JPEG2000Lossless, "YBR_RCT", imagecodecs.jpeg2k_encode(IN_COLOUR, codecformat="j2k")),
        with_palette(),
    ],
)
def test_a_radiograph_stored_in_colour_is_read_as_grey(data):
    np.testing.assert_allclose(shades(saved(data)), TRUE, atol=0.02)


def test_the_files_of_a_pacs_disc_are_found_whatever_their_names(home, tmp_path):
    folder, names = tmp_path / "xrays", ["1.2.840.5", "1.2.840.6", "IM000001", "IM000002"]
    for name in (*names, "DICOMDIR"):
        write_dicom(folder / name, PIXELS)
    (folder / "IM000002").write_bytes((folder / "IM000002").read_bytes()[132:])
    (folder / "README").write_text("Open the viewer. " * 20)
    write_png(folder / "1.2.840.5.mask.png", TUMOUR)
    (folder / "IM000001.seeds.csv").write_text("\n".join(["file,x,y,seed", *seed_rows("IM000001")]))
    (folder / "points.csv").write_text("\n".join(["file,x,y,seed", *seed_rows(names[1]), *seed_rows(names[3])]))
    (tmp_path / "labels.csv").write_text("sample_id,label\n" + "".join(f"{n},{n[-1] in '15'}\n" for n in names))
    (tmp_path / "study.toml").write_text(
        'cancer_type = "bone"\nlabels.path = "labels.csv"\n'
        '[modalities.xray]\nkind = "radiographs"\npath = "xrays"\nseeds = "xrays/points.csv"\nsize = 64\n'
    )
    said = invoke("outlines", tmp_path / "study.toml", "--out", tmp_path / "out")
    assert "4 pictures" in said and said.count("left out") == 1 and "left out README" in said
    assert [item.source_id for item in results_of(tmp_path / "study.toml").run.features("xray").items] == names

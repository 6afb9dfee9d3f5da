"""Synthetic slides in the containers of scanners and converters, all at 0.5 um/px."""

import struct

import imagecodecs
import numpy as np
import pydicom
import tifffile
from pydicom import encaps, uid

SCALE = {"resolution": (20000, 20000), "resolutionunit": "CENTIMETER"}
NO_SCALE = {"resolution": None, "resolutionunit": None}


def write_tiff(path, pixels, **options):
    tifffile.imwrite(path, pixels, **{"photometric": "rgb", "tile": (96, 96)} | SCALE | options)
    return path


def write_ome(path, pixels, axes="YXS", metadata=(), reductions=(), **options):
    """The scale is in the OME-XML only. `reductions` are the factors of further levels."""
    options = {"photometric": "rgb" if "S" in axes else "minisblack", "tile": (96, 96)} | options
    metadata = {"axes": axes, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5} | dict(metadata)
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(pixels, metadata=metadata, subifds=len(reductions), **options)
        for factor in reductions:
            steps = tuple(slice(None, None, factor if axis in "YX" else 1) for axis in axes)
            file.write(pixels[steps], subfiletype=1, **options)
    return path


def write_dicom_slide(path, planes, syntax, photometric, encode, sparse=False, **tags):
    """`planes` is focal planes x rows x columns x 3. A sparse file lacks its first frame, and lists the rest."""
    side, height, width = 128, *planes[0].shape[:2]
    image, groups, measures = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing, groups.PixelMeasuresSequence = [0.0005] * 2, [measures]
    image.file_meta = pydicom.dataset.FileMetaDataset()
    image.file_meta.TransferSyntaxUID = syntax
    image.SOPClassUID, image.SOPInstanceUID = uid.VLWholeSlideMicroscopyImageStorage, uid.generate_uid()
    image.SeriesInstanceUID, image.ImageType = uid.generate_uid(), ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
    image.TotalPixelMatrixRows, image.TotalPixelMatrixColumns = height, width
    image.TotalPixelMatrixFocalPlanes, image.SharedFunctionalGroupsSequence = len(planes), [groups]
    image.Rows, image.Columns, image.SamplesPerPixel, image.PlanarConfiguration = side, side, 3, 0
    image.BitsAllocated, image.BitsStored, image.HighBit, image.PixelRepresentation = 8, 8, 7, 0
    image.PhotometricInterpretation = photometric
    image.DimensionOrganizationType = "TILED_SPARSE" if sparse else "TILED_FULL"
    places = [(z, y, x) for z in range(len(planes)) for y in range(0, height, side) for x in range(0, width, side)]
    if sparse:
        places = places[:0:-1]
        image.PerFrameFunctionalGroupsSequence = [_frame_position(*place) for place in places]
    frames = [bytes(encode(planes[z][y : y + side, x : x + side].copy())) for z, y, x in places]
    image.NumberOfFrames = len(frames)
    image.add_new("PixelData", "OB", encaps.encapsulate(frames) if syntax.is_compressed else b"".join(frames))
    image.update(tags)
    image.save_as(path, enforce_file_format=True)
    return path


def _frame_position(z, y, x):
    groups, position = pydicom.Dataset(), pydicom.Dataset()
    position.ColumnPositionInTotalImagePixelMatrix, position.RowPositionInTotalImagePixelMatrix = x + 1, y + 1
    position.ZOffsetInSlideCoordinateSystem, groups.PlanePositionSlideSequence = z, [position]
    return groups


def _split_zstd(pixels):
    values = pixels[..., ::-1].ravel()
    return b"\3\1\1" + imagecodecs.zstd_encode(np.concatenate([values & 255, values >> 8]).astype(np.uint8))


CZI_CODECS = {
    0: lambda pixels: pixels[..., ::-1].tobytes(),
    1: imagecodecs.jpeg8_encode,
    4: imagecodecs.jpegxr_encode,
    5: lambda pixels: imagecodecs.zstd_encode(pixels[..., ::-1].tobytes()),
    6: _split_zstd,
}


def write_czi(path, planes, compression):
    """Each plane as four overlapping frames far from the stage's origin, and once more at half size."""

    def segment(name, body):
        allocated = -(-len(body) // 32) * 32
        return struct.pack("<16sqq", name, allocated, len(body)) + body.ljust(allocated, b"\0")

    side, frame = len(planes[0]), len(planes[0]) // 2 + 20
    cuts = [(x, y, frame, 1) for y in (0, side - frame) for x in (0, side - frame)] + [(0, 0, side, 2)]
    content, entries = bytes(544), []
    for z, plane in enumerate(planes):
        for number, (x, y, size, step) in enumerate(cuts):
            axes = [(b"X", x - 9000, size, size // step), (b"Y", y + 700, size, size // step)]
            axes += [(b"C", 0, 1, 1), (b"S", 0, 1, 1), (b"M", number, 1, 1)] + [(b"Z", z, 1, 1)] * (len(planes) > 1)
            entry = struct.pack("<2siqiiB5xi", b"DV", 2 + plane.itemsize, len(content), 0, compression, 0, len(axes))
            entry += b"".join(struct.pack("<4sii4xi", *axis) for axis in axes)
            data = bytes(CZI_CODECS[compression](plane[y : y + size : step, x : x + size : step].copy()))
            content += segment(b"ZISRAWSUBBLOCK", (struct.pack("<8xq", len(data)) + entry).ljust(256, b"\0") + data)
            entries.append(entry)
    xml = (
        f"<ImageDocument><Metadata><Information><Image><SizeX>{side}</SizeX><SizeY>{side}</SizeY><SizeS>1</SizeS>"
        '</Image></Information><Scaling><Items><Distance Id="X"><Value>5E-07</Value></Distance>'
        '<Distance Id="Y"><Value>5E-07</Value></Distance></Items></Scaling></Metadata></ImageDocument>'
    ).encode()
    starts = []
    for name, body in (
        (b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries)),
        (b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml),
        (b"ZISRAWATTDIR", bytes(256)),
    ):
        starts.append(len(content))
        content += segment(name, body)
    header = struct.pack("<i12x32s4xqq4xq", 1, b"z" * 32, *starts).ljust(512, b"\0")
    path.write_bytes(segment(b"ZISRAWFILE", header) + content[544:])
    return path


def write_scn(path, pixels, left, top):
    """A Leica file whose scan starts at `left` and `top`, in its own pixels, on a glass of 2048 x 2048."""

    def image(page, size, span, x, y):
        return (
            '<image><creationDate>2020</creationDate><device model="SCN400" version="1"/>'
            f'<pixels sizeX="{size}" sizeY="{size}"><dimension sizeX="{size}" sizeY="{size}" r="0" ifd="{page}"/>'
            f'</pixels><view sizeX="{500 * span}" sizeY="{500 * span}" offsetX="{500 * x}" offsetY="{500 * y}"/>'
            "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>"
            "<numericalAperture>0.4</numericalAperture><illuminationSource>brightfield</illuminationSource>"
            "</illuminationSettings></scanSettings></image>"
        )

    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{500 * 2048}" sizeY="{500 * 2048}"><barcode>MQ==</barcode>'
        f"{image(0, 96, 2048, 0, 0)}{image(1, len(pixels), len(pixels), left, top)}</collection></scn>"
    )
    write_tiff(path, pixels[:96, :96], description=xml, metadata=None)
    return write_tiff(path, pixels, metadata=None, append=True)

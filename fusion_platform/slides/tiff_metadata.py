"""What a TIFF says of an image's scale and channels: in OME-XML, in its description or in its tags."""

import re
from contextlib import suppress
from xml.etree import ElementTree

import tifffile

_MICRONS = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "\\u00b5m": 1, "micron": 1, "microns": 1, "mm": 1e3, "cm": 1e4}
_MICRONS |= {"m": 1e6, "in": 25400, "inch": 25400}
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_OME_COLOURS = {0xFF0000: "r", 0x00FF00: "g", 0x0000FF: "b"}
_OME_NAMES = {"r": "r", "red": "r", "g": "g", "green": "g", "b": "b", "blue": "b"}


def scale_of(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> tuple[float, float] | None:
    """Microns per pixel across and down, if the file records them."""
    page = series.keyframe
    with suppress(KeyError, ValueError):
        ome = _ome_pixels(file, series).attrib
        across, down = (
            float(ome[f"PhysicalSize{axis}"]) * _MICRONS[ome.get(f"PhysicalSize{axis}Unit", "um")] for axis in "XY"
        )
        return across, down
    if stated := re.search(r"\|\s*MPP\s*=\s*(\d*\.?\d+)", page.description):  # Aperio's, which its exports keep
        return float(stated[1]), float(stated[1])
    with suppress(KeyError, ZeroDivisionError):
        unit = (file.imagej_metadata or {}).get("unit") or _RESOLUTION_UNITS[page.resolutionunit]
        (dots_across, across), (dots_down, down) = page.tags["XResolution"].value, page.tags["YResolution"].value
        return _MICRONS[unit] * across / dots_across, _MICRONS[unit] * down / dots_down
    return None


def channel_order(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> list[int]:
    """Which of three channels are red, green and blue: by their names, else their colours, else as they are stored."""
    channels = _ome_pixels(file, series).findall("{*}Channel")
    names = [_OME_NAMES.get(channel.get("Name", "").strip().lower(), "") for channel in channels]
    codes = [channel.get("Color", "") for channel in channels]
    colours = [_OME_COLOURS.get(int(code) >> 8 & 0xFFFFFF, "") for code in codes if re.fullmatch(r"-?\d+", code)]
    said = next((found for found in (names, colours) if sorted(found) == ["b", "g", "r"]), ["r", "g", "b"])
    return [said.index(colour) for colour in "rgb"]


def _ome_pixels(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> ElementTree.Element:
    """The element that describes the series, or an empty one."""
    size = str(series.keyframe.imagewidth), str(series.keyframe.imagelength)
    with suppress(ElementTree.ParseError):
        for pixels in ElementTree.fromstring(file.ome_metadata or "<OME/>").iterfind("{*}Image/{*}Pixels"):
            if (pixels.get("SizeX"), pixels.get("SizeY")) == size:
                return pixels
    return ElementTree.Element("Pixels")

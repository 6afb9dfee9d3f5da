"""Tells DICOM by its content, since a PACS gives files no ending and older ones have no preamble."""

import struct
from pathlib import Path

START_BYTES = 132


def starts_as_dicom(start: bytes) -> bool:
    """Whether a file's first `START_BYTES` are a preamble, or else an element of the groups that come first."""
    if b"DICM" in (start[128:132], start[:4]):
        return True
    if len(start) < START_BYTES:
        return False
    (group, element, length), explicit_type = struct.unpack("<HHI", start[:8]), start[4:6]
    is_first = group in (0x0002, 0x0008) and element <= 0x0020
    return is_first and (length < 256 or (explicit_type.isalpha() and explicit_type.isupper()))


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return starts_as_dicom(file.read(START_BYTES))
    except OSError:
        return False

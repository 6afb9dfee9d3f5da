"""How large an input may be. Each limit is checked before the memory or the disk is spent."""

from pathlib import Path

from fusion_platform.core.errors import FusionError

MAX_TABLE_CELLS = 50_000_000
MAX_MATRIX_VALUES = 1_000_000_000
MAX_LINE_CHARACTERS = 32 * 2**20
MAX_FILE_BYTES = 512 * 2**20
"""For files that are read whole: JSON, or one sample's counts."""
MAX_STUDY_BYTES = 2**20
MAX_ARCHIVE_FILES = 200_000
MAX_EXPANSION = 100
"""Real counts, betas and MAFs expand 3 to 15 times."""
FREE_EXPANSION_BYTES = 32 * 2**20
"""Small files may expand further: a table of empty cells packs very well."""


def check_expansion(path: Path, packed: int, expanded: int) -> None:
    """Refuse a compressed file that unpacks to implausibly many bytes."""
    if expanded > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise FusionError(
            f"{path} expands to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it is sound, unpack it yourself and name the result."
        )


def check_count(source: Path | str, count: int, limit: int, what: str) -> None:
    """Refuse an input that holds more than `limit` of `what`, such as cells or files."""
    if count > limit:
        raise FusionError(f"{source} holds over {limit:,} {what}, which is the limit. Keep only what the study needs.")

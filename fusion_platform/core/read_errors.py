"""Turns libraries' errors about a faulty file into messages for the user."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fusion_platform.core.errors import FusionError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read `path` into a message."""
    try:
        yield
    except UnicodeDecodeError:
        raise FusionError(
            f'{path} mixes encodings, or has a rare one. Save it as UTF-8 (in Excel, "CSV UTF-8") or as .xlsx.'
        ) from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise FusionError(f"{path} is not a whole gzip file ({error}). Download or copy it again.") from None
    except OSError as error:
        raise FusionError(f"Cannot read {path}: {error.strerror or error}.") from None


def cause_of(error: Exception) -> str:
    """The error's first line. A truncated file often raises an error with no text, so that gets one."""
    return str(error).partition("\n")[0] or "the file ends early"

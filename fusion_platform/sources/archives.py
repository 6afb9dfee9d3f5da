"""Unpacks tar and zip archives, such as GDC carts, within limits on their size and paths."""

import shutil
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from fusion_platform.core.errors import FusionError
from fusion_platform.core.limits import MAX_ARCHIVE_FILES, check_count, check_expansion
from fusion_platform.core.read_errors import cause_of

ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip")


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(ARCHIVE_SUFFIXES) and not zipped_table(path)


def zipped_table(path: Path) -> str | None:
    """The name of the only file in a `.csv.zip` or the like, which is read as that table. None for any other path."""
    if not path.name.lower().endswith((".csv.zip", ".tsv.zip", ".txt.zip")):
        return None
    try:
        with zipfile.ZipFile(path) as opened:
            names = [name for name in opened.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    except zipfile.BadZipFile:
        return None  # so it is taken for an archive, and `unpack` says what is wrong
    return names[0] if len(names) == 1 else None


def unpack(archive: Path, folder: Path) -> Path:
    """Unpack into `folder` atomically, unless it exists already, and return it."""
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        staging = Path(scratch, "files")
        staging.mkdir()
        try:
            (_unzip if archive.suffix.lower() == ".zip" else _untar)(archive, staging)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise FusionError(f"Cannot unpack {archive}: {cause_of(error)}. Download it again.") from None
        if not folder.exists():
            staging.rename(folder)
    return folder


def check_zip(archive: Path) -> int:
    """The unpacked size in bytes. Raises if the archive is beyond the limits."""
    with zipfile.ZipFile(archive) as opened:
        sizes = [member.file_size for member in opened.infolist()]
    _check_size(archive, len(sizes), sum(sizes))
    return sum(sizes)


def _unzip(archive: Path, folder: Path) -> None:
    _check_room(archive, check_zip(archive), shutil.disk_usage(folder).free)
    with zipfile.ZipFile(archive) as opened:
        for name in opened.namelist():
            _check_name(archive, name)
            if not name.startswith("__MACOSX/"):
                opened.extract(name, folder)


def _untar(archive: Path, folder: Path) -> None:
    total, free = 0, shutil.disk_usage(folder).free
    with tarfile.open(archive) as opened:
        for count, member in enumerate(opened, start=1):
            total += member.size
            _check_size(archive, count, total)
            _check_room(archive, total, free)
            _check_name(archive, member.name)
            if not member.issym():  # a link to its own folder would make the cart endless
                opened.extract(member, folder, set_attrs=False, filter="data")


def _check_size(archive: Path, files: int, size: int) -> None:
    check_count(archive, files, MAX_ARCHIVE_FILES, "files")
    check_expansion(archive, archive.stat().st_size, size)


def _check_room(archive: Path, size: int, free: int) -> None:
    if size > free:
        raise FusionError(f"{archive} unpacks to more than the {free / 1e9:.1f} GB that are free under FUSION_HOME.")


def _check_name(archive: Path, name: str) -> None:
    if name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise FusionError(f"{archive} holds {name!r}, which lies outside it. Pack it again with relative paths.")

"""A model version as one ZIP file: a list of contents, the card, and the bundle's data. It has no place for code."""

import errno
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from fusion_platform.core.checksums import sha256
from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.files import atomic
from fusion_platform.core.keys import key_of
from fusion_platform.store.registry_settings import BUNDLE

FORMAT = 1
CONTENTS, CARD = "fusion-model.json", "MODEL_CARD.md"
MODALITY_NAME = r"[A-Za-z][A-Za-z0-9_-]*"
_ENCODER_FILE = r"encoder\.json|sizes\.json|weights\.safetensors|int8\.weights|(fp32|int8)\.onnx"
_MEMBER = re.compile(rf"MODEL_CARD\.md|{BUNDLE}/(about\.json|parts\.skops|files/{MODALITY_NAME}/({_ENCODER_FILE}))")
_LARGEST = {".json": 2**20, ".md": 2**20, ".skops": 2**31, ".onnx": 2**31, ".safetensors": 2**34, ".weights": 2**32}
"""In bytes, by the file's suffix."""
_MOST_EXPANSION = 100
"""Our files are not compressed, but a user may have packed one again."""

_NOT_OURS = "it is not a file from `fusion models export`, or it was cut short"
_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EIO)

CheckNames = Annotated[str, Field(pattern=r"^[a-z_, ]*$", max_length=1000)]
Key = Annotated[str, Field(pattern=r"^[0-9a-f]{0,64}$")]


class Contents(BaseModel):
    """What the registry knew of the version, and each file's SHA-256."""

    format: int = FORMAT
    version: Annotated[int, Field(ge=1, lt=10**9)]
    """Its number where it was exported."""
    fingerprint: Key
    model_key: Key
    """By which the home that trained it knows it."""
    failed_checks: CheckNames
    figures: dict[str, FiniteFloat]
    files: dict[str, str] = {}

    @property
    def digest(self) -> str:
        """The same for every export of one fitted model, from any home."""
        return key_of(sorted(item for item in self.files.items() if item[0] not in (CARD, f"{BUNDLE}/about.json")))


class _Format(BaseModel):
    format: int


def write_model_file(path: Path, contents: Contents, card: Path, bundle: Path) -> None:
    """`bundle` is a registered version's folder. Its number and its manifests stay behind."""
    members = {CARD: card} | {
        f"{BUNDLE}/{file.relative_to(bundle).as_posix()}": file
        for file in [bundle / "about.json", bundle / "parts.skops", *sorted(bundle.glob("files/**/*"))]
        if file.is_file()
    }
    for name, file in members.items():
        _check_member(name, file.stat().st_size)
    listed = contents.model_copy(update={"files": {name: sha256(file) for name, file in members.items()}})
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w", strict_timestamps=False) as archive:
        archive.writestr(CONTENTS, listed.model_dump_json(indent=1))
        for name, file in members.items():
            archive.write(file, name)


def unpack_model_file(path: Path, folder: Path) -> Contents:
    """Write the card and the bundle into `folder`. Raises unless they are just the files listed, and unchanged."""
    with path.open("rb") as file, refusing(f"{path} cannot be imported"):
        if not zipfile.is_zipfile(file):
            raise FusionError(_NOT_OURS)
        with zipfile.ZipFile(file) as archive:
            contents = _read_contents(archive)
            members = [member for member in archive.infolist() if member.filename != CONTENTS and not member.is_dir()]
            if odd := {member.filename for member in members} ^ set(contents.files):
                raise FusionError(f"its files differ from its list of contents in {some_of(map(ascii, odd), 3)}")
            for member in members:
                _check_member(member.filename, member.file_size)
            if sum(member.file_size for member in members) > _MOST_EXPANSION * path.stat().st_size:
                raise FusionError(f"it unpacks to over {_MOST_EXPANSION} times its size")
            for member in members:
                (target := folder / member.filename).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, target.open("xb") as copy:
                    shutil.copyfileobj(source, copy)
                if sha256(target) != contents.files[member.filename]:
                    raise FusionError(f"{member.filename} in it is damaged. Copy or export the file again")
        if absent := {CARD, f"{BUNDLE}/about.json", f"{BUNDLE}/parts.skops"} - set(contents.files):
            raise FusionError(f"it lacks {some_of(absent)}")
    return contents


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """Turn any error about a model's files into one message. Malformed ones fail in too many ways to list."""
    try:
        yield
    except FusionError as error:
        raise FusionError(f"{what}: {str(error).rstrip('.')}.") from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _OF_THE_DISK:
            raise
        cause = ascii(" ".join(str(error).split())[:150])
        raise FusionError(f"{what}: it is damaged, or not one of our models ({cause}).") from error


def _read_contents(archive: zipfile.ZipFile) -> Contents:
    if CONTENTS not in archive.namelist() or archive.getinfo(CONTENTS).file_size > _LARGEST[".json"]:
        raise FusionError(_NOT_OURS)
    text = archive.read(CONTENTS)
    if _Format.model_validate_json(text).format > FORMAT:
        raise FusionError("it was exported by a newer version of fusion_platform. Upgrade")
    return Contents.model_validate_json(text)


def _check_member(name: str, size: int) -> None:
    """Names are matched whole, so none can lead out of the folder."""
    if not _MEMBER.fullmatch(name):
        raise FusionError(f"it holds {name[:80]!a}, which no model of ours has")
    if size > (largest := _LARGEST[Path(name).suffix]):
        raise FusionError(f"{name} in it is over the limit of {largest // 2**20:,} MiB")

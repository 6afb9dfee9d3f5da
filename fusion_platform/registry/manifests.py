"""Checksums that travel with a model to any registry, in the form that `sha256sum --check` reads."""

from pathlib import Path

from fusion_platform.core.checksums import sha256
from fusion_platform.core.errors import FusionError, some_of


class DamagedModel(FusionError):
    """A registered model's files are missing or changed."""


def write_manifest(folder: Path, name: str) -> None:
    """Write `<name>.sha256`, with the checksum of every file now below the folder."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    lines = [f"{sha256(path)}  {path.relative_to(folder).as_posix()}\n" for path in files]
    (folder / f"{name}.sha256").write_text("".join(lines), encoding="utf-8")


def check_manifests(folder: Path) -> None:
    """Raise `DamagedModel` if a file listed in the folder's manifests is missing or changed. There may be none."""
    damaged = []
    for manifest in folder.glob("*.sha256"):
        for line in manifest.read_text(encoding="utf-8", errors="replace").splitlines():
            checksum, _, name = line.partition("  ")
            if not (folder / name).is_file() or sha256(folder / name) != checksum:
                damaged.append(name or manifest.name)
    if damaged:
        raise damaged_model(damaged)


def damaged_model(names: list[str]) -> DamagedModel:
    return DamagedModel(
        f"The model's files are damaged or missing ({some_of(names, 3)}), so it gives no answer. If it is its study's "
        "latest version, `fusion run STUDY` mends it, and if it was imported, importing it again does. "
        "Otherwise promote another version."
    )

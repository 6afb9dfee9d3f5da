"""Where everything is kept."""

import os
from pathlib import Path

from fusion_platform.core.errors import FusionError

RECORD = "study.json"
"""In a study's folder: where its study file is."""
STAGES = ("cohort", "folds", "report")
"""The parts of a run, in order. A study's folder has a record of each that has finished."""


def fusion_home() -> Path:
    # Path.expanduser raises on a slip such as `~fusion`.
    return Path(os.path.expanduser(os.environ.get("FUSION_HOME") or "~/.fusion")).resolve()  # noqa: PTH111


def writable_home() -> Path:
    """FUSION_HOME, created if need be. Raises one clear error if it is read-only, before any database fails on it."""
    home = fusion_home()
    nearest = next(folder for folder in (home, *home.parents) if os.access(folder, os.F_OK))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise FusionError(f"Cannot write to {home}. Set FUSION_HOME to a folder that you can write to.")
    home.mkdir(parents=True, exist_ok=True)
    return home


def study_folder(cancer_type: str) -> Path:
    """What a study remembers between runs: its file, its folds, its finished stages and its lock."""
    return fusion_home() / "studies" / cancer_type


def recorded_studies() -> list[str]:
    return sorted(path.parent.name for path in fusion_home().glob(f"studies/*/{RECORD}"))


def frames_folder() -> Path:
    """Where the frames of a study in Python lie, named by their content, for as long as the call lasts."""
    return fusion_home() / "frames"

import os
import shlex
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fusion_platform.cli.output import print_table
from fusion_platform.core.errors import FusionError

if TYPE_CHECKING:
    from fusion_platform.workflows.drafting.sections import Section

PRESETS = Path(__file__).parents[1] / "study" / "presets"


def init(
    preset: Annotated[str | None, typer.Argument(help="The preset. Leave it out to list them.")] = None,
    out: Annotated[Path, typer.Option(help="The file to write, or the folder to write it in.")] = Path(),
    folder: Annotated[
        Path | None, typer.Option("--from", help="Instead of a preset: a folder of labels and data to look at.")
    ] = None,
) -> None:
    """Write a commented study file to start from: a preset, or one for your own folder."""
    if folder and preset:
        raise FusionError("Give a preset or --from, not both.")
    if folder:
        _from_folder(folder, out)
        return
    texts = {path.stem: path.read_text(encoding="utf-8") for path in sorted(PRESETS.glob("*.toml"))}
    if preset is None:
        print_table(("preset", "study"), ((name, tomllib.loads(text).get("title")) for name, text in texts.items()))
        return
    name = preset.lower().removesuffix(".toml")
    if name not in texts:
        raise FusionError(f"There is no preset {preset!r}. Choose from {', '.join(texts)}.")
    _write(_free_path(out, name), texts[name], "Read it")


def _from_folder(folder: Path, out: Path) -> None:
    from fusion_platform.study.fields import from_home
    from fusion_platform.workflows.drafting.draft import draft_study
    from fusion_platform.workflows.drafting.sections import QUESTION

    draft = draft_study(from_home(folder).resolve())
    path = _free_path(out, draft.key)
    sections = {"labels": draft.labels} | draft.modalities
    print_table(
        ("part", "kind", "units", "in use", "from"), (_row(name, one, draft.folder) for name, one in sections.items())
    )
    asked = f"Answer its {draft.questions} question{'s' * (draft.questions > 1)}, marked {QUESTION[:-1]}"
    _write(path, draft.text(path.resolve().parent), asked if draft.questions else "Read it")


def _row(name: str, section: "Section", folder: Path) -> list[str | None]:
    path, settings = section.settings.get("path"), section.settings
    is_used = "yes" if path and section.is_used else "no"
    return [name, settings.get("kind"), settings.get("units"), is_used, path and str(path.relative_to(folder))]


def _free_path(out: Path, name: str) -> Path:
    path = out if out.suffix and not out.is_dir() else out / f"{name}.toml"
    if os.path.lexists(path):
        raise FusionError(f"{path} is there already. Remove it, or name another file with --out.")
    return path


def _write(path: Path, text: str, first: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    quoted = shlex.quote(str(path))
    print(f"Wrote {path}. {first}, then:\n  fusion check {quoted}\n  fusion run {quoted}")

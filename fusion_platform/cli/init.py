import shlex
import tomllib
from pathlib import Path
from typing import Annotated

import typer

from fusion_platform.cli.output import print_table
from fusion_platform.core.errors import FusionError

PRESETS = Path(__file__).parents[1] / "study" / "presets"


def init(
    preset: Annotated[str | None, typer.Argument(help="The preset. Leave it out to list them.")] = None,
    out: Annotated[Path, typer.Option(help="The file to write, or the folder for PRESET.toml.")] = Path(),
) -> None:
    """Write a commented study file to start from."""
    texts = {path.stem: path.read_text(encoding="utf-8") for path in sorted(PRESETS.glob("*.toml"))}
    if preset is None:
        print_table(("preset", "study"), ((name, tomllib.loads(text).get("title")) for name, text in texts.items()))
        return
    name = preset.lower().removesuffix(".toml")
    if name not in texts:
        raise FusionError(f"There is no preset {preset!r}. Choose from {', '.join(texts)}.")
    path = out if out.suffix and not out.is_dir() else out / f"{name}.toml"
    if path.exists():
        raise FusionError(f"{path} is there already. Remove it, or name another file with --out.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(texts[name], encoding="utf-8")
    quoted = shlex.quote(str(path))
    print(f"Wrote {path}. Read it, then:\n  fusion check {quoted}\n  fusion run {quoted}")

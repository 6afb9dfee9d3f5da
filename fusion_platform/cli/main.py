"""Gathers the commands."""

import atexit
from gc import freeze
from pkgutil import resolve_name
from typing import Annotated

import typer

from fusion_platform import __version__
from fusion_platform.cli import models
from fusion_platform.cli.endings import one_message
from fusion_platform.core.collector import collect_fully_seldom

app = typer.Typer(
    help="Fused cancer classifiers from slides, omics and clinical data. Everything is kept under FUSION_HOME.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# Each command is the function of that name in the module of that name. The help lists them in this order.
_COMMANDS = (
    "demo",
    "init",
    "check",
    "run",
    "ui",
    "embed",
    "predict",
    "serve",
    "sql",
    "heatmaps",
    "outlines",
    "variance",
    "gc",
    "compare",
    "view",
)
for name in _COMMANDS:
    app.command()(resolve_name(f"fusion_platform.cli.{name}:{name}"))
app.add_typer(models.models, name="models")


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        print(f"fusion_platform {__version__}")
        raise typer.Exit


def main() -> None:
    collect_fully_seldom()
    atexit.register(freeze)  # which skips the collection at exit
    with one_message():
        app(prog_name="fusion")

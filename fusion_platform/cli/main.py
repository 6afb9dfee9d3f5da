"""Gathers the commands."""

import atexit
from collections.abc import Callable
from gc import freeze, set_threshold
from typing import Annotated

import typer

from fusion_platform import __version__
from fusion_platform.cli import (
    check,
    demo,
    embed,
    gc,
    heatmaps,
    init,
    models,
    outlines,
    predict,
    run,
    sql,
    ui,
    variance,
)
from fusion_platform.cli.endings import one_message

app = typer.Typer(
    help="Fused cancer classifiers from slides, omics and clinical data. Everything is kept under FUSION_HOME.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    init.init,
    check.check,
    run.run,
    ui.ui,
    embed.embed,
    predict.predict,
    sql.sql,
    heatmaps.heatmaps,
    outlines.outlines,
    variance.variance,
    gc.gc,
]
for command in _COMMANDS:
    app.command()(command)
app.add_typer(models.models, name="models")


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        print(f"fusion_platform {__version__}")
        raise typer.Exit


def main() -> None:
    # Imports make a million objects that live to the end. Full collections, then and at exit, walk them for nothing.
    set_threshold(700, 10, 1000)
    atexit.register(freeze)
    with one_message():
        app(prog_name="fusion")

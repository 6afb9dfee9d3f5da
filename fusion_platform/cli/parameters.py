"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

StudyPath = Annotated[Path, typer.Argument(help="The study's TOML file.")]
CancerType = Annotated[str, typer.Argument(help="The study's key, which is its cancer_type.")]
OutFolder = Annotated[Path, typer.Option(help="The folder to write into.", file_okay=False)]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]

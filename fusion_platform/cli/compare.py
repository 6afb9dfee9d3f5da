from pathlib import Path
from typing import Annotated

import typer

from fusion_platform.cli.output import print_table
from fusion_platform.cli.parameters import AsCsv

_HELP = "A study's key or file. KEY:MODEL takes another model than the fused one, such as a modality's."


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help=_HELP)],
    second: Annotated[str, typer.Argument(metavar="B", help="The study to compare it with.")],
    csv: AsCsv = False,
) -> None:
    """Paired tests between two studies, on the patients that they share.

    Each difference is A's held-out figure less B's, with its 95% interval.
    """
    from fusion_platform.core.progress import console
    from fusion_platform.store.objects import Store
    from fusion_platform.study.loading import load_study
    from fusion_platform.workflows.study_comparison import compare_studies, held_out

    names = [load_study(Path(name)).study.cancer_type if name.endswith(".toml") else name for name in (first, second)]
    found = compare_studies(*(held_out(Store.open(), name) for name in names))
    columns = ["metric", "a", "b", "difference", "low", "high", "p"]
    print_table(
        columns if csv else [columns[0], *names, *columns[3:]], (list(row.values()) for row in found.tests), csv
    )
    for note in found.notes:
        (console.print if csv else print)(note)

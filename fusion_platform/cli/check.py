import gc
from typing import Annotated

import typer

from fusion_platform.cli.parameters import StudyPath
from fusion_platform.core.home import writable_home


def check(
    study: StudyPath,
    everything: Annotated[
        bool, typer.Option("--all", help="Name everything that is left out, not a few for each reason.")
    ] = False,
) -> None:
    """Validate a study, and show who is in it.

    It also shows what is left out and why, and what a run will download.
    """
    gc.set_threshold(200_000)  # imports are most of a check's time, and collections during them free nothing
    from fusion_platform.workflows.last_check import check_lines

    writable_home()
    for line in check_lines(study, everything):
        print(line)

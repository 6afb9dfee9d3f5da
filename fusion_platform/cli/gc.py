import sys
from collections import defaultdict
from typing import Annotated

import typer

from fusion_platform.cli.output import print_table
from fusion_platform.core.home import STAGES, recorded_studies, study_folder, writable_home


def gc(
    yes: Annotated[bool, typer.Option("--yes", help="Remove without asking.")] = False,
    paths: Annotated[bool, typer.Option("--paths", help="List every file and folder.")] = False,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Also free the work of runs that failed or were stopped.")
    ] = False,
) -> None:
    """Free the files that no study or model refers to. It shows them first."""
    from rich.filesize import decimal

    from fusion_platform.registry.overview import registered_check
    from fusion_platform.store.garbage import Garbage, find_garbage, remove
    from fusion_platform.store.lease import sole_use
    from fusion_platform.store.objects import Store

    writable_home()
    store = Store.open()

    def find() -> list[Garbage]:
        return find_garbage(store, registered_check(), [] if unfinished else _unfinished_studies())

    with sole_use(store):
        shown = find()
    if not unfinished and (stopped := _unfinished_studies()):
        print(
            f"The last run of {', '.join(stopped)} did not finish, or was of single assets, so newer work is kept. "
            "--unfinished frees it."
        )
    if not shown:
        print("Nothing to free.")
        return
    groups = defaultdict(list)
    for item in shown:
        groups[str(item.path) if paths else item.kind].append(item.size)
    print_table(("what", "files", "size"), ((what, len(sizes), decimal(sum(sizes))) for what, sizes in groups.items()))
    total = decimal(sum(item.size for item in shown))
    if not yes and not (sys.stdin.isatty() and typer.confirm(f"Remove these {total}?")):
        print(f"Nothing was removed. `fusion gc --yes` frees these {total}.")
        return
    with sole_use(store):
        # Look again, since a study may have run while we waited for the answer.
        agreed = {item.path for item in shown}
        removed = [item for item in find() if item.path in agreed]
        remove(removed)
    print(f"Freed {decimal(sum(item.size for item in removed))}.")


def _unfinished_studies() -> list[str]:
    from fusion_platform.store.lease import piecemeal_mark

    return [
        key
        for key in recorded_studies()
        if len(list(study_folder(key).glob("stage-*.json"))) < len(STAGES) or piecemeal_mark(key).exists()
    ]

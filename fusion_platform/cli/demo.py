from typing import Annotated

import typer

from fusion_platform.cli.run import run
from fusion_platform.core.home import writable_home


def demo(
    prepare: Annotated[bool, typer.Option("--prepare", help="Only generate it, to launch from the web UI.")] = False,
) -> None:
    """Generate a small synthetic cohort, and run it."""
    from fusion_platform.demo.cohort import generate
    from fusion_platform.study.loading import load_study, record

    study = generate(writable_home() / "demo")
    if prepare:
        record(load_study(study))
        print(f"The synthetic study is {study}")
    else:
        run(study)
        print(f"Study:  {study}")

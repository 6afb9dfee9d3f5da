from pathlib import Path
from typing import Annotated

import typer

from fusion_platform.cli.parameters import OutFolder, StudyPath


def heatmaps(
    study: StudyPath,
    out: OutFolder,
    slide: Annotated[list[str] | None, typer.Option(help="Only slides whose id starts so. Repeat for more.")] = None,
    mpp: Annotated[
        float | None, typer.Option(min=0.01, help="The slides' microns per pixel, for positions that STAMP stored.")
    ] = None,
    scans: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, help="The MIRAX or SCN slides that another tool's embeddings are of."
        ),
    ] = None,
) -> None:
    """Write each slide's heatmap, and a GeoJSON for QuPath.

    Both come from the model that held the slide out.
    """
    from fusion_platform.pipeline.study_run import StudyRun
    from fusion_platform.study.loading import load_study
    from fusion_platform.workflows.heatmap_export import export_heatmaps

    for line in export_heatmaps(StudyRun(load_study(study)), out, slide or [], mpp, scans):
        print(line)

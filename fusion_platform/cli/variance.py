from typing import Annotated

import typer

from fusion_platform.cli.output import print_table
from fusion_platform.cli.parameters import AsCsv
from fusion_platform.core.errors import FusionError, some_of

_FIGURES = """
    SELECT cancer_type, modality, value FROM metrics JOIN feature_sets USING (cancer_type)
    WHERE model = modality AND scheme = 'cv' AND fold <> 'pooled' AND value IS NOT NULL
        AND metric = $metric AND list_contains($studies, cancer_type)
"""


def variance(
    studies: Annotated[list[str], typer.Argument(help="Keys of finished studies, each CANCER-ENDPOINT.")],
    metric: Annotated[
        str | None, typer.Option(help="A metric of the `metrics` view. Default: the first study's main one.")
    ] = None,
    csv: AsCsv = False,
) -> None:
    """Analyse the variance of results across studies.

    It is split among cancer, endpoint and modality, from single modalities' results in each split.
    A study's splits share patients, so the p-values are too small. The shares describe these results as they are.
    """
    import polars as pl

    from fusion_platform.evaluation.across_studies import variance_across_studies
    from fusion_platform.store.catalogue import connect
    from fusion_platform.store.objects import Store

    with connect(Store.open()) as connection:
        headlines = dict(connection.execute("SELECT cancer_type, headline FROM studies").fetchall())
        metric = metric or (headlines.get(studies[0]) or "auc").split()[-1]
        rows = connection.execute(_FIGURES, {"metric": metric, "studies": studies}).fetchall()
    figures = pl.DataFrame(rows, ["cancer_type", "modality", "value"], orient="row")
    if absent := set(studies) - set(figures["cancer_type"]):
        raise FusionError(
            f"There is no figure for {metric!r} in the splits of {some_of(absent)}. "
            "Give the keys of studies that have been run, and a metric of the `metrics` view."
        )
    table = variance_across_studies(figures)
    print_table(table.columns, table.rows(), csv)

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fusion_platform.cli.output import print_table
from fusion_platform.cli.parameters import CancerType
from fusion_platform.core.errors import FusionError

if TYPE_CHECKING:
    import pandas as pd


def predict(
    cancer_type: CancerType,
    more_inputs: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="PATH")] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="MODALITY=PATH...", help="A file, a matrix of samples, a folder or a cart."),
    ] = None,
    batch: Annotated[
        Path | None, typer.Option(help="Instead of --input: a table of sample_id and a column of paths per modality.")
    ] = None,
    sample_id: Annotated[str | None, typer.Option(help="Take all the inputs as this one sample.")] = None,
    mpp: Annotated[float | None, typer.Option(help="Microns per pixel of slides that do not state it.")] = None,
    version: Annotated[str, typer.Option(help="A version number or an alias.")] = "champion",
    report: Annotated[
        Path | None, typer.Option(help="Write a one-page report per sample into this folder, or to this .html file.")
    ] = None,
    correct: Annotated[
        bool, typer.Option("--correct", help="Take the samples as one cohort, and correct its shift from training.")
    ] = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with each modality's scores.")] = False,
) -> None:
    """Score new samples with the registered model."""
    paths = _by_modality([*(inputs or []), *(more_inputs or [])])
    if bool(paths) == bool(batch):
        raise FusionError("Give either --input MODALITY=PATH, once or more, or --batch SHEET.")
    if batch and (sample_id or mpp):
        raise FusionError("With --batch, the sheet's columns take the place of --sample-id and --mpp.")

    from contextlib import ExitStack

    from fusion_platform.core.progress import console
    from fusion_platform.registry.lookup import load_model
    from fusion_platform.serving.batch_sheet import read_batch
    from fusion_platform.serving.case_report import CaseReports
    from fusion_platform.serving.gathering import gather

    model = load_model(cancer_type, version)
    with ExitStack() as stack:
        gathered = read_batch(model, batch) if batch else stack.enter_context(gather(model, paths, sample_id, mpp))
        for note in gathered.notes:
            console.print(note)
        reports = report and CaseReports(model, report, len(gathered.cases))
        answers = model.answer(gathered.cases, reports.write if reports else None, correct)
    _print(answers, csv)
    if report:
        console.print(f"Case reports: {report}")
    if model.bundle.synthetic:
        console.print("This model was trained on synthetic data.")
    if model.bundle.blocked:
        console.print(f"Do not rely on these answers: the audit blocked this version ({model.bundle.blocked}).")
    if unscored := answers["set_aside"].count():
        raise FusionError(f"{unscored} of {len(answers)} samples could not be scored.")


def _by_modality(arguments: list[str]) -> dict[str, list[Path]]:
    """A path without a name, as from `--input slide=a.svs b.svs`, is clear only where one modality is named."""
    paths: dict[str, list[Path]] = {}
    for argument in arguments:
        name, equals, path = argument.partition("=")
        if not equals and len(paths) == 1:
            name, path = next(iter(paths)), argument
        if not name.strip() or not path:
            raise FusionError(f"--input takes MODALITY=PATH, such as rna=counts.tsv, not {argument!r}.")
        paths.setdefault(name.strip(), []).append(Path(path))
    return paths


def _print(answers: "pd.DataFrame", as_csv: bool) -> None:
    details = ("score_", "far_", "warning", "set_aside", "synthetic", "blocked")
    shown = [name for name in answers if as_csv or name == "far_from_training" or not name.startswith(details)]
    rows = (row.values() for row in answers[shown].to_dict("records"))
    print_table(shown, (["|".join(cell) if isinstance(cell, list) else cell for cell in row] for row in rows), as_csv)

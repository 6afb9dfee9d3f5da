import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fusion_platform.cli.output import print_table
from fusion_platform.cli.parameters import CancerType
from fusion_platform.core.collector import uncollected
from fusion_platform.core.errors import FusionError

if TYPE_CHECKING:
    from fusion_platform.serving.predictor import Predictor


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
        Path | None, typer.Option(help="Write a report per sample into this folder, or to this .html file.")
    ] = None,
    correct: Annotated[
        bool, typer.Option("--correct", help="Take the samples as one cohort, and correct its shift from training.")
    ] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Also give the features behind each answer.")] = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with each modality's scores.")] = False,
) -> None:
    """Score new samples with the registered model."""
    paths = _by_modality([*(inputs or []), *(more_inputs or [])])
    if bool(paths) == bool(batch):
        raise FusionError("Give either --input MODALITY=PATH, once or more, or --batch SHEET.")
    if batch and (sample_id or mpp):
        raise FusionError("With --batch, the sheet's columns take the place of --sample-id and --mpp.")

    with uncollected():
        from fusion_platform.core.progress import console
        from fusion_platform.registry.lookup import load_model
        from fusion_platform.serving.answer_table import as_rows
        from fusion_platform.serving.batch_sheet import read_batch
        from fusion_platform.serving.gathering import gather

        model = load_model(cancer_type, version)
    reports = None
    if report:
        from fusion_platform.serving.case_report import CaseReports

        reports = CaseReports(model, report)
    with ExitStack() as stack:
        if reports:
            stack.enter_context(reports.without_stale_pages())
            # Until the inputs are read, only the command can say which page is meant.
            if sample_id or reports.target.is_file():
                reports.expect([sample_id or reports.target.stem])
            else:
                reports.expect_named_after(path for given in paths.values() for path in given)
        gathered = read_batch(model, batch) if batch else stack.enter_context(gather(model, paths, sample_id, mpp))
        for note in gathered.notes:
            console.print(note)
        if reports:
            reports.expect([case.sample_id for case in gathered.cases])
        on_answer = reports.write if reports else None
        answers = as_rows(model.answer_columns(gathered.cases, on_answer, correct, explain or bool(reports)))
    unscored = [answer for answer in answers if answer["set_aside"] is not None]
    if reports:
        for answer in unscored:
            reports.write_refusal(answer["sample_id"], answer["set_aside"])
    _print(answers, csv, explain)
    if explain and not csv:
        _print_contributions(model, answers)
    if report:
        console.print(f"Case reports: {report}")
    if model.bundle.synthetic:
        console.print("This model was trained on synthetic data.")
    if model.bundle.blocked:
        console.print(f"Do not rely on these answers: the audit blocked this version ({model.bundle.blocked}).")
    if unscored:
        raise FusionError(f"{len(unscored)} of {len(answers)} samples could not be scored.")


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


def _print(answers: list[dict[str, Any]], as_csv: bool, explain: bool) -> None:
    def as_cell(name: str, value: Any) -> Any:
        return json.dumps(value) if name == "contributions" else "|".join(value) if isinstance(value, list) else value

    details = ("score_", "far_", "warning", "set_aside", "synthetic", "blocked", "contributions")
    names = [name for name in answers[0] if explain or name != "contributions"]
    shown = [name for name in names if as_csv or name == "far_from_training" or not name.startswith(details)]
    print_table(shown, ([as_cell(name, row[name]) for name in shown] for row in answers), as_csv)


def _print_contributions(model: "Predictor", answers: list[dict[str, Any]]) -> None:
    """Those to the class that is called."""
    outcome, shown = model.bundle.model.outcome, ["modality", "class", "symbol", "contribution", "scale"]
    rows = [
        [answer["sample_id"], *map(row.get, shown)]
        for answer in answers
        if answer["contributions"]
        for called in [model.classes[outcome.in_words(answer)[2]]]
        for row in answer["contributions"]
        if row["class"] == called
    ]
    print_table(["sample_id", *shown], rows)

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fusion_platform.cli.output import print_table
from fusion_platform.cli.parameters import AsCsv, CancerType
from fusion_platform.core.errors import some_of

if TYPE_CHECKING:
    from fusion_platform.registry.sharing import Shared

models = typer.Typer(help="List, compare, promote, roll back and share registered models.", rich_markup_mode=None)

Version = Annotated[str, typer.Argument(help="A version number or an alias.")]
Reason = Annotated[str | None, typer.Option(help="Why; it is recorded with your name.")]


@models.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_versions()


@models.command("list")
def list_versions(
    cancer_type: Annotated[str | None, typer.Argument(help="The study's key. Default: all.")] = None,
    csv: AsCsv = False,
) -> None:
    """Every version, with its alias and the reason for it."""
    from fusion_platform.registry import overview

    rows = overview.summaries(cancer_type)
    if rows or csv:
        first = ["cancer_type", "version", "alias", "registered_utc", "data", "samples"]
        metrics = sorted({name for row in rows for name in row} - {*first, "reason"}) or ["auc"]
        columns = [*first, *metrics, "reason"]
        print_table(columns, ([row.get(name) for name in columns] for row in rows), csv)
    else:
        print("No model is registered yet. `fusion run STUDY` registers one.")


@models.command()
def show(cancer_type: CancerType, version: Version = "champion") -> None:
    """A version's model card and the record of its promotion."""
    from fusion_platform.registry.overview import describe

    print(describe(cancer_type, version))


@models.command()
def compare(cancer_type: CancerType, version: Version = "challenger", against: Version = "champion") -> None:
    """Two versions' held-out AUC, or their outcome's main metric.

    It is taken on the patients that they share, and by the second one's labels.
    """
    from fusion_platform.registry import promotion
    from fusion_platform.registry.versions import versions_of

    with versions_of(cancer_type) as versions:
        pair = [versions.contender(versions.find(wanted)) for wanted in (version, against)]
    found = promotion.compare(*pair)
    print_table(
        ("version", "patients", "shared", f"{pair[1].outcome.primary}_on_shared"),
        (
            (one.version, one.held_out["patient_id"].n_unique(), found.patients, figure)
            for one, figure in zip(pair, found.figures or (None, None), strict=True)
        ),
    )
    print(f"\nSamples whose label differs: {found.changed_labels}.")
    if sites := found.by_site:
        clearly = "a clear" if sites.differ_clearly else "no clear"
        print(f"With sites held out: {sites.challenger:.4f} against {sites.champion:.4f}, {clearly} difference.")
    if not found.same_outcome:
        print("The two have different classes or outcomes, so they cannot be compared.")


@models.command()
def promote(
    cancer_type: CancerType,
    version: Version = "challenger",
    reason: Reason = None,
    force: Annotated[bool, typer.Option("--force", help="Even though it failed a blocking check.")] = False,
) -> None:
    """Approve a version as the champion."""
    from fusion_platform.registry.versions import deciding

    with deciding(cancer_type) as versions:
        print(f"Version {versions.promote(version, reason, force)} is now the champion of {cancer_type}.")
        _outdate_predictions(cancer_type)


@models.command()
def rollback(cancer_type: CancerType, reason: Reason = None) -> None:
    """Restore the champion that the present one replaced."""
    from fusion_platform.registry.versions import deciding

    with deciding(cancer_type) as versions:
        print(f"Version {versions.roll_back(reason)} is the champion of {cancer_type} again.")
        _outdate_predictions(cancer_type)


@models.command()
def export(
    cancer_type: CancerType,
    out: Annotated[Path, typer.Option(help="The file to write.", dir_okay=False)],
    version: Annotated[str, typer.Option(help="A version number or an alias.")] = "champion",
) -> None:
    """Write a version, with its card, as one file for another FUSION_HOME."""
    from fusion_platform.registry.sharing import export_version

    shared, ids = export_version(cancer_type, version, out.expanduser())
    print(f"Version {shared.version} of {cancer_type} is in {out}.")
    _say_what_it_holds(shared)
    if ids:
        print(f"Warning: its card or the names of its features or values hold ids of the study: {some_of(ids)}.")
    else:
        print("It has no list of patients and no report.")


@models.command("import")
def import_file(file: Annotated[Path, typer.Argument(help="A file from `fusion models export`.")]) -> None:
    """Register the model in a file. No code in it is run."""
    from fusion_platform.registry.sharing import import_version

    shared, standing, is_new = import_version(file.expanduser())
    key, alias = shared.cancer_type, standing["promotion"]
    state = alias if alias == "retired" else f"the {alias}"
    print(f"It is {'now' if is_new else 'here already, as'} version {shared.version} of {key}, and {state}.")
    if is_new and alias != "champion":
        print(f"To use it: fusion predict {key} --version {shared.version}, or fusion models promote {key}")
    _say_what_it_holds(shared)


def _say_what_it_holds(shared: "Shared") -> None:
    weights = f", and the encoder's weights for {some_of(shared.encoders)}" if shared.encoders else ""
    print(f"The file holds the model's card and its fitted parts{weights}.")
    if shared.row_keepers:
        print(
            "Warning: these parts keep feature values of training samples, without their ids, so share the file only "
            f"as you would the data: {'; '.join(shared.row_keepers)}."
        )
    else:
        print("No part keeps the rows of training samples.")
    if shared.open_categories:
        print(
            "Warning: the first release made it, and kept every value of these clinical columns, even one that only "
            f"one patient has: {some_of(shared.open_categories, 20)}. A version from a new run conceals those."
        )
    if shared.synthetic:
        print("This model was trained on synthetic data.")
    if shared.blocked:
        print(f"Do not rely on its answers: the audit blocked this version ({shared.blocked}).")


def _outdate_predictions(cancer_type: str) -> None:
    from fusion_platform.core.home import study_folder
    from fusion_platform.store.champion_predictions import discard_unlabelled
    from fusion_platform.store.objects import Store
    from fusion_platform.workflows import freshness

    if discard_unlabelled(Store.open(), cancer_type):
        print("The next run or refresh has it predict for the unlabelled patients, without retraining.")
    if study_folder(cancer_type).is_dir():
        # Refresh would take the last run for an unfinished one, and wait for its next poll.
        freshness.note_attempt(cancer_type, "", "started")

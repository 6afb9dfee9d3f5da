"""What an asset's work returns, and how that becomes a Dagster asset."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import cleandoc
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg

from fusion_platform.core.keys import key_of
from fusion_platform.defs.assets.checks import check_events, check_specs
from fusion_platform.defs.metadata import Metadata, labelled, preview
from fusion_platform.defs.partitions import FOLD_KEYS, cancer_type_folds, cancer_types
from fusion_platform.defs.resources import FINGERPRINT_TAG, Studies
from fusion_platform.defs.stopping import is_terminated
from fusion_platform.evaluation.audit import Check, Question
from fusion_platform.store.steps import Step

if TYPE_CHECKING:
    from fusion_platform.pipeline.cohort.splitting import Split
    from fusion_platform.pipeline.results.tables import Results

warnings.filterwarnings("ignore", r".*(backfill_policy|BackfillPolicy|MultiPartitionMapping)", dg.BetaWarning)
# Checks are partitioned, or one study's results would stand for every study's.
warnings.filterwarnings("ignore", r".*partitions_def on an AssetCheckSpec", dg.PreviewWarning)

Rows = list[dict[str, Any]]
Needs = Sequence[str | dg.AssetDep]


@dataclass(frozen=True)
class Made:
    """A study's partition of an asset, once it is made."""

    content: Any
    """Its keys, or else its rows. Their hash is the asset's data version."""
    metadata: Metadata
    outputs: Sequence[Path] = ()
    checks: Sequence[Check] = ()


@dataclass(frozen=True)
class FoldWork:
    """What an asset has to make for some splits."""

    steps: Sequence[Step]
    make: Callable[[], list[Path]]
    """Runs the steps, and returns all the files that they rest on."""
    describe: Callable[["Split"], Rows]
    illustrate: Callable[[list["Split"]], Metadata] = lambda splits: {}


def study_asset(
    stage: str, work: Callable[["Results"], Made], needs: Needs, questions: Mapping[str, Question]
) -> dg.AssetsDefinition:
    """An asset with a partition for each study, named and described by `work`.

    A failed check does not stop the run: the report has to show it, and the registry then withholds promotion.
    """
    name = work.__name__
    spec = dg.AssetSpec(name, description=work.__doc__, deps=needs, partitions_def=cancer_types, group_name=stage)

    @dg.multi_asset(name=name, specs=[spec], check_specs=check_specs(name, questions), can_subset=bool(questions))
    def asset(context: dg.AssetExecutionContext, studies: dg.ResourceParam[Studies]):  # type: ignore[no-untyped-def]  # Dagster would read a return type as that of its outputs
        _stop_if_terminated(context)
        results = studies.results(context.partition_key)
        made = work(results)
        studies.outputs += made.outputs
        if context.selected_asset_keys:  # a person may ask for checks alone
            yield dg.MaterializeResult(
                metadata=labelled(results.run, made.metadata),
                data_version=dg.DataVersion(key_of(made.content)),
                tags={FINGERPRINT_TAG: studies.fingerprint(context.partition_key)},
            )
        yield from check_events(context, name, [check for check in made.checks if check.name in questions])

    return asset


def fold_asset(work: Callable[["Results", list["Split"]], FoldWork], needs: Needs) -> dg.AssetsDefinition:
    """An asset with a partition for each study and fold. One run makes a range of them, in parallel."""

    @dg.asset(
        name=work.__name__,
        description=f"{cleandoc(work.__doc__ or '')}\n\nA fold that a study does not use is green and empty.",
        deps=needs,
        partitions_def=cancer_type_folds,
        group_name="folds",
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def asset(context: dg.AssetExecutionContext, studies: dg.ResourceParam[Studies]) -> dg.MaterializeResult:
        _stop_if_terminated(context)
        folds, keys = defaultdict(list), []
        for cancer_type, fold in (key.split("|") for key in context.partition_keys):
            folds[cancer_type].append(fold)
        for cancer_type in folds:
            results = studies.results(cancer_type)
            splits = [split for split in results.run.splits if split.partition in folds[cancer_type]]
            chosen = work(results, splits)
            studies.outputs += chosen.make()
            # A run has one data version, so it holds every fold's keys, whichever folds were asked for.
            whole = chosen if splits == results.run.splits else work(results, results.run.splits)
            keys += [step.path.stem for step in whole.steps]
            for fold in folds[cancer_type]:
                here = [split for split in splits if split.partition == fold]
                rows = ({"split": f"{s.scheme} {s.name}"} | row for s in here for row in chosen.describe(s))
                metadata = {"splits": len(here), "preview": preview(rows, 20)} | chosen.illustrate(here)
                if not here:
                    metadata = {"unused": _why_unused(results), "splits": 0}
                context.add_asset_metadata(labelled(results.run, metadata), partition_key=f"{cancer_type}|{fold}")
        tags = {FINGERPRINT_TAG: studies.fingerprint(*folds)} if len(folds) == 1 else {}
        return dg.MaterializeResult(data_version=dg.DataVersion(key_of(keys)), tags=tags)

    return asset


def _why_unused(results: "Results") -> str:
    used = {split.partition for split in results.run.splits}
    return (
        f"There is nothing to make here. Every study has the same {len(FOLD_KEYS)} fold partitions, and this one's "
        f"splits fill only {', '.join(key for key in FOLD_KEYS if key in used)}."
    )


def _stop_if_terminated(context: dg.AssetExecutionContext) -> None:
    if is_terminated(context.instance, context.run.run_id):
        raise dg.DagsterExecutionInterruptedError

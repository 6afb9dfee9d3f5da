"""How an asset of stage 2 spreads a range of fold partitions over one run."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import dagster as dg

from fusion_platform.defs.metadata import Metadata, labelled, preview
from fusion_platform.defs.partitions import cancer_type_folds
from fusion_platform.defs.resources import StudiesParam

if TYPE_CHECKING:
    from fusion_platform.pipeline.cohort.splitting import Split
    from fusion_platform.pipeline.results.tables import Results

warnings.filterwarnings("ignore", r".*(backfill_policy|BackfillPolicy)", dg.BetaWarning)

Rows = list[dict[str, Any]]
Work = Callable[["Results", list["Split"]], tuple[list[Path], Callable[["Split"], Rows]]]
"""Does the work of all the splits, and returns its files and a function that describes one split."""
Illustrate = Callable[["Results", list["Split"]], Metadata]
"""Pictures for one partition's splits."""


def fold_asset(
    *deps: dg.AssetsDefinition | dg.AssetSpec, illustrate: Illustrate | None = None
) -> Callable[[Work], dg.AssetsDefinition]:
    def decorate(work: Work) -> dg.AssetsDefinition:
        @dg.asset(
            name=work.__name__,
            description=work.__doc__,
            deps=deps,
            partitions_def=cancer_type_folds,
            backfill_policy=dg.BackfillPolicy.single_run(),
            group_name="folds",
        )
        def asset(context: dg.AssetExecutionContext, studies: StudiesParam) -> None:
            keys: dict[str, dict[str, str]] = defaultdict(dict)
            for key in context.partition_keys:
                dimensions = cast(
                    dg.MultiPartitionKey, cancer_type_folds.get_partition_key_from_str(key)
                ).keys_by_dimension
                keys[dimensions["cancer_type"]][dimensions["fold"]] = key
            for cancer_type, partitions in keys.items():
                results = studies.results(cancer_type)
                splits = [split for split in results.run.splits if split.partition in partitions]
                outputs, describe = work(results, splits)
                studies.outputs += outputs
                for partition, key in partitions.items():
                    here = [split for split in splits if split.partition == partition]
                    rows = ({"split": f"{s.scheme} {s.name}"} | row for s in here for row in describe(s))
                    metadata = labelled(results.run, {"splits": len(here), "preview": preview(rows, 20)})
                    if illustrate and here:
                        metadata |= illustrate(results, here)
                    context.add_asset_metadata(metadata, partition_key=key)

        return asset

    return decorate

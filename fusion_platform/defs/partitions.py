"""The assets' partitions: a study, or a study and a fold."""

from typing import Any

import dagster as dg

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.workflows.watching import how_to_begin

FOLD_KEYS = [*map(str, range(10)), "final"]
RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")

cancer_types = dg.DynamicPartitionsDefinition(name="cancer_type")
cancer_type_folds = dg.MultiPartitionsDefinition(
    {"cancer_type": cancer_types, "fold": dg.StaticPartitionsDefinition(FOLD_KEYS)}
)


def final_needs_every_fold(asset: str) -> dg.AssetDep:
    """A dependency on `asset` in which each fold needs its own partition, and `final` needs them all."""
    folds = dg.StaticPartitionMapping({fold: {fold, "final"} for fold in FOLD_KEYS})
    dimensions = {
        "cancer_type": dg.DimensionPartitionMapping("cancer_type", dg.IdentityPartitionMapping()),
        "fold": dg.DimensionPartitionMapping("fold", folds),
    }
    return dg.AssetDep(asset, partition_mapping=dg.MultiPartitionMapping(dimensions))


def no_study_chosen(instance: dg.DagsterInstance) -> FusionError:
    """The error for a launch with no partition."""
    if keys := instance.get_dynamic_partitions(str(cancer_types.name)):
        return FusionError(f"Choose a study under Partition in the Launchpad: {some_of(keys, 10)}.")
    return FusionError(how_to_begin())


def run_options(key: str, folds: list[str] | None, tags: dict[str, str]) -> dict[str, Any]:
    """Arguments for a quiet run in this process, of a study or of its folds from the first to the last given."""
    ends = dict(zip(RANGE_TAGS, (f"{key}|{folds[0]}", f"{key}|{folds[-1]}"), strict=True)) if folds else {}
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    return {"run_config": quiet, "partition_key": None if folds else key, "tags": tags | ends}

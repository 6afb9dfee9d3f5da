"""Materializes assets as the web UI does, and asks Dagster what it makes of them."""

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from fusion_platform.definitions import defs
from fusion_platform.defs.assets.table import ASSETS, SOURCE_ASSETS
from fusion_platform.defs.partitions import FOLD_KEYS, run_options

GRAPH = defs.resolve_asset_graph()
NAMES = [asset.key.to_user_string() for asset in ASSETS]


def has_folds(name):
    return GRAPH.get(dg.AssetKey(name)).group_name == "folds"


def materialize(instance, key, name, fold=None):
    """One asset: the fold given, or else all its partitions of the study."""
    partitions = run_options(key, FOLD_KEYS if has_folds(name) else None, {})
    if fold:
        partitions |= {"partition_key": f"{key}|{fold}", "tags": {}}
    job = defs.resolve_implicit_global_asset_job_def()
    job.execute_in_process(instance=instance, asset_selection=[dg.AssetKey(name)], **partitions)


def materialize_alone(instance, key, name, studies):
    """Leaves its upstream as it is."""
    partitions = run_options(key, FOLD_KEYS if has_folds(name) else None, {})
    dg.materialize(
        SOURCE_ASSETS + ASSETS, instance=instance, selection=name, resources={"studies": studies}, **partitions
    )


def materializations(instance, name):
    return instance.fetch_materializations(dg.AssetKey(name), 1000).records


def marks(instance, key, names=NAMES):
    """Dagster's stale status of each asset: that of `final`, where it has folds."""
    resolver = CachingStaleStatusResolver(instance, GRAPH, LoadingContextForTest(instance))
    return {n: resolver.get_status(dg.AssetKey(n), f"{key}|final" if has_folds(n) else key).value for n in names}

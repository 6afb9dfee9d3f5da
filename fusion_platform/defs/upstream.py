"""Keeps Dagster's record of what lies upstream true: observes the sources, and makes what a run's assets lack."""

from collections import defaultdict

import dagster as dg

from fusion_platform.core.home import STAGES
from fusion_platform.defs.assets.table import ASSETS, SOURCE_ASSETS
from fusion_platform.defs.inner_runs import execute
from fusion_platform.defs.partitions import FOLD_KEYS, RANGE_TAGS, cancer_type_folds, cancer_types, no_study_chosen
from fusion_platform.defs.resources import FINGERPRINT_TAG, Studies
from fusion_platform.defs.stopping import INTERRUPTS, cancel_if_interrupted, show_as_stopped
from fusion_platform.study.schema import Study
from fusion_platform.workflows import freshness

_VERSION_TAG = "dagster/data_version"
_SPECS = {spec.key: spec for asset in ASSETS for spec in asset.specs}
Partition = tuple[dg.AssetKey, str | None]
"""Of one study: an asset and, if it has folds, a fold."""


def observe(instance: dg.DagsterInstance, study: Study) -> None:
    """Tell Dagster of each source that has changed, so that it marks the assets that read it as stale."""
    key = study.cancer_type
    for name, version in freshness.source_versions(study).items():
        last = instance.fetch_observations(dg.AssetRecordsFilter(dg.AssetKey(name), asset_partitions=[key]), 1).records
        if not (last and (seen := last[0].asset_observation) and seen.tags.get(_VERSION_TAG) == version):
            instance.report_runless_asset_event(dg.AssetObservation(name, partition=key, tags={_VERSION_TAG: version}))


@dg.resource(description="The recorded studies and their feature store, under FUSION_HOME.")
def studies(context: dg.InitResourceContext) -> Studies:
    """For assets that a person materializes. Whatever they need is made first, in runs of its own.

    That has to happen here, because Dagster notes the versions of an asset's inputs before it calls the asset.
    """
    instance, run, opened = context.instance, context.run, Studies()
    assert instance and run
    planned = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
    assets = {record.asset_key for record in planned.records if record.asset_key}
    asked: dict[str, set[Partition]] = defaultdict(set)
    for partition in _partition_keys(instance, run):
        key, _, fold = partition.partition("|")
        asked[key] |= {(asset, fold or None) for asset in assets}
    cancel_if_interrupted(instance, run.run_id)
    try:
        for key, partitions in asked.items():
            _catch_up(instance, run, opened, key, partitions)
    except INTERRUPTS:  # no step has begun, whose end would tell of it
        show_as_stopped(instance, run.run_id)
        raise
    return opened


def _partition_keys(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[str]:
    if RANGE_TAGS[0] not in run.tags:
        if "dagster/partition" not in run.tags:
            raise no_study_chosen(instance)
        return [run.tags["dagster/partition"]]
    ends = dg.PartitionKeyRange(*(run.tags[tag] for tag in RANGE_TAGS))
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        return list((cancer_type_folds if "|" in ends.start else cancer_types).get_partition_keys_in_range(ends))


def _catch_up(
    instance: dg.DagsterInstance, run: dg.DagsterRun, studies: Studies, key: str, asked: set[Partition]
) -> None:
    """Materialize the upstream partitions that are missing, have lost files, or date from other sources."""
    study, manifest = studies.run(key).study, (dg.AssetKey("gdc_manifest"), None)
    if manifest in asked or not _made_from(instance, key, manifest):
        freshness.poll(study)
    observe(instance, study)
    needed = {parent for partition in asked for parent in _parents(partition)} - asked
    for asset in reversed(_SPECS):
        needed |= {parent for partition in needed if partition[0] == asset for parent in _parents(partition)}
    for stage in STAGES:
        due = [partition for partition in needed if _SPECS[partition[0]].group_name == stage]
        if due and not freshness.has_lost_outputs(key, stage):
            due = [partition for partition in due if _made_from(instance, key, partition) != studies.fingerprint(key)]
        if due:
            job = dg.define_asset_job("needed_assets", dg.AssetSelection.assets(*{a for a, _ in due}).without_checks())
            needs = dg.Definitions(assets=[*SOURCE_ASSETS, *ASSETS], jobs=[job], resources={"studies": studies})
            execute(needs.resolve_job_def(job.name), instance, run, key, sorted({f for _, f in due if f}), {})


def _parents(partition: Partition) -> list[Partition]:
    asset, fold = partition
    parents: list[Partition] = []
    for dep in (dep for dep in _SPECS[asset].deps if dep.asset_key in _SPECS):
        if _SPECS[dep.asset_key].partitions_def != cancer_type_folds:
            parents.append((dep.asset_key, None))
        else:
            every = fold is None or (fold == "final" and dep.partition_mapping)
            parents += [(dep.asset_key, other) for other in FOLD_KEYS if every or other == fold]
    return parents


def _made_from(instance: dg.DagsterInstance, key: str, partition: Partition) -> str | None:
    """The study's fingerprint when the partition was last materialized."""
    asset, fold = partition
    wanted = dg.AssetRecordsFilter(asset, asset_partitions=[f"{key}|{fold}" if fold else key])
    made = (record.asset_materialization for record in instance.fetch_materializations(wanted, 1).records)
    return next(((event.tags or {}).get(FINGERPRINT_TAG) for event in made if event), None)

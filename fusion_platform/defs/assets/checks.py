"""The audit's checks, as Dagster shows them.

Dagster calls a check failed if the run that planned it fails, for whatever cause. So our own runs plan none, and an
asset reports its checks once they are evaluated.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from fusion_platform.defs.partitions import cancer_types
from fusion_platform.evaluation.audit import Check, Question

_BLOCKS = "A model that fails it is still reported and registered, but it is not promoted to champion."
_WARNS = "Failing it is a warning, and does not keep the model from promotion."


def check_specs(asset: str, questions: Mapping[str, Question]) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(
            name,
            asset=asset,
            description=f"{question.title}. {_BLOCKS if question.blocking else _WARNS}",
            blocking=question.blocking,
            partitions_def=cancer_types,
        )
        for name, question in questions.items()
    ]


def check_events(context: dg.AssetExecutionContext, asset: str, checks: Sequence[Check]) -> Iterator[Any]:
    """What an asset yields for its checks. Unlike Dagster's own results, a blocking one lets the run go on."""
    if not checks:
        return
    any_result = dg.AssetCheckResult(check_name=checks[0].name, passed=True)
    target = any_result.to_asset_check_evaluation(context.get_step_execution_context()).target_materialization_data
    for check in checks:
        yield dg.AssetCheckEvaluation(
            asset_key=dg.AssetKey(asset),
            check_name=check.name,
            passed=check.passed,
            severity=dg.AssetCheckSeverity.ERROR if check.is_fault else dg.AssetCheckSeverity.WARN,
            metadata={"value": check.value, "threshold": check.threshold, "finding": check.finding},
            target_materialization_data=target,
            partition=context.partition_key,
            blocking=False,
        )
    # Where a person's run has planned checks, the assets after them wait for these.
    yield from (dg.Output(None, output_name) for output_name in context.assets_def.check_specs_by_output_name)


def skip_unreached(instance: dg.DagsterInstance, assets: Iterable[dg.AssetsDefinition]) -> None:
    """Show as skipped, and not as failed, the checks that a person's run planned and never reached.

    Dagster has no event for that. It takes them for skipped if a canceled run was the last to plan them.
    """
    specs = {spec.key: spec for asset in assets for spec in asset.check_specs}
    known = instance.get_dynamic_partitions(str(cancer_types.name))
    unreached = defaultdict(list)
    for last in instance.event_log_storage.get_asset_check_partition_info(list(specs)):
        if last.latest_execution_status.name == "PLANNED" and last.partition_key in known:
            unreached[last.latest_planned_run_id, str(last.partition_key)].append(specs[last.check_key])
    for (run_id, key), planned in unreached.items():
        if (failed := instance.get_run_by_id(run_id)) and failed.is_failure:
            checks = dg.multi_asset_check(name="checks", specs=planned)(lambda: None)
            job = dg.define_asset_job("skipped_checks", dg.AssetSelection.all_asset_checks())
            resolved = dg.Definitions(asset_checks=[checks], jobs=[job]).resolve_job_def(job.name)
            run = instance.create_run_for_job(resolved, tags={"dagster/partition": key, "user": f"run {run_id[:8]}"})
            instance.report_run_canceled(run, f"Run {run_id[:8]} failed before it came to these checks.")

"""The jobs that a person launches from the web UI."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import dagster as dg

from fusion_platform.core.errors import FusionError
from fusion_platform.core.home import writable_home
from fusion_platform.defs.launch import launch
from fusion_platform.defs.partitions import cancer_types, no_study_chosen
from fusion_platform.defs.running import prepare_workers
from fusion_platform.defs.stopping import cancel_if_interrupted
from fusion_platform.study.loading import StudyFile, load_recorded, load_study, record
from fusion_platform.workflows import freshness, watching

Work = Callable[[dg.OpExecutionContext], None]


@dg.resource(description="Ends a run with a message, and no stack trace.")
def _plain_failure() -> Iterator[Callable[[str], NoReturn]]:
    def fail(message: str) -> NoReturn:
        sys.tracebacklimit = 0  # Dagster formats the trace after the op has ended, so the op cannot restore this
        raise dg.Failure(message, allow_retries=False)

    try:
        yield fail
    finally:
        vars(sys).pop("tracebacklimit", None)


def _job(op_name: str, **options: Any) -> Callable[[Work], dg.JobDefinition]:
    """Makes a job of one op, named and described by the function."""

    def make(work: Work) -> dg.JobDefinition:
        description = " ".join(str(work.__doc__).split())

        @dg.op(name=op_name, description=description, required_resource_keys={"fail"})
        def step(context: dg.OpExecutionContext) -> None:
            cancel_if_interrupted(context.instance, context.run_id)
            try:
                return work(context)
            except (FusionError, OSError) as error:
                message = str(error)
            context.resources.fail(message)

        @dg.job(
            name=work.__name__,
            description=description,
            resource_defs={"fail": _plain_failure},
            executor_def=dg.in_process_executor,
            **options,
        )
        def job() -> None:
            step()

        return job

    return make


@_job("run_demo")
def demo(context: dg.OpExecutionContext) -> None:
    """Start here. Generates a small synthetic cohort of RNA and slides, and runs it to a registered model.

    Open the Launchpad and click Launch Run: there is nothing to choose.
    """
    from fusion_platform.demo.cohort import generate

    context.log.info("Generating the synthetic cohort, unless it is there already")
    study_file = load_study(generate(writable_home() / "demo"))
    record(study_file)
    _run(context, study_file)


@_job("run_study", partitions_def=cancer_types)
def study(context: dg.OpExecutionContext) -> None:
    """Runs one study from its files to its registered model, computing only what is missing or stale.

    Choose the study as the partition. Each file in the studies folder is one; without any, try the job `demo`.
    """
    _run(context, load_recorded(_chosen(context)))


@_job("read_study_files")
def check_study_files(context: dg.OpExecutionContext) -> None:
    """Reads every study file, and fails with what is wrong in them. It starts by itself when one breaks."""
    found = watching.read_studies()
    if found.problems:
        raise FusionError("\n\n".join(found.problems))
    context.log.info(f"Every study file can be read: {', '.join(found.keys) or 'there is none'}.")


@_job("forget", partitions_def=cancer_types)
def forget_study(context: dg.OpExecutionContext) -> None:
    """Takes a study whose file you have removed out of the assets and checks. Its models and results are kept."""
    key = _chosen(context)
    watching.forget_study(key)
    context.instance.delete_dynamic_partition(str(cancer_types.name), key)
    context.log.info(f"{key} is forgotten. Put its file back to have it again.")


def _chosen(context: dg.OpExecutionContext) -> str:
    if not context.has_partition_key:
        raise no_study_chosen(context.instance)
    return context.partition_key


def _run(context: dg.OpExecutionContext, study_file: StudyFile) -> None:
    freshness.poll(study_file.study)
    prepare_workers(study_file.study.cancer_type, freshness.fingerprint(study_file.study))
    launch(study_file, context.instance, context.log.info, context.run)
    shown: dict[str, dg.MetadataValue] = {}
    for asset in ("registered_model", "champion"):
        latest = dg.AssetRecordsFilter(dg.AssetKey(asset), asset_partitions=[study_file.study.cancer_type])
        for made in context.instance.fetch_materializations(latest, limit=1).records:
            shown |= made.asset_materialization.metadata if made.asset_materialization else {}
    context.add_output_metadata(shown)

"""Logs a study's run to MLflow, with its folds nested, and registers the final model."""

import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import joblib
import mlflow
import polars as pl
from mlflow.entities import LoggedModel, LoggedModelOutput, Metric, Param
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import Model

from fusion_platform import __version__
from fusion_platform.core.keys import key_of
from fusion_platform.core.progress import console
from fusion_platform.evaluation.estimates import FUSED, POOLED
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.registry import repair
from fusion_platform.registry.card import model_card
from fusion_platform.registry.description import description
from fusion_platform.registry.local_models import local_version
from fusion_platform.registry.manifests import write_manifest
from fusion_platform.registry.packaging import make_bundle, save_model
from fusion_platform.registry.parameters import parameters
from fusion_platform.registry.versions import FINGERPRINT, HIDDEN, Versions, visible
from fusion_platform.serving.bundle import VERSION_FILE, Bundle
from fusion_platform.store import registry_settings as settings
from fusion_platform.store.registry_settings import HELD_OUT, METRIC, OUTCOME, RUN_KEY, SYNTHETIC

MOST_NESTED_RUNS = 50
"""Leave-one-out has a fold per patient, whose figures mean little."""
MODEL_KEY = f"{HIDDEN}model_key"
_NUMBERED = f"{HIDDEN}numbered"


def register(versions: Versions, results: Results, report: Path) -> tuple[ModelVersion, str]:
    """The run's model version, registered now unless it exists, and the address of its report."""
    client = versions.client
    versions.create()
    version = _existing(versions, RUN_KEY, results.key, results, report) or _log_and_register(versions, results, report)
    finish(versions, version)
    run = client.get_run(str(version.run_id)).info
    artifacts = f"{settings.ui_address()}/#/experiments/{run.experiment_id}/runs/{run.run_id}/artifacts"
    if version.tags[RUN_KEY] != results.key:  # an earlier run made the same model, but its report may lack new slides
        client.log_artifacts(run.run_id, str(report.parent), report.parent.name)
        artifacts += f"/{report.parent.name}"
    return version, f"{artifacts}/{report.name}"


def finish(versions: Versions, version: ModelVersion) -> None:
    """Give a new version its run's hidden tags, tell it its number, and take its files' checksums."""
    if _NUMBERED not in version.tags:
        for key, value in versions.client.get_run(str(version.run_id)).data.tags.items():
            if key.startswith(HIDDEN):
                versions.tag(version, key, value)
        _log_number(versions, version)
    if local := local_version(versions.cancer_type, version.version):
        local.is_whole()


def _existing(versions: Versions, tag: str, value: str, results: Results, report: Path) -> ModelVersion | None:
    """The version with this tag, if any, with its damage mended."""
    if (version := versions.tagged(tag, value)) is None:
        return None

    def log_again(model: LoggedModel) -> None:
        bundle = make_bundle(results)
        card = model_card(results, bundle, version.tags[FINGERPRINT])
        _log_files(versions.client, results, report, model, bundle, card)

    return mended(versions, version, log_again)


def mended(versions: Versions, version: ModelVersion, log_again: Callable[[LoggedModel], None]) -> ModelVersion | None:
    """Damage is mended in place, so that the version keeps its number, alias and history. None if it had to go."""
    client = versions.client
    if not repair.restore_run(versions, version):
        console.print(f"Version {version.version} has lost its run or model in MLflow, so a new one takes its place.")
        client.delete_model_version(versions.name, version.version)
        return None
    if not repair.has_sound_files(versions, version):
        console.print(f"Version {version.version} has damaged or missing files, so they are written again.")
        if local := local_version(versions.cancer_type, version.version):
            local.forget_checksums()
        versions.untag(version, _NUMBERED)  # so that a kill here is mended too
        log_again(client.get_logged_model(repair.model_id(version)))
        _log_number(versions, version)
    return version


def log_model(
    client: mlflow.MlflowClient, model: LoggedModel, bundle: Bundle, card: str, saved: Path | None = None
) -> None:
    """Upload MLflow's model folder. `saved` is the bundle's folder, if it has one already."""
    with tempfile.TemporaryDirectory() as scratch:
        if saved is None:
            bundle.save(saved := Path(scratch, settings.BUNDLE))
        identity = Model(
            model.artifact_location, model.source_run_id, model_uuid=model.model_id, model_id=model.model_id
        )
        folder = save_model(bundle, saved, card, identity, Path(scratch))
        write_manifest(folder / settings.BUNDLE_FOLDER, "bundle")
        write_manifest(folder, "model")
        client.log_model_artifacts(model.model_id, str(folder))


def _log_files(
    client: mlflow.MlflowClient, results: Results, report: Path, model: LoggedModel, bundle: Bundle, card: str
) -> None:
    run_id = str(model.source_run_id)
    log_model(client, model, bundle, card)
    with tempfile.TemporaryDirectory() as scratch:
        _held_out(results).write_parquet(Path(scratch, HELD_OUT))
        client.log_artifact(run_id, str(Path(scratch, HELD_OUT)))
    client.log_text(run_id, results.run.study_file.text, "study.toml")
    client.log_artifacts(run_id, str(report.parent))


def _log_number(versions: Versions, version: ModelVersion) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, VERSION_FILE).write_text(str(version.version), encoding="utf-8")
        write_manifest(Path(scratch), "version")
        versions.client.log_model_artifacts(repair.model_id(version), scratch, settings.BUNDLE_FOLDER)
    versions.tag(version, _NUMBERED, "true")


def _log_and_register(versions: Versions, results: Results, report: Path) -> ModelVersion:
    client, study = versions.client, results.run.study
    tags = {RUN_KEY: results.key, FINGERPRINT: _fingerprint(results), SYNTHETIC: str(study.synthetic).lower()}
    bundle = make_bundle(results)
    held_out = _held_out(results)
    # New unlabelled patients, new code or a new version number make another run, but often the very same model.
    unversioned_card = model_card(results, bundle, "").replace(f"fusion_platform {__version__}", "")
    tags[MODEL_KEY] = key_of(joblib.hash(bundle), held_out.rows(), unversioned_card)
    if same := _existing(versions, MODEL_KEY, tags[MODEL_KEY], results, report):
        return same
    card = model_card(results, bundle, tags[FINGERPRINT])
    experiment = experiment_of(client, versions.name)
    # The study is locked, so any run of this key is one whose process ended before its version was made.
    for orphan in client.search_runs([experiment], f"tags.`{RUN_KEY}` = '{results.key}'"):
        client.delete_run(orphan.info.run_id)

    run_id = client.create_run(experiment, run_name=study.cancer_type, tags=tags).info.run_id
    params = parameters(results, bundle)
    client.log_batch(run_id, params=[Param(name, value) for name, value in params.items()])
    model = client.create_logged_model(experiment, study.cancer_type, run_id, tags, params)
    _log_files(client, results, report, model, bundle, card)
    client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
    _log_figures(client, results, experiment, run_id, model.model_id)
    client.set_terminated(run_id)

    fused = results.metrics.filter(scheme="cv", model=FUSED, fold=POOLED).row(0, named=True)
    outcome = results.run.outcome
    figures = {f"fusion.{name}": f"{fused[name]:g}" for name in outcome.headline if fused[name] is not None}
    # One request makes the version with its key, so there is never a version that the next run would not find.
    return client.create_model_version(
        versions.name,
        model.model_uri,
        run_id,
        visible(tags) | figures | {OUTCOME: outcome.name, METRIC: outcome.primary},
        description=description(card),
        model_id=model.model_id,
    )


def _fingerprint(results: Results) -> str:
    """Changes with the files' content and the labels, but not with the settings or the code."""
    files = {name: sorted(str(file.md5) for file in listing.files) for name, listing in results.run.files.items()}
    return key_of(sorted(files.items()), sorted((row.sample_id, row.label) for row in results.run.cohort.rows))


def _held_out(results: Results) -> pl.DataFrame:
    """The fused held-out predictions. They are logged with the run, so that any machine can compare versions."""
    scored = results.tables["predictions"].filter("scored", scheme="cv", model=FUSED)
    strata = results.evaluation.rows(FUSED).lazy().select("fold", "stratum").unique()
    scored = scored.join(strata, on="fold").select("sample_id", "stratum", "class", "probability")
    samples = results.tables["samples"].select("sample_id", "patient_id", "person", "label")
    joined = samples.join(scored, on="sample_id", how="left")
    return joined.sort(pl.all()).collect()


def experiment_of(client: mlflow.MlflowClient, name: str) -> str:
    if existing := client.get_experiment_by_name(name):
        if existing.lifecycle_stage == "deleted":
            client.restore_experiment(existing.experiment_id)
        return str(existing.experiment_id)
    # Without a server, MLflow's own default is under the working directory.
    direct = not settings.tracking_uri().startswith(("http", "databricks"))
    kind = {"mlflow.experimentKind": "custom_model_development"}  # or its page would be that of a language model
    return client.create_experiment(name, settings.local_artifacts().as_uri() if direct else None, kind)


def _log_figures(client: mlflow.MlflowClient, results: Results, experiment: str, run_id: str, model_id: str) -> None:
    pooled = results.metrics.filter(fold=POOLED)
    client.log_batch(
        run_id, _metrics(pooled.filter(model=FUSED), model_id) + _metrics(pooled.filter(pl.col("model") != FUSED))
    )
    folds = results.metrics.filter(pl.col("fold") != POOLED, scheme="cv").partition_by("fold")
    for rows in folds if len(folds) <= MOST_NESTED_RUNS else []:
        tags = {"mlflow.parentRunId": run_id, RUN_KEY: results.key}
        child = client.create_run(experiment, run_name=f"fold {rows['fold'][0]}", tags=tags).info.run_id
        client.log_batch(child, _metrics(rows))
        client.set_terminated(child)


def _metrics(rows: pl.DataFrame, model_id: str | None = None) -> list[Metric]:
    """Named `fused/auc` for the study's own splits, and `site/fused/auc` for another scheme."""
    long = rows.unpivot(pl.selectors.numeric(), index=["scheme", "model"]).drop_nulls().drop_nans()
    now = int(time.time() * 1000)
    return [
        Metric(re.sub(r"[^\w/ -]", ".", "/".join(name).removeprefix("cv/")), value, now, 0, model_id=model_id)
        for *name, value in long.iter_rows()
    ]

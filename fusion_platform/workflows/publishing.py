"""A run's last steps: the registered model, its promotion, and the pointer that makes it all visible."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from fusion_platform.core import checksums
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.pipeline.results.viewing import write_viewer_tables
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.pipeline.training.transfer import load_prior
from fusion_platform.registry.latest import remember_version
from fusion_platform.report.writing import report
from fusion_platform.store import catalogue, runs, tables
from fusion_platform.store import registry_settings as settings
from fusion_platform.workflows import freshness


@dataclass(frozen=True)
class Registered:
    """A run whose model is a version in MLflow."""

    model_uri: str
    version: int
    report_url: str
    row: dict[str, Any]
    """As in the `versions` view."""
    outputs: list[Path]


@dataclass(frozen=True)
class Published:
    """A registered run that has been judged, and that the catalogue shows."""

    version: int
    promotion: str
    """`champion`, `challenger` or `retired`."""
    promotion_reason: str
    champion: int | None
    """The version that is champion now."""
    outputs: list[Path]


def register_run(results: Results) -> Registered:
    """Write the run's tables, and register its final model unless the same one is registered already."""
    from fusion_platform.registry.client import connect
    from fusion_platform.registry.tracking import register
    from fusion_platform.registry.versions import FINGERPRINT, Versions

    run, study, store = results.run, results.run.study, results.run.store
    with freshness.locked(study.cancer_type):
        page = _sound_report(results)
        outputs = results.write_tables() + _files_beside(page)
        outputs += tables.write_tables(store, study.cancer_type, results.key, provenance(run))
        outputs += write_viewer_tables(results)
        with connect() as client:
            versions = Versions(client, study.cancer_type)
            version, report_url = register(versions, results, page)
        number = int(version.version)
        row = {
            "cancer_type": study.cancer_type,
            "run_key": results.key,
            "model_version": number,
            "synthetic": study.synthetic,
            "report": str(page),
            "outcome": run.outcome.name,
            "headline": " ".join(run.outcome.headline),
            "data_fingerprint": version.tags[FINGERPRINT],
            "registry": settings.shown_uri(),
            "registered_at": datetime.fromtimestamp(version.creation_timestamp / 1000, UTC),
        }
        if version.tags[settings.RUN_KEY] == results.key:
            outputs.append(runs.record_version(store, row))
        outputs.append(remember_version(study.cancer_type, number, str(version.source)))
    return Registered(f"models:/{versions.name}/{number}", number, report_url, row, outputs)


def publish(results: Results, registered: Registered | None = None) -> Published:
    """Judge the run's version for promotion, and make the run its study's current one. Registers it if need be."""
    from fusion_platform.registry.client import connect
    from fusion_platform.registry.versions import Versions

    study, store = results.run.study, results.run.store
    registered = registered or register_run(results)
    failed = [check.name for check in results.checks if check.blocking and not check.passed]
    with freshness.locked(study.cancer_type), connect() as client, runs.moving_aliases(store):
        versions = Versions(client, study.cancer_type)
        versions.consider(registered.version, failed, study.registry)
        standing, champion = versions.standing(registered.version), versions.aliases().get(settings.CHAMPION)
        pointer = runs.publish(store, registered.row | standing | {"champion_version": champion})
    outputs = [*registered.outputs, pointer, catalogue.refresh(store)]
    return Published(registered.version, **standing, champion=champion, outputs=outputs)


def _sound_report(results: Results) -> Path:
    """The report's page. It is written again if a table or a figure is damaged, since they are made together."""
    page = report(results)
    sheets = [path for path in checksums.recorded_in(page.parent) if path.suffix != ".html"]
    if lost := [path for path in sheets if not results.run.store.has(path)]:
        for path in lost:
            checksums.forget(path)
        page.unlink()
    return report(results) if lost else page


def _files_beside(page: Path) -> list[Path]:
    return [path for path in checksums.recorded_in(page.parent) if path.exists()]


def provenance(run: StudyRun) -> dict[str, pl.LazyFrame]:
    """Who the model was trained on, and the files in the store that the run rests on."""
    rows: list[tuple[str, str, str | None, Path]] = []
    for name in run.modalities:
        features = run.features(name)
        bags = run.modalities[name].bag_files(features)
        roles = dict.fromkeys(features.outputs, "features")
        for path in freshness.paths_in([features.details, run.files[name].files]):
            roles.setdefault(path, "other")
        in_bags = set(bags.values())
        rows += [(name, "bag", item, path) for item, path in bags.items()]
        rows += [(name, role, None, path) for path, role in roles.items() if path not in in_bags]
    root = run.store.root
    stored = [(*row, path.relative_to(root).as_posix()) for *row, path in rows if path.is_relative_to(root)]
    own = [(patient, None) for patient in sorted(run.splits[-1].train)]
    given = {
        (patient, donor) for step in run.priors.values() for donor, patient in load_prior(step).learned_from.tolist()
    }
    return {
        "stored_files": pl.LazyFrame(stored, runs.RUN_SCHEMAS["stored_files"], orient="row"),
        "training_patients": pl.LazyFrame(own + sorted(given), runs.RUN_SCHEMAS["training_patients"], orient="row"),
    }

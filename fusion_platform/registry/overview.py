"""What is registered, for people and for garbage collection."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from fusion_platform.core.errors import FusionError
from fusion_platform.core.progress import console
from fusion_platform.registry.client import connect
from fusion_platform.registry.versions import (
    METRIC,
    RUN_KEY,
    SYNTHETIC,
    Versions,
    cancer_types,
    events_of,
    reason_of,
    versions_of,
)
from fusion_platform.store import registry_settings as settings

_TIME = "%Y-%m-%d %H:%M"


Summary = dict[str, Any]


def summaries(cancer_type: str | None) -> list[Summary]:
    if cancer_type:
        with versions_of(cancer_type) as versions:
            return _summaries(versions)
    with connect() as client:
        return [row for key in cancer_types(client) for row in _summaries(Versions(client, key))]


def describe(cancer_type: str, wanted: int | str) -> str:
    with versions_of(cancer_type) as versions:
        version = versions.find(wanted)
    events = "\n".join(f"- {time:{_TIME}} UTC: {text}" for time, text in events_of(version))
    return f"{version.description}\n## Record of models:/{version.name}/{version.version}\n\n{events}"


def registered_check() -> Callable[[dict[str, Any]], bool]:
    """For rows of the store's `versions` table. Only a version's own registry can say that it was deleted."""
    try:
        with connect() as client:
            keys = {
                version.tags.get(RUN_KEY) for key in cancer_types(client) for version in Versions(client, key).all()
            }
    except FusionError:
        console.print(f"MLflow at {settings.shown_uri()} cannot be reached, so every version's files are kept.")
        return lambda row: True
    return lambda row: row["run_key"] in keys or row["registry"] not in (None, settings.shown_uri())


def _summaries(versions: Versions) -> list[Summary]:
    aliases = versions.aliases()
    return [
        {
            "cancer_type": versions.cancer_type,
            "version": int(version.version),
            "alias": " ".join(alias for alias, number in aliases.items() if number == int(version.version)),
            "registered_utc": f"{datetime.fromtimestamp(version.creation_timestamp / 1000, UTC):{_TIME}}",
            "data": "synthetic" if tags.get(SYNTHETIC) == "true" else "real",
            "samples": int(tags["fusion.samples"]) if "fusion.samples" in tags else None,
            metric: float(tags[f"fusion.{metric}"]) if f"fusion.{metric}" in tags else None,
            "reason": reason_of(version),
        }
        for version in versions.all()
        for tags, metric in [(version.tags, version.tags.get(METRIC, "auc"))]
    ]

"""What is registered, for people and for garbage collection. MLflow is imported only when it is needed."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from fusion_platform.core.errors import FusionError
from fusion_platform.registry.local_models import ListedVersion, local_listing
from fusion_platform.store import registry_settings as settings

if TYPE_CHECKING:
    from fusion_platform.registry.versions import Versions

_TIME = "%Y-%m-%d %H:%M"


Summary = dict[str, Any]


def summaries(cancer_type: str | None) -> list[Summary]:
    return [_summary(version) for version in _listing(cancer_type)]


def describe(cancer_type: str, wanted: int | str) -> str:
    from fusion_platform.registry.versions import events_of, versions_of

    with versions_of(cancer_type) as versions:
        version = versions.find(wanted)
    events = "\n".join(f"- {time:{_TIME}} UTC: {text}" for time, text in events_of(version))
    return f"{version.description}\n## Record of models:/{version.name}/{version.version}\n\n{events}"


def registered_check() -> Callable[[dict[str, Any]], bool]:
    """For rows of the store's `versions` table. Only a version's own registry can say that it was deleted."""
    from fusion_platform.core.progress import console

    try:
        keys = {version.tags.get(settings.RUN_KEY) for version in _listing(None)}
    except FusionError:
        console.print(f"MLflow at {settings.shown_uri()} cannot be reached, so every version's files are kept.")
        return lambda row: True
    return lambda row: row["run_key"] in keys or row["registry"] not in (None, settings.shown_uri())


def listing_from_mlflow(cancer_type: str | None) -> list[ListedVersion]:
    """The versions of one study or of all, by study and number."""
    from fusion_platform.registry.client import connect
    from fusion_platform.registry.versions import Versions, cancer_types, versions_of

    if cancer_type:
        with versions_of(cancer_type) as versions:
            return _listed(versions)
    with connect() as client:
        return [version for key in cancer_types(client) for version in _listed(Versions(client, key))]


def _listing(cancer_type: str | None) -> list[ListedVersion]:
    """MLflow is asked also where nothing is found, since it can say why."""
    local = [version for version in local_listing() or [] if not cancer_type or version.cancer_type == cancer_type]
    return local or listing_from_mlflow(cancer_type)


def _listed(versions: "Versions") -> list[ListedVersion]:
    aliases = versions.aliases()
    return [
        ListedVersion(
            versions.cancer_type,
            int(version.version),
            version.creation_timestamp,
            {alias for alias, number in aliases.items() if number == int(version.version)},
            version.tags,
        )
        for version in versions.all()
    ]


def _summary(version: ListedVersion) -> Summary:
    tags, metric = version.tags, version.tags.get(settings.METRIC, "auc")
    return {
        "cancer_type": version.cancer_type,
        "version": version.number,
        "alias": " ".join(sorted(version.aliases)),
        "registered_utc": f"{datetime.fromtimestamp(version.created_ms / 1000, UTC):{_TIME}}",
        "data": "synthetic" if tags.get(settings.SYNTHETIC) == "true" else "real",
        "samples": int(tags["fusion.samples"]) if "fusion.samples" in tags else None,
        metric: float(tags[f"fusion.{metric}"]) if f"fusion.{metric}" in tags else None,
        "reason": tags.get(settings.REASON, ""),
    }

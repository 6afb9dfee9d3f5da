"""A cancer type's registered versions: their aliases, and the record of who moved them and why."""

import getpass
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict

import mlflow
import polars as pl
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.evaluation.estimates import FUSED
from fusion_platform.registry.client import connect
from fusion_platform.registry.promotion import Contender, Verdict, judge
from fusion_platform.store import registry_settings as settings
from fusion_platform.store import runs
from fusion_platform.store.objects import Store
from fusion_platform.store.registry_settings import (
    CHALLENGER,
    CHAMPION,
    FAILED_CHECKS,
    HELD_OUT,
    OUTCOME,
    REASON,
    RUN_KEY,
    SYNTHETIC,
)
from fusion_platform.study.registry import RegistrySpec

FINGERPRINT = "fusion.data_fingerprint"
IMPORTED = "fusion.imported"
"""The digest of the file that a version came from. Such a version has no run key and no held-out predictions."""
HIDDEN = "mlflow.fusion."
"""Begins the tags that only we read. MLflow's pages leave out `mlflow.` tags, all but its table of versions.

So a version's are stored on the registered model, as `mlflow.fusion.NUMBER.NAME`, and `Versions.all` gives them back.
"""
_LONGEST_HIDDEN = 5000
"""Of a registered model's tag, in PostgreSQL and MySQL."""
_EVENT = f"{HIDDEN}event."
_REPLACED = f"{HIDDEN}replaced"
_WITHDRAWN = f"{HIDDEN}withdrawn"
_LAST_JUDGED = f"{HIDDEN}last_judged"


class Standing(TypedDict):
    """Columns of the `studies` view."""

    promotion: str
    """`champion`, `challenger`, or `retired` for a version that is neither."""
    promotion_reason: str


class Versions:
    """One study's registered model in MLflow."""

    def __init__(self, client: mlflow.MlflowClient, cancer_type: str) -> None:
        self.client = client
        self.cancer_type = cancer_type
        self.name = settings.model_name(cancer_type)

    def exists(self) -> bool:
        return self.cancer_type in cancer_types(self.client)

    def create(self) -> None:
        if not self.exists():
            self.client.create_registered_model(self.name)

    def all(self) -> list[ModelVersion]:
        """Every version, oldest first."""
        found: list[ModelVersion] = []
        token = None
        while True:
            page = self.client.search_model_versions(f"name = '{self.name}'", page_token=token)
            found, token = found + list(page), page.token
            if not token:
                break
        of_model = self._model().tags if found else {}
        for version in found:
            own = _on_model(version, HIDDEN)
            hidden = {HIDDEN + key.removeprefix(own): text for key, text in of_model.items() if key.startswith(own)}
            version.tags.update(_with_hidden_names(version.tags) | hidden)
        return sorted(found, key=lambda version: int(version.version))

    def aliases(self) -> dict[str, int]:
        return {alias: int(version) for alias, version in self._model().aliases.items()}

    def find(self, wanted: int | str) -> ModelVersion:
        """The version with this number or alias."""
        number = int(wanted) if str(wanted).isdecimal() else self.aliases().get(str(wanted).removeprefix("@"))
        versions = {int(version.version): version for version in self.all()}
        if number in versions:
            return versions[number]
        if wanted == CHAMPION and versions:
            last = max(versions)
            raise FusionError(
                f"{self.cancer_type} has no champion. Version {last}: {versions[last].tags.get(REASON, '')} "
                f"Ask for that version by number, or promote it: fusion models promote {self.cancer_type} {last}"
            )
        raise FusionError(f"{self.cancer_type} has no version {wanted}. See: fusion models list {self.cancer_type}")

    def tagged(self, tag: str, value: str) -> ModelVersion | None:
        return next((version for version in self.all() if version.tags.get(tag) == value), None)

    def standing(self, number: int) -> Standing:
        """Whether the version is champion, challenger or retired, and why."""
        aliases = self.aliases()
        alias = next((alias for alias in (CHAMPION, CHALLENGER) if aliases.get(alias) == number), "retired")
        reasons = {int(version.version): reason_of(version) for version in self.all()}
        return Standing(promotion=alias, promotion_reason=reasons.get(number, "It was deleted."))

    def contender(self, version: ModelVersion) -> Contender:
        """The version with its held-out predictions, for a comparison."""
        if IMPORTED in version.tags:
            raise FusionError(
                f"Version {version.version} of {self.cancer_type} was imported, without its patients' predictions, so "
                "it cannot be compared. Score the same new samples with both: fusion predict --version"
            )
        if not self._has_held_out(version):
            raise FusionError(f"Version {version.version} of {self.cancer_type} has lost its held-out predictions.")
        with tempfile.TemporaryDirectory() as scratch:
            held_out = pl.read_parquet(Path(self.client.download_artifacts(str(version.run_id), HELD_OUT, scratch)))
        is_synthetic, outcome = version.tags.get(SYNTHETIC) == "true", version.tags.get(OUTCOME, "class")
        return Contender(int(version.version), is_synthetic, held_out, outcome, self._by_site(version))

    def consider(self, number: int, failed_checks: list[str], spec: RegistrySpec) -> None:
        """Judge a run's version, once: running the same study again never undoes what a person has decided."""
        question = f"{number} {spec.promote} {spec.tolerance} {failed_checks}"
        if _with_hidden_names(self._model().tags).get(_LAST_JUDGED) == question:
            return
        version, reigning = self.find(number), self.aliases().get(CHAMPION)
        if reigning != number and _WITHDRAWN not in version.tags:
            self.mark_blocked(version, ", ".join(failed_checks))
            self.client.set_registered_model_alias(self.name, CHALLENGER, version.version)
            champion = self.find(reigning) if reigning else None
            if champion and not self._has_held_out(champion):
                why = "was imported and cannot be compared" if IMPORTED in champion.tags else "cannot be compared"
                verdict = Verdict(False, f"Version {reigning} {why}, so it needs a person's approval.")
                verdict = judge(self.contender(version), None, failed_checks, spec) if failed_checks else verdict
            else:
                verdict = judge(
                    self.contender(version), self.contender(champion) if champion else None, failed_checks, spec
                )
            self._record(version, verdict.reason)
            if verdict.promoted:
                self._crown(version, reigning)
            elif champion and verdict.discredits_champion:
                self.tag(champion, FAILED_CHECKS, "patient_overlap")
                self._withdraw(champion, f"Withdrawn: with its patients kept whole, version {number} is at chance.")
                self.client.delete_registered_model_alias(self.name, CHAMPION)
        # Last, so that a run that is killed on the way is judged again.
        self.client.set_registered_model_tag(self.name, _LAST_JUDGED, question)

    def admit(self, version: ModelVersion, origin: str) -> None:
        """Make an imported version the champion if it is the only one, and otherwise the challenger. Only once."""
        if REASON in version.tags:
            return
        if len(self.all()) == 1:
            self._crown(version, None)
            self._record(version, f"{origin} There was no such model here.")
        else:
            self.client.set_registered_model_alias(self.name, CHALLENGER, version.version)
            self._record(
                version, f"{origin} Its figures are of that study's patients, so it needs a person's approval."
            )

    def mark_blocked(self, version: ModelVersion, failed_checks: str) -> None:
        """An empty list takes the mark away."""
        if failed_checks:
            self.tag(version, FAILED_CHECKS, failed_checks)
        else:
            self.untag(version, FAILED_CHECKS)

    def promote(self, wanted: int | str, why: str | None = None, force: bool = False) -> int:
        """Make a version the champion on a person's word, and return its number."""
        version, reigning = self.find(wanted), self.aliases().get(CHAMPION)
        number, failed = int(version.version), version.tags.get(FAILED_CHECKS)
        if number == reigning:
            raise FusionError(f"Version {number} is the champion of {self.cancer_type} already.")
        if failed and not force:
            raise FusionError(f"Version {number} failed blocking checks: {failed}. Add --force to promote it anyway.")
        self._record(version, _signed("Promoted despite failed checks" if failed else "Promoted", why))
        if reigning:
            self._withdraw(self.find(reigning), _signed(f"Replaced with version {number}", why))
        self._crown(version, reigning)
        return number

    def roll_back(self, why: str | None = None) -> int:
        """Restore the champion that the present one replaced."""
        present = self.find(CHAMPION)
        if _REPLACED not in present.tags:
            raise FusionError(f"Version {present.version} is the first champion of {self.cancer_type}.")
        earlier = self.find(present.tags[_REPLACED])
        self._withdraw(present, _signed(f"Rolled back to version {earlier.version}", why))
        self._record(earlier, _signed(f"Restored in place of version {present.version}", why))
        # It keeps its own predecessor, so that another rollback goes further back.
        self._crown(earlier, None)
        return int(earlier.version)

    def tag(self, version: ModelVersion, key: str, value: str) -> None:
        if key.startswith(HIDDEN):
            self.client.set_registered_model_tag(self.name, _on_model(version, key), value[:_LONGEST_HIDDEN])
        else:
            self.client.set_model_version_tag(self.name, version.version, key, value)

    def untag(self, version: ModelVersion, key: str) -> None:
        if key.startswith(HIDDEN) and key in version.tags:
            self.client.delete_registered_model_tag(self.name, _on_model(version, key))
        for name in {key, key.removeprefix("mlflow.")} & version.tags.keys():
            self.client.delete_model_version_tag(self.name, version.version, name)

    def _has_held_out(self, version: ModelVersion) -> bool:
        """Whether its held-out predictions are in MLflow. One that was registered by hand has none."""
        try:
            files = self.client.list_artifacts(str(version.run_id)) if version.run_id else []
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return False
        return any(file.path == HELD_OUT for file in files)

    def _by_site(self, version: ModelVersion) -> pl.DataFrame | None:
        """Its predictions with whole sites held out. None unless its run is in this store."""
        rows = runs.read_run_table(Store.open(), "predictions", self.cancer_type, version.tags.get(RUN_KEY, ""))
        if rows is None:
            return None
        rows = rows.filter("scored", scheme="site", model=FUSED)
        return rows.select("sample_id", "fold", "class", "probability").collect()

    def _crown(self, version: ModelVersion, replaced: int | None) -> None:
        if replaced:
            self.tag(version, _REPLACED, str(replaced))
        if self.aliases().get(CHALLENGER) == int(version.version):
            self.client.delete_registered_model_alias(self.name, CHALLENGER)
        self.client.set_registered_model_alias(self.name, CHAMPION, version.version)

    def _withdraw(self, version: ModelVersion, reason: str) -> None:
        self.tag(version, _WITHDRAWN, "true")
        self._record(version, reason)

    def _record(self, version: ModelVersion, reason: str) -> None:
        self.tag(version, _EVENT + datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ"), reason)
        self.tag(version, REASON, reason)

    def _model(self) -> RegisteredModel:
        return self.client.get_registered_model(self.name)


@contextmanager
def versions_of(cancer_type: str) -> Iterator[Versions]:
    with connect() as client:
        if cancer_type not in (known := cancer_types(client)):
            hint = f"It has {some_of(known, 10)}." if known else "Register one with `fusion run STUDY`."
            raise FusionError(f"MLflow at {settings.shown_uri()} has no model of {cancer_type!r}. {hint}")
        yield Versions(client, cancer_type)


@contextmanager
def deciding(cancer_type: str) -> Iterator[Versions]:
    """Yield the versions for a person to promote or roll back, then update the `studies` view."""
    store = Store.open()
    with versions_of(cancer_type) as versions, runs.moving_aliases(store):
        yield versions
        current = runs.current_run(store, cancer_type)
        if current and current["registry"] == settings.shown_uri():
            champion = {"champion_version": versions.aliases().get(CHAMPION)}
            runs.publish(store, current | versions.standing(current["model_version"]) | champion)


def cancer_types(client: mlflow.MlflowClient) -> list[str]:
    models = client.search_registered_models(f"name LIKE '{settings.MODEL_PREFIX}%'", max_results=1000)
    return sorted(model.name.removeprefix(settings.MODEL_PREFIX) for model in models)


def reason_of(version: ModelVersion) -> str:
    return version.tags.get(REASON, "")


def events_of(version: ModelVersion) -> list[tuple[datetime, str]]:
    """When the version was judged, promoted or withdrawn, and why; oldest first."""
    return sorted(
        (datetime.fromisoformat(key.removeprefix(_EVENT)), text)
        for key, text in version.tags.items()
        if key.startswith(_EVENT)
    )


def visible(tags: dict[str, str]) -> dict[str, str]:
    """Those that belong on the version itself."""
    return {key: value for key, value in tags.items() if not key.startswith(HIDDEN)}


def _on_model(version: ModelVersion, key: str) -> str:
    return f"{HIDDEN}{version.version}.{key.removeprefix(HIDDEN)}"


def _with_hidden_names(tags: dict[str, str]) -> dict[str, str]:
    """The first release stored the hidden tags in plain sight, as `fusion.NAME`."""
    names = ("event.", "replaced", "withdrawn", "last_judged", "numbered", "model_key", "origin_model_key")
    old = tuple(f"fusion.{name}" for name in names)
    return {f"mlflow.{key}": value for key, value in tags.items() if key.startswith(old)} | tags


def _signed(action: str, why: str | None) -> str:
    return f"{action} by {getpass.getuser()}" + (f": {why.strip().rstrip('.')}." if why else ".")

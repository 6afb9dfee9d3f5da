"""The `[external.NAME]` tables."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, StrictBool, model_validator

from fusion_platform.study.fields import Section, StudyPath
from fusion_platform.study.labels import LabelsSpec
from fusion_platform.study.source import ModalitySpec, SourceSpec

MARKED = "external"
"""The name of the cohort that `labels.external` marks."""
LABEL_KEYS = (
    ("rule",),
    ("column",),
    ("groups",),
    ("normal",),
    ("years",),
    ("gene", "change"),
    ("time_column", "time_unit", "event_column", "censored_column"),
)
"""What a label means. A cohort takes each set of keys from the study, unless it gives one of the set itself."""
_OF_TRAINING = {"selection", "reduction", "learner", "compare", "normalization", "panel", "signature", "prune"}
_OF_TRAINING |= {"gene_symbols", "gene_sets", "pathway_scores"}
_OF_THE_FILES = {
    *("path", "gdc", "sheet", "pattern", "units", "samples_in", "column", "columns", "exclude", "categorical"),
    *("worksheet", "sample_column", "patient_column", "sequenced", "scales", "masks", "bone_masks", "seeds", "slides"),
}
"""The keys of a modality that describe its files. The rest say how features are made, and hold for every cohort."""


class ExternalSpec(Section):
    labels: LabelsSpec
    """A path, or a table with the keys of `[labels]`. What defines the label defaults to the study's."""

    modalities: dict[str, ModalitySpec] = Field(min_length=1)
    """For any of the study's modalities, a path, or a table with `path` and keys that describe the files: `units`,
    `sheet`, `samples_in` and so on."""

    probe_map: StudyPath | None = None
    """A table with a column of the cohort's probes, and one of their symbols, Ensembl ids or Entrez ids."""

    correct: StrictBool = True
    """Correct a shift from the training data where one is measured. No label of the cohort is used."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.labels.from_gdc or any(spec.gdc for spec in self.modalities.values()):
            raise ValueError("an external cohort's labels and modalities each need a `path`")
        if self.labels.external:
            raise ValueError("its labels take no `external`; give each cohort a table of its own")
        for spec in self.modalities.values():
            spec.note_labels(self.labels, None)
        return self


def completed(name: str, cohort: Any, labels: LabelsSpec, modalities: dict[str, SourceSpec]) -> Any:
    """A cohort's table as typed, with what it leaves out taken from the study's `labels` and `modalities`."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise ValueError(f"a cohort's name is up to 64 letters, digits, - or _, not {name!r}")
    if name in ("pooled", "final") or (name == MARKED and labels.external):
        raise ValueError(f"the name {name!r} is reserved")
    if not isinstance(cohort, dict):
        raise ValueError(
            f"each cohort is a table with `labels` and `modalities`, written [external.NAME]; {name} is not"
        )
    cohort = dict(cohort)
    if isinstance(given := _as_table(cohort.get("labels")), dict):
        cohort["labels"] = _labels(name, given, labels)
    if isinstance(cohort.get("modalities"), dict):
        cohort["modalities"] = {
            key: _modality(f"{name}.modalities.{key}", _as_table(value), modalities.get(key), list(modalities))
            for key, value in cohort["modalities"].items()
        }
    return cohort


def _as_table(value: Any) -> Any:
    return {"path": value} if isinstance(value, str | Path) else value


def _labels(name: str, given: dict[str, Any], ours: LabelsSpec) -> dict[str, Any]:
    if given.get("outcome", ours.outcome) != ours.outcome:
        raise ValueError(f'{name}.labels.outcome must be the study\'s, "{ours.outcome}"')
    has_same_rule = given.get("rule", ours.rule) == ours.rule and (ours.rule != "mutation" or "mafs" in given)
    taken = [key for keys in LABEL_KEYS if has_same_rule and given.keys().isdisjoint(keys) for key in keys]
    return (
        {"outcome": ours.outcome} | {key: getattr(ours, key) for key in taken if key in ours.model_fields_set} | given
    )


def _modality(place: str, given: Any, ours: SourceSpec | None, names: list[str]) -> Any:
    if ours is None:
        raise ValueError(f"{place} is none of the study's modalities, which are {', '.join(names)}")
    if not isinstance(given, dict):
        return given
    if given.get("kind", ours.kind) != ours.kind:
        raise ValueError(f'{place}.kind must be the study\'s, "{ours.kind}"')
    if fixed := [key for key in given if key in type(ours).model_fields.keys() - _OF_THE_FILES - {"kind", "missing"}]:
        raise ValueError(f"{place}.{fixed[0]} is the study's to set, and holds for every cohort")
    # A network that is fine-tuned needs the pixels, so it also decides how slides are read.
    unused = _OF_THE_FILES | (_OF_TRAINING if "selection" in type(ours).model_fields else set())
    return {key: getattr(ours, key) for key in ours.model_fields_set - unused} | given

"""Reads the labels and files of an `[external.NAME]` cohort, with the machinery that reads the study's own."""

from collections.abc import Iterator
from dataclasses import replace

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.items import Exclusion
from fusion_platform.modalities.clinical.columns import without_marks
from fusion_platform.pipeline.cohort.assembly import Cohort, label_exclusions, refuse_strangers
from fusion_platform.pipeline.cohort.stage import CohortStage
from fusion_platform.sources.clinical.reading import read_clinical
from fusion_platform.sources.identity.joining import join
from fusion_platform.sources.labels.labelled import Labels
from fusion_platform.sources.labels.reading import read_labels
from fusion_platform.sources.labels.rules import value_key
from fusion_platform.sources.tabular.tables import find_column
from fusion_platform.study.evaluation import EvaluationSpec
from fusion_platform.study.external import LABEL_KEYS, ExternalSpec
from fusion_platform.study.kinds.clinic import ClinicalSpec
from fusion_platform.study.kinds.tables import ExpressionSpec
from fusion_platform.study.labels import LabelsSpec
from fusion_platform.study.source import SourceSpec

_DEFINING = {key for keys in LABEL_KEYS for key in keys}


def stage_of(run: CohortStage, spec: ExternalSpec) -> CohortStage:
    """The cohort's files and features, as those of a study of the same sort as `run`: a preview, or a real one."""

    def stage(modalities: dict[str, SourceSpec]) -> CohortStage:
        own = {"labels": spec.labels, "modalities": modalities, "evaluation": EvaluationSpec()}
        study = run.study.model_copy(update=own | {"gdc": None, "transfer": None, "external": {}})
        return type(run)(replace(run.study_file, study=study))

    def settled(name: str, given: SourceSpec) -> SourceSpec:
        if isinstance(given, ClinicalSpec) and not given.columns and run.features(name).key:
            return _with_variables(given, run.features(name).details.variables)
        if not isinstance(given, ExpressionSpec) or given.units:
            return given
        # Log2 values and z-scores cannot be told apart. In training that is an error; here a correction serves both.
        errors = []
        for units in (
            None,
            *["zscore"] * (run.study.modalities[name].model_dump()["units"] == "zscore"),
            "log2",
            "zscore",
        ):
            try:
                stage({name: (tried := given.model_copy(update={"units": units}))}).features(name)
                return tried
            except FusionError as error:
                errors.append(error)
        raise errors[0]

    if not (used := {name: given for name, given in spec.modalities.items() if name in run.trained}):
        raise FusionError(f"it has only {some_of(spec.modalities)}, which the study has too few patients to train")
    return stage({name: settled(name, given) for name, given in used.items()})


def labels_of(run: CohortStage, spec: LabelsSpec) -> Labels:
    """With the study's spelling of each class. A label that the model does not know is left out."""
    known, errors = {value_key(name): name for name in run.outcome.groups}, []
    for reading in _readings(spec, run.study.labels):
        try:
            found = read_labels(reading, most_labels=run.outcome.most_labels)
        except FusionError as error:
            errors.append(error)
            continue
        rows = [replace(row, label=known.get(value_key(row.label), row.label), external=True) for row in found.rows]
        if any(run.outcome.knows(row.label) for row in rows):
            return replace(found, rows=rows, normal=found.normal and known.get(value_key(found.normal), found.normal))
        advice = "Rename them, or gather them with `groups` in its labels"
        errors.append(
            FusionError(f"its labels, {some_of(found.classes)}, are none of {some_of(known.values())}. {advice}")
        )
    raise errors[0]


def cohort_of(run: CohortStage, stage: CohortStage, labels: Labels) -> Cohort:
    # `join` lends a patient's file to their samples only if those have the same label. So that no label decides which
    # files are scored, it is given each row's number instead, and the labels are put back afterwards.
    by_number = [*(row.label for row in labels.rows), str(labels.normal)]
    normal = str(len(labels.rows)) if labels.normal else None
    numbered = [replace(row, label=str(number), number=None) for number, row in enumerate(labels.rows)]
    by_patient = stage.study.labels.join == "patient"
    joined = join(numbered, stage.offers, by_patient, labels.patients, labels.tumours_only, normal, labels.ids)
    refuse_strangers(joined, stage.offers, labels)
    rows = [replace(row, label=by_number[int(row.label)]) for row in joined.samples]
    unusable = [one for name in stage.modalities for one in stage.files[name].left_out + stage.features(name).left_out]
    left_out: list[Exclusion] = label_exclusions(stage.study, labels, joined) + unusable + joined.left_out
    cohort = Cohort(run.outcome, rows, joined.members, left_out, list(labels.warnings), joined.owners)
    return cohort.without_unknown_labels()


def _readings(theirs: LabelsSpec, ours: LabelsSpec) -> Iterator[LabelsSpec]:
    """A table that says nothing else is read as the study's is, or else as one that holds the finished labels."""
    yield theirs
    if theirs.model_dump(include=_DEFINING) == ours.model_dump(include=_DEFINING):
        yield theirs.model_copy(update={"groups": None})
        yield theirs.model_copy(update=LabelsSpec().model_dump(include=_DEFINING))


def _with_variables(spec: ClinicalSpec, ours: dict[str, list[str] | None]) -> ClinicalSpec:
    """Reading those of the study's variables that the table has."""
    assert spec.path
    table = without_marks(
        read_clinical(spec.path, spec.worksheet, spec.sample_column, spec.patient_column, needed=ours), spec.missing
    )
    if not (names := [name for name in ours if (column := find_column(table, name)) and table[column].count()]):
        raise FusionError(f"{spec.path} has none of the study's variables: {some_of(ours, 10)}")
    return spec.model_copy(update={"columns": tuple(names), "categorical": tuple(name for name in names if ours[name])})

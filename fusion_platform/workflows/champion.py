"""Lets a study's champion score patients whom it has never seen, from their stored features."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.modalities.data import Samples
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.pipeline.training.transfer import also_in_donors
from fusion_platform.sources.identity.barcodes import id_key, is_tumour, sample_type_in
from fusion_platform.sources.identity.joining import join_unlabelled
from fusion_platform.sources.labels.labelled import Labelled
from fusion_platform.store import champion_predictions, runs

if TYPE_CHECKING:
    from fusion_platform.registry.lookup import Champion

BATCH = 200
"""Samples scored at once; a methylation sample has half a million values."""
Members = dict[str, dict[str, list[str]]]
"""Item names by modality and sample id."""


@dataclass(frozen=True)
class ChampionScores:
    rows: pl.DataFrame
    """As in the `champion_predictions` view."""
    skipped: str | None = None
    """Why there are none."""
    path: Path | None = None


def prospective_test(run: StudyRun) -> ChampionScores:
    """Before retraining: the labelled patients who are new to the champion."""
    # Asked first because it spares a new study the loading of MLflow.
    has_run = runs.pointer_path(run.store, run.study.cancer_type).exists()
    champion = _champion(run) if has_run else None
    if champion is None:
        return _none("there is no champion yet")
    if champion.is_imported:
        return _none(f"version {champion.version} was imported, so it is not known which patients are new to it")
    # An external cohort is never trained on, so it would be new every time. It has an evaluation of its own.
    new = [row for row in _new_to(champion, run, run.cohort.rows, run.cohort.members) if not row.external]
    new = [row for row in new if row.scored and champion.model.outcome.knows(row.label)]
    in_donors = also_in_donors(run) if new else set()
    new = [row for row in new if row.patient_id not in in_donors]
    return _stored(run, champion.run_key, _score(run, champion, new, run.cohort.members))


def unlabelled_predictions(run: StudyRun) -> ChampionScores:
    """After retraining: the patients who have data but no label."""
    # At once, since the run may have changed the champion, and scoring can be cut short.
    champion_predictions.discard_unlabelled(run.store, run.study.cancer_type)
    codes = {row.sample_type or sample_type_in(str(row.sample_id)) for row in run.cohort.rows}
    knows_normals = any(code and not is_tumour(code) for code in codes)
    found = join_unlabelled(run.labels, run.offers, knows_normals, run.study.labels.join == "patient")
    if not found.samples:
        return _stored(run, champion_predictions.UNLABELLED, _none("every patient has a label"))
    while True:
        if champion := _champion(run):
            unseen = _new_to(champion, run, found.samples, found.members)
            scored = _score(run, champion, unseen, found.members)
        else:
            scored = _none("there is no champion yet")
        with runs.moving_aliases(run.store):  # a person may have rolled back meanwhile
            if _reigning_version(run) == (champion.version if champion else None):
                return _stored(run, champion_predictions.UNLABELLED, scored)


def _champion(run: StudyRun) -> "Champion | None":
    from fusion_platform.registry.lookup import load_champion

    return load_champion(run.study.cancer_type)


def _reigning_version(run: StudyRun) -> int | None:
    from fusion_platform.registry.client import connect
    from fusion_platform.registry.versions import Versions
    from fusion_platform.store.registry_settings import CHAMPION

    with connect() as client:
        versions = Versions(client, run.study.cancer_type)
        return versions.aliases().get(CHAMPION) if versions.exists() else None


def _new_to(champion: "Champion", run: StudyRun, samples: list[Labelled], members: Members) -> list[Labelled]:
    """Those whose patient it never saw: not under this id, nor under another that shares a sample, file or likeness."""
    ids, items, checksums = _trained_on(champion, run)
    for name, by_sample in members.items():
        md5 = {file.name: file.md5 for file in run.files[name].files}
        for sample_id, names in by_sample.items():
            if any((name, item) in items or md5.get(item) in checksums for item in names):
                ids.add(id_key(sample_id))
    seen = set(map(id_key, champion.patients))
    seen |= {id_key(row.patient_id) for row in samples if id_key(str(row.sample_id)) in ids}
    person_of = {id_key(patient): id_key(person) for patient, person in run.cohort.same_person.items()}
    seen = {person_of.get(patient, patient) for patient in seen}
    return [row for row in samples if person_of.get(key := id_key(row.patient_id), key) not in seen]


def _trained_on(champion: "Champion", run: StudyRun) -> tuple[set[str], set[tuple[str, str]], set[str]]:
    """Its samples' `id_key`s, their items by modality and name, and their files' MD5s, if its run is in this store."""
    samples, members, files = (
        runs.read_run_table(run.store, table, run.study.cancer_type, champion.run_key)
        for table in ("samples", "members", "files")
    )
    if samples is None or members is None or files is None:
        return set(), set(), set()
    used = (
        samples.filter(pl.col("patient_id").is_in(list(champion.patients)))
        .join(members, on="sample_id")
        .join(files, left_on=["modality", "item"], right_on=["modality", "file"], how="left")
        .collect()
    )
    # A file's name may be used again for another's data. Its checksum tells.
    items = used.filter(pl.col("md5").is_null()).select("modality", "item")
    return set(map(id_key, used["sample_id"])), set(items.iter_rows()), set(used["md5"].drop_nulls())


def _none(why: str) -> ChampionScores:
    return ChampionScores(pl.DataFrame(schema=champion_predictions.SCHEMA), why)


def _stored(run: StudyRun, part: str, scored: ChampionScores) -> ChampionScores:
    """An earlier test stays on record; earlier predictions for the unlabelled are out of date."""
    if scored.skipped and part != champion_predictions.UNLABELLED:
        return scored
    path = champion_predictions.write(run.store, run.study.cancer_type, part, scored.rows)
    return ChampionScores(scored.rows, scored.skipped, path)


def _score(run: StudyRun, champion: "Champion", samples: list[Labelled], members: Members) -> ChampionScores:
    names = list(champion.model.modalities)
    if gone := set(names) - set(run.modalities):
        return _none(f"version {champion.version} uses {some_of(gone)}, which the study no longer has")
    samples = [row for row in samples if any(row.sample_id in members[name] for name in names)]
    if not samples:
        return _none(f"no patient is new to version {champion.version}")
    try:
        parts = [_answers(run, champion, samples[at : at + BATCH], members) for at in range(0, len(samples), BATCH)]
    except FusionError as error:  # the study has changed under it, which must not keep it from being replaced
        return _none(f"version {champion.version} cannot score the new data: {error}")
    rows = pl.concat([pl.DataFrame(schema=champion_predictions.SCHEMA), *parts], how="diagonal_relaxed").with_columns(
        cancer_type=pl.lit(run.study.cancer_type), model_version=champion.version, scored_at=datetime.now(UTC)
    )
    return ChampionScores(rows.select(pl.col(name).cast(kind) for name, kind in champion_predictions.SCHEMA.items()))


def _answers(run: StudyRun, champion: "Champion", samples: list[Labelled], members: Members) -> pl.DataFrame:
    model, given = champion.model, {}
    for name, part in model.modalities.items():
        if rows := [number for number, row in enumerate(samples) if row.sample_id in members[name]]:
            ids = [str(samples[number].sample_id) for number in rows]
            patients = np.array([samples[number].patient_id for number in rows])
            chosen = Samples(
                ids, [members[name][i] for i in ids], np.full(len(ids), -1), patients, np.full(len(ids), "")
            )
            given[name] = rows, run.modalities[name].values_for(part, run.features(name), run.files[name].files, chosen)
    scores = model.answer(given, len(samples)).fused
    table = pl.DataFrame(
        {
            "sample_id": [row.sample_id for row in samples],
            "patient_id": [row.patient_id for row in samples],
            "label": pl.Series([row.label or None for row in samples], dtype=pl.String),
            "modalities": [", ".join(name for name in given if row.sample_id in members[name]) for row in samples],
            "scores": scores,
        }
    )
    return model.outcome.long_form(table.hstack(model.outcome.calls(model.decision, scores)))

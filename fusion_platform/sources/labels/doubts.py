"""Warns of labels that can be read, but are probably wrong."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

import polars as pl

from fusion_platform.core.errors import some_of
from fusion_platform.core.grouping import lists_by_key, sets_by_key
from fusion_platform.sources.identity.barcodes import is_tumour, parse_barcode, sample_type_in
from fusion_platform.sources.labels.rules import PROJECT_COLUMNS, project_name
from fusion_platform.sources.tabular.tables import find_column

if TYPE_CHECKING:
    from fusion_platform.study.labels import LabelsSpec

Row = tuple[str | None, str, str]
"""Sample, patient and label."""

_PROJECTS = """
ACC BLCA BRCA CESC CHOL COAD DLBC ESCA GBM HNSC KICH KIRC KIRP LAML LGG LIHC LUAD
LUSC MESO OV PAAD PCPG PRAD READ SARC SKCM STAD TGCT THCA THYM UCEC UCS UVM
"""
TCGA_PROJECTS = frozenset(_PROJECTS.split())
_RANK = r"(?<![a-z])\d+$|(?<=\b[a-z])\d+|\b[iv]+[abc]?\b|[-+]$"
"""What tells a grade, a stage or a sign from its neighbour."""


def doubts_about(table: pl.DataFrame, rows: Sequence[Row], spec: LabelsSpec) -> list[str]:
    """Warnings about a label column that has a typo, contradicts the TCGA project, or puts normals with tumours."""
    if spec.rule_in_force == "amount":
        return _normals_with_tumours_amounts(rows)
    if spec.rule_in_force != "column":
        return []
    if column := find_column(table, *PROJECT_COLUMNS):
        projects = {patient: project for patient, project in table.select("patient_id", column).iter_rows() if project}
        witness = "their project"
    else:
        projects, witness = _projects_by_site(rows), "the others of their TCGA site code"
    return _likely_typos(rows) + contradicted(rows, projects, witness) + _normals_like_tumours(rows)


def tcga_projects(table: pl.DataFrame, rows: Sequence[Row]) -> dict[str, str]:
    """By patient, the TCGA project that the table states, or else that their label names."""
    named = [(patient, label) for _, patient, label in rows]
    if column := find_column(table, *PROJECT_COLUMNS):
        named += table.select("patient_id", column).drop_nulls().rows()
    return {patient: project_name(name) for patient, name in named if project_name(name) in TCGA_PROJECTS}


def _likely_typos(rows: Sequence[Row]) -> list[str]:
    patients = sets_by_key((label, patient) for _, patient, label in rows)
    return [
        f"Only {min(patients[rare])} has the label {rare!r}, which is a letter away from {usual!r}. It may be a typo."
        for rare in sorted(label for label in patients if len(patients[label]) == 1)
        for usual in sorted(label for label in patients if len(patients[label]) > 1)
        if is_a_slip(rare, usual)
    ]


def is_a_slip(one: str, other: str) -> bool:
    """Whether one letter is added, lost or changed, or two are swapped. `G1` and `G2`, or `A` and `B`, are no slips."""
    one, other = one.casefold(), other.casefold()
    if one == other or len(other) < 3 or re.findall(_RANK, one) != re.findall(_RANK, other):
        return False
    same = len(list(takewhile(bool, map(str.__eq__, one, other))))
    one, other = one[same:], other[same:]
    return one[1:] in (other, other[1:]) or other[1:] == one or one[1::-1] + one[2:] == other


def contradicted(rows: Sequence[Row], projects: Mapping[str, str], witness: str) -> list[str]:
    """A warning if a label names a TCGA project other than the patient's. `witness` says where `projects` is from."""
    wrong = {
        f"{patient} ({label}, not {project})"
        for _, patient, label in rows
        if (project := project_name(projects.get(patient, ""))) in TCGA_PROJECTS
        and project_name(label) in TCGA_PROJECTS - {project}
    }
    return [f"The labels of {len(wrong)} patient(s) contradict {witness}: {some_of(wrong, 10)}."] if wrong else []


def _projects_by_site(rows: Sequence[Row]) -> dict[str, str]:
    """A site code belongs to one project, so the commonest label under it gives that project away."""
    sites = {patient: barcode.site for _, patient, _ in rows if (barcode := parse_barcode(patient)) and barcode.site}
    labels = {(patient, project_name(label)) for _, patient, label in rows if patient in sites}
    votes = lists_by_key((sites[patient], label) for patient, label in labels if label in TCGA_PROJECTS)
    winners = {site: label for site, cast in votes.items() for label in set(cast) if cast.count(label) > len(cast) / 2}
    return {patient: winners[site] for patient, site in sites.items() if site in winners}


def _normals_with_tumours_amounts(rows: Sequence[Row]) -> list[str]:
    """As in a table that repeats a patient's value in each of their rows."""
    typed = [(row, is_tumour(code)) for row in rows if row[0] and (code := sample_type_in(row[0]))]
    of_tumours = {row[1:] for row, is_a_tumour in typed if is_a_tumour}
    if alike := {str(row[0]) for row, is_a_tumour in typed if not is_a_tumour and row[1:] in of_tumours}:
        return [
            f"{len(alike)} normal sample(s) have the same amount as their patient's tumour: {some_of(alike, 3)}. "
            'Set labels.sample_types = ["01"] to leave them out.'
        ]
    return []


def _normals_like_tumours(rows: Sequence[Row]) -> list[str]:
    typed = [(sample, code, label) for sample, _, label in rows if sample and (code := sample_type_in(sample))]
    tumour_labels = {label for _, code, label in typed if is_tumour(code)}
    alike = {sample for sample, code, label in typed if not is_tumour(code) and label in tumour_labels}
    if not alike:
        return []
    return [
        f"{len(alike)} normal sample(s) share a class with tumours: {some_of(alike, 3)}. "
        'Set labels.sample_types = ["01"] to leave them out, or labels.normal to give them a class.'
    ]

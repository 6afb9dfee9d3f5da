"""Finds a column that groups a table's samples as a patient id would, whatever its heading."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise
from math import prod

import polars as pl

from fusion_platform.errors import FusionError
from fusion_platform.sources.barcodes import id_key, patient_in
from fusion_platform.sources.headings import PRIVATE_ID_HEADINGS, squeezed
from fusion_platform.sources.patient_cells import named_patients
from fusion_platform.sources.row_ids import holds_patients

BY_CHANCE = 0.005
"""The most often that a table is asked about, if none of its columns has anything to do with the label."""
_FEWEST_GROUPS = 6
_MOST_SAMPLES_EACH = 30
_MOST_GROUPS = 0.8
"""The share of the groups that must show a pattern. A few patients have samples of two classes."""
_FIRST_COLUMNS, _LAST_COLUMNS = 100, 20
"""A wider table is a matrix too, and has its ids at one of its ends."""
_OTHER_THINGS = re.compile(
    r"(?<![a-z])(age|site|tss|hospital|clinic|cent(re|er)|institution|batch|plate|run|lane|flowcell|chip|tma|stage"
    r"|grade|date|time|days?|weeks?|months?|years?|size|count|score|weight|height|percent|mm|cm|kg)(?![a-z])"
)
_DATE_OR_AMOUNT = re.compile(
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?|(\d\d?[ -])?(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]*\W.*\d"
    r"|(19|20)\d\d[-/](0\d|1[0-2])|(19|20)\d\d[01]\d[0-3]\d|-\d+|[-+]?\d*[.,]\d+(E[-+]?\d+)?|[\d.,]+ ?(%|MM|CM|KG|ML)"
)
_END_OF_PART = re.compile(r"[-_./ ]+|(?<=\d)(?=[A-Za-z])")
_MOST_PARTS = 4

Groups = dict[str, list[str]]
"""For each value of a column, the labels of the supposed patients who share it."""


def ask_about_groups(
    table: pl.DataFrame, patients: Sequence[str], labels: Sequence[str], skip: Collection[str], source: str, fix: str
) -> None:
    """Stops if a column says that several of the `patients` are one person. There is a patient and label per row.

    The message holds no cell of that column, which may be a name or a record number. `fix` says how to use the
    column, and how to deny it; `{column}` in it is replaced.
    """
    if all(map(patient_in, patients)):  # barcodes settle it
        return
    examined = {*table.columns[:_FIRST_COLUMNS], *table.columns[-_LAST_COLUMNS:]}
    candidates: dict[str, tuple[Groups, list[str]]] = {}
    for column in table.columns:
        if column in skip:
            continue
        by_heading = squeezed(column) in PRIVATE_ID_HEADINGS or holds_patients(table[column])
        if by_heading or (column in examined and not _names_another_thing(column)):
            cells = [_key(cell) for cell in named_patients(table[column].to_list())]
            groups = _groups(cells, patients, labels)
            if by_heading and len(groups) > 1 and max(map(len, groups.values())) > 1:
                raise _question(source, column, groups, "", fix)
            if _shaped_like_patients(groups, len(set(patients))):
                candidates[column] = groups, cells
    for column, (groups, cells) in candidates.items():
        if _is_a_measurement(groups, cells):
            continue
        for alike, why in ((True, "share a label"), (False, "pair up the classes")):
            if _chance_of_pattern(groups, alike) < BY_CHANCE / len(candidates):
                raise _question(source, column, groups, f", which {why} far more often than by chance", fix)


def ask_about_stems(samples: Sequence[str], labels: Sequence[str], deny: str) -> None:
    """Stops if the ids of samples that have no patient begin with one, as `P07_T1` and `P07_T2` or `12a` and `12b`."""
    if all(map(patient_in, samples)):
        return
    parts = [_END_OF_PART.split(sample) for sample in samples]
    counts = range(1, min(max(map(len, parts)), _MOST_PARTS + 1))
    for count in counts:
        groups = _groups([" ".join(own[:count]).upper() for own in parts], samples, labels)
        if _shaped_like_patients(groups, len(set(samples))) and _chance_of_pattern(groups, True) < BY_CHANCE / len(
            counts
        ):
            raise FusionError(
                f"labels: the beginnings of the sample ids put {len(set(samples))} samples, now taken for as many "
                f"patients, into {len(groups)} groups, which share a label far more often than by chance. One person's "
                f"samples must stay in one fold. If they name the patients, add a `patient_id` column. {deny}"
            )


def _question(source: str, column: str, groups: Groups, why: str, fix: str) -> FusionError:
    return FusionError(
        f"{source}: the column {column!r} puts {sum(map(len, groups.values()))} samples, now taken for as many "
        f"patients, into {len(groups)} groups{why}. One person's samples must stay in one fold. "
        + fix.replace("{column}", column)
    )


def _names_another_thing(column: str) -> bool:
    return bool(_OTHER_THINGS.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower()))


def _key(cell: str | None) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", id_key(cell or ""))


def _groups(cells: Sequence[str], patients: Sequence[str], labels: Sequence[str]) -> Groups:
    members: dict[str, dict[str, str]] = defaultdict(dict)
    for cell, patient, label in zip(cells, patients, labels, strict=True):
        if cell:
            members[cell].setdefault(patient, label)
    return {cell: list(found.values()) for cell, found in members.items()}


def _shaped_like_patients(groups: Groups, patients: int) -> bool:
    """Many small groups. A category has one that is far larger than the rest."""
    sizes = sorted(map(len, groups.values()))
    if len(sizes) < _FEWEST_GROUPS or sizes[-1] < 2 or sum(sizes) < patients / 4:
        return False
    usual = sizes[len(sizes) // 2]
    largest = max(2 * usual, min(_MOST_SAMPLES_EACH, sum(sizes) / 8))
    small = usual <= min(_MOST_SAMPLES_EACH, 2 * len(sizes)) and sizes[-1] <= largest
    return small and sum(bool(_DATE_OR_AMOUNT.fullmatch(cell)) for cell in groups) < len(groups) / 2


def _is_a_measurement(groups: Groups, cells: Sequence[str]) -> bool:
    """Whole numbers whose neighbours share their label too, as where the label is a threshold on them.

    Patients may have been numbered class by class. They then have equally many samples, or numbers with no gaps.
    """
    numbers = sorted((cell for cell in groups if cell.isdecimal()), key=int)
    if len(numbers) < len(groups) / 2:
        return False
    labels = [Counter(groups[cell]).most_common(1)[0][0] for cell in numbers]
    chance = sum((count / len(labels)) ** 2 for count in Counter(labels).values())
    if sum(one == other for one, other in pairwise(labels)) / (len(labels) - 1) < (1 + chance) / 2:
        return False
    size, count = Counter(map(len, groups.values())).most_common(1)[0]
    if size > 1 and count >= _MOST_GROUPS * len(groups):
        return False
    gapless = sum(int(high) - int(low) == 1 for low, high in pairwise(numbers)) >= 0.9 * (len(numbers) - 1)
    together = sum(one != other for one, other in pairwise(filter(None, cells))) < len(groups)
    return not (gapless and (together or int(numbers[0]) % 100 == 1))


def _chance_of_pattern(groups: Groups, alike: bool) -> float:
    """How likely shuffled labels are to give so many groups of one label or, unless `alike`, of all different ones.

    It is 1 where most groups do not have that pattern.
    """
    counts = Counter(label for labels in groups.values() for label in labels)
    several = [labels for labels in groups.values() if len(labels) > 1]
    found = sum(len(set(labels)) == (1 if alike else len(labels)) for labels in several)
    if found < _MOST_GROUPS * len(several):
        return 1
    from scipy.special import bdtrc  # slow to import, and few tables get this far

    def of_one_label(size: int) -> float:
        return sum(prod((n - taken) / (counts.total() - taken) for taken in range(size)) for n in counts.values())

    # A larger group is no likelier to be all different than a pair is.
    each = sum(of_one_label(len(labels)) for labels in several) / len(several) if alike else 1 - of_one_label(2)
    return float(bdtrc(found - 1, len(several), min(each, 1)))

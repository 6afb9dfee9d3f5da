"""What a check of a study says, on the command line and in Python."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import Exclusion
from fusion_platform.core.text_tables import table_lines
from fusion_platform.pipeline.cohort import ingest
from fusion_platform.pipeline.external.cohort import ExternalCohort, external_cohorts
from fusion_platform.pipeline.preview import Preview
from fusion_platform.pipeline.training.compared_models import build_rules
from fusion_platform.study.loading import check_claim

_EXAMPLES, _EXAMPLES_WITHOUT_DATA = 20, 5
_BARCODE = re.compile(r"\b(TCGA|TARGET|C3[LN])-[\w-]+")


def describe(preview: Preview, everything: bool = False) -> Iterator[str]:
    """Yield the lines on who is in the study, what is left out and what will be downloaded. Raises at a fault."""
    check_claim(preview.study_file)
    build_rules(preview)
    ingest.poll(preview.study)
    if waiting := ingest.mafs_missing(preview.study):
        yield f"The labels come from {waiting:,} MAF files, which the first run downloads. The files so far:"
        yield from table_lines(
            ("modality", "files"), ((name, len(found.files)) for name, found in preview.manifest.items())
        )
    else:
        yield from _cohort(preview, everything)
    if plan := ingest.plan(preview.study, preview.modalities, preview.manifest):
        yield f"\n{plan}"
        for problem in plan.problems:
            yield f"A run will stop here. {problem}"


def _cohort(preview: Preview, everything: bool) -> Iterator[str]:
    try:
        cohort, splits = preview.cohort, preview.splits
    except FusionError:
        # What was left out is usually why there is too little.
        yield from _left_out(preview.left_out_so_far(), everything)
        with suppress(FusionError):
            yield from _warnings(preview.labels.warnings)
        raise
    patients = {row.patient_id for row in cohort.rows}
    synthetic = " (synthetic data)" if preview.study.synthetic else ""
    own = sum(split.scheme == "cv" and bool(split.test) for split in splits)
    yield f"{preview.study.cancer_type}{synthetic}: {len(cohort.rows):,} samples of {len(patients):,} patients\n"
    counts = cohort.counts()
    yield from table_lines(list(counts[0]), (list(row.values()) for row in counts))
    yield f"\nSplits: {own}. Scored samples: {sum(row.scored for row in cohort.rows):,}."
    if sites := {row.site for row in cohort.rows if row.site}:
        yield f"{'TCGA site codes' if preview.labels.sites_are_codes else 'Sites'}: {len(sites)}."
    if external := {row.patient_id for row in cohort.rows if row.external}:
        yield f"External patients, never trained on: {len(external):,}."
    for name, modality in preview.modalities.items():
        if name not in preview.unread and (units := modality.units(preview.features(name))):
            yield f"Units of {name}: {units}."
    if preview.unread:
        yield f"The files of {', '.join(sorted(preview.unread))} are not read in full, so a run may leave more out."
    yield from _left_out(preview.exclusions, everything)
    yield from _warnings(cohort.warnings)
    for one in external_cohorts(preview):
        yield from _external(one, everything)


def _external(one: ExternalCohort, everything: bool) -> Iterator[str]:
    cohort = one.cohort
    yield f"\n{one.place}: {len(cohort.rows):,} samples of {cohort.table['patient_id'].n_unique():,} patients\n"
    counts = cohort.counts()
    yield from table_lines(list(counts[0]), (list(row.values()) for row in counts))
    yield ""
    for name, pairing in one.pairings.items():
        yield " ".join([f"{name}:", one.overlap_in_words(name), *pairing.remarks])
    yield from _left_out(cohort.left_out, everything)
    yield from _warnings(cohort.warnings)


def _warnings(warnings: Iterable[str]) -> Iterator[str]:
    for warning in warnings:
        yield f"\nWarning: {warning}"


def _left_out(exclusions: list[Exclusion], everything: bool) -> Iterator[str]:
    only_listed = [one for one in exclusions if one.never_had_data]
    yield from _grouped(
        "Left out", [one for one in exclusions if not one.never_had_data], None if everything else _EXAMPLES
    )
    yield from _grouped("Listed, but without data", only_listed, None if everything else _EXAMPLES_WITHOUT_DATA)


def _grouped(heading: str, exclusions: list[Exclusion], most: int | None) -> Iterator[str]:
    """Reasons that differ only in the ids they name are shown together, up to `most` of each."""
    groups: dict[tuple[str, str], list[Exclusion]] = defaultdict(list)
    for exclusion in exclusions:
        pattern = "" if exclusion.never_had_data else _BARCODE.sub("", exclusion.reason).replace(exclusion.item, "")
        groups[exclusion.modality or "labels", re.sub(r"\S*\d\S*", "", pattern)].append(exclusion)
    if groups:
        yield f"\n{heading}: {len(exclusions):,}"
    for (where, _), members in groups.items():
        for exclusion in members[:most]:
            yield f"  {where}: {exclusion.item}: {exclusion.reason}"
        if most and len(members) > most:
            yield f"  {where}: and {len(members) - most:,} more like these; --all names them"

import gc
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from fusion_platform.cli.output import print_table
from fusion_platform.cli.parameters import StudyPath
from fusion_platform.core.errors import FusionError
from fusion_platform.core.home import writable_home

if TYPE_CHECKING:
    from fusion_platform.core.items import Exclusion
    from fusion_platform.pipeline.external.cohort import ExternalCohort
    from fusion_platform.pipeline.preview import Preview

_EXAMPLES, _EXAMPLES_WITHOUT_DATA = 20, 5
_BARCODE = re.compile(r"\b(TCGA|TARGET|C3[LN])-[\w-]+")


def check(
    study: StudyPath,
    everything: Annotated[
        bool, typer.Option("--all", help=f"Name everything that is left out, not {_EXAMPLES} for each reason.")
    ] = False,
) -> None:
    """Validate a study, and show who is in it.

    It also shows what is left out and why, and what a run will download.
    """
    gc.set_threshold(200_000)  # imports are most of a check's time, and collections during them free nothing
    from fusion_platform.pipeline.cohort import ingest
    from fusion_platform.pipeline.preview import Preview
    from fusion_platform.pipeline.training.compared_models import build_rules
    from fusion_platform.study.loading import check_claim, load_study

    writable_home()
    study_file = load_study(study)
    check_claim(study_file)
    preview = Preview(study_file)
    build_rules(preview)
    ingest.poll(preview.study)
    if waiting := ingest.mafs_missing(preview.study):
        print(f"The labels come from {waiting:,} MAF files, which the first run downloads. The files so far:")
        print_table(("modality", "files"), ((name, len(found.files)) for name, found in preview.manifest.items()))
    else:
        _print_cohort(preview, everything)
    if plan := ingest.plan(preview.study, preview.modalities, preview.manifest):
        print(f"\n{plan}")
        for problem in plan.problems:
            print(f"A run will stop here. {problem}")
    print(f"\n{study_file.path.name} is valid.")


def _print_cohort(preview: "Preview", everything: bool) -> None:
    from fusion_platform.pipeline.external.cohort import external_cohorts

    try:
        cohort, splits = preview.cohort, preview.splits
    except FusionError:
        # What was left out is usually why there is too little.
        _print_left_out(preview.left_out_so_far(), everything)
        with suppress(FusionError):
            _print_warnings(preview.labels.warnings)
        raise
    patients = {row.patient_id for row in cohort.rows}
    synthetic = " (synthetic data)" if preview.study.synthetic else ""
    own = sum(split.scheme == "cv" and bool(split.test) for split in splits)
    print(f"{preview.study.cancer_type}{synthetic}: {len(cohort.rows):,} samples of {len(patients):,} patients\n")
    counts = cohort.counts()
    print_table(list(counts[0]), (list(row.values()) for row in counts))
    print(f"\nSplits: {own}. Scored samples: {sum(row.scored for row in cohort.rows):,}.")
    if sites := {row.site for row in cohort.rows if row.site}:
        print(f"{'TCGA site codes' if preview.labels.sites_are_codes else 'Sites'}: {len(sites)}.")
    if external := {row.patient_id for row in cohort.rows if row.external}:
        print(f"External patients, never trained on: {len(external):,}.")
    for name, modality in preview.modalities.items():
        if name not in preview.unread and (units := modality.units(preview.features(name))):
            print(f"Units of {name}: {units}.")
    if preview.unread:
        print(f"The files of {', '.join(sorted(preview.unread))} are not read in full, so a run may leave more out.")
    _print_left_out(preview.exclusions, everything)
    _print_warnings(cohort.warnings)
    for one in external_cohorts(preview):
        _print_external(one, everything)


def _print_external(one: "ExternalCohort", everything: bool) -> None:
    cohort = one.cohort
    print(f"\n{one.place}: {len(cohort.rows):,} samples of {cohort.table['patient_id'].n_unique():,} patients\n")
    counts = cohort.counts()
    print_table(list(counts[0]), (list(row.values()) for row in counts))
    print()
    for name, pairing in one.pairings.items():
        print(f"{name}:", one.overlap_in_words(name), *pairing.remarks)
    _print_left_out(cohort.left_out, everything)
    _print_warnings(cohort.warnings)


def _print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"\nWarning: {warning}")


def _print_left_out(exclusions: "list[Exclusion]", everything: bool) -> None:
    only_listed = [one for one in exclusions if one.never_had_data]
    _print_grouped("Left out", [one for one in exclusions if not one.never_had_data], None if everything else _EXAMPLES)
    _print_grouped("Listed, but without data", only_listed, None if everything else _EXAMPLES_WITHOUT_DATA)


def _print_grouped(heading: str, exclusions: "list[Exclusion]", most: int | None) -> None:
    """Reasons that differ only in the ids they name are shown together, up to `most` of each."""
    groups: dict[tuple[str, str], list[Exclusion]] = defaultdict(list)
    for exclusion in exclusions:
        pattern = "" if exclusion.never_had_data else _BARCODE.sub("", exclusion.reason).replace(exclusion.item, "")
        groups[exclusion.modality or "labels", re.sub(r"\S*\d\S*", "", pattern)].append(exclusion)
    if groups:
        print(f"\n{heading}: {len(exclusions):,}")
    for (where, _), members in groups.items():
        for exclusion in members[:most]:
            print(f"  {where}: {exclusion.item}: {exclusion.reason}")
        if most and len(members) > most:
            print(f"  {where}: and {len(members) - most:,} more like these; --all names them")

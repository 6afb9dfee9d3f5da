"""The first stage: the files, their label-free features, who is in the study, and in which fold.

Each public function is an asset, and its docstring the description. Imports wait, so that the definitions load quickly.
"""

from typing import TYPE_CHECKING, Any

import dagster as dg

from fusion_platform.defs.assets.made import Made
from fusion_platform.defs.metadata import Metadata, bar_chart, champion_scores, gallery, preview
from fusion_platform.store.steps import complete

if TYPE_CHECKING:
    from fusion_platform.modalities.base import Family
    from fusion_platform.pipeline.results.tables import Results
    from fusion_platform.sources.source_files import Listing


def labels(results: "Results") -> Made:
    """What is to be predicted. One row is a labelled sample or patient."""
    found = results.run.labels
    return Made(found, {"labels": len(found.rows), "left out": preview(map(vars, found.left_out))})


def gdc_manifest(results: "Results") -> Made:
    """What the study's sources offer. One row is a file, with the sample that it holds."""
    from fusion_platform.pipeline.cohort import ingest

    run = results.run
    metadata: Metadata = {"study file": dg.MetadataValue.path(run.study_file.path)}
    if plan := ingest.plan(run.study, run.modalities, run.manifest):
        metadata["download"] = str(plan)
    for name, listing in run.manifest.items():
        metadata[f"{name}: files"] = len(listing.files)
        metadata[f"{name}: preview"] = preview(
            {"file": file.name, "id": file.source_id, "bytes": file.size} for file in listing.files
        )
    return Made(_listed(run.manifest), metadata)


def raw_files(results: "Results") -> Made:
    """The files, checked against their manifest. One row is a file with its MD5, the key of its features."""
    run = results.run
    files = [file for listing in run.files.values() for file in listing.files]
    metadata = {
        "files": len(files),
        "megabytes": round(sum(file.size for file in files) / 1e6, 1),
        "preview": preview({"file": file.name, "md5": file.md5} for file in files),
        "left out": preview(vars(exclusion) for listing in run.files.values() for exclusion in listing.left_out),
    }
    unpacked = [file.path for file in files if file.path.is_relative_to(run.store.root) and run.store.has(file.path)]
    return Made([_listed(run.files), [spec.kind for spec in run.study.modalities.values()]], metadata, unpacked)


def omics_matrices(results: "Results") -> Made:
    """Omics values as measured, and scores from other models. One row is an aliquot with all its features."""
    return _features(results, "omics")


def clinical_features(results: "Results") -> Made:
    """Clinical variables as recorded. One row is a patient or a sample."""
    return _features(results, "clinical")


def radiograph_features(results: "Results") -> Made:
    """Shape and texture of a tumour. One row is a radiograph."""
    return _features(results, "radiographs")


def tile_features(results: "Results") -> Made:
    """Slides, tiled and encoded in one pass. One row is a tile with its feature vector, ours or imported."""
    return _features(results, "tiles")


def tile_index(results: "Results") -> Made:
    """Where the tiles are. One row is a tile of a slide, with its level-0 position."""
    from fusion_platform.modalities.tiles.modality import BagModality

    run = results.run
    bags = {name: modality for name, modality in run.modalities.items() if isinstance(modality, BagModality)}
    metadata: Metadata = {"modalities": len(bags)}
    for name, modality in bags.items():
        per_slide = modality.tile_index(run.features(name)).group_by("slide_id").len("tiles").collect()
        metadata[f"{name}: tiles"] = int(per_slide["tiles"].sum())
        metadata[f"{name}: preview"] = preview(per_slide.sort("slide_id").iter_rows(named=True))
    return Made([run.features(name).key for name in bags], metadata)


def cohort(results: "Results") -> Made:
    """Labels joined to the modalities. One row is a labelled sample that has data in at least one."""
    run = results.run
    metadata = {
        "samples": len(run.cohort.rows),
        "patients": run.cohort.table["patient_id"].n_unique(),
        f"by {run.outcome.group_word}": preview(run.cohort.counts(), 50),
        "plot": bar_chart(run.cohort.counts()),
        "left out": len(run.exclusions),
        "left out: preview": preview(map(vars, run.exclusions)),
    }
    return Made(_members(results), metadata)


def folds(results: "Results") -> Made:
    """Patient-wise splits. One row is a patient and the fold in which they are held out."""
    splits = results.run.splits
    sizes = ({"scheme": s.scheme, "fold": s.name, "training": len(s.train), "held out": len(s.test)} for s in splits)
    content = _members(results), [(s.scheme, s.name, sorted(s.train), sorted(s.test)) for s in splits]
    return Made(content, {"splits": len(splits), "patients": preview(sizes, 25)}, checks=results.cohort_checks)


def transfer_priors(results: "Results") -> Made:
    """What the studies that [transfer] names teach about each modality. One row is a study that gave patients."""
    from fusion_platform.pipeline.training.transfer import load_prior

    steps = results.run.priors
    outputs = complete(list(steps.values()), "Learning from other studies")
    rows = [
        {"modality": name, "study": study, "patients": count}
        for name, step in steps.items()
        for study, count in load_prior(step).patients.items()
    ]
    return Made([path.stem for path in outputs], {"donors": preview(rows, 50)}, outputs)


def external_cohorts(results: "Results") -> Made:
    """The cohorts to validate on, with their features. One row is a labelled sample of a new patient."""
    metadata: Metadata = {"cohorts": len(results.externals)}
    for one in results.externals:
        metadata[f"{one.name}: by {results.run.outcome.group_word}"] = preview(one.cohort.counts(), 50)
        metadata[f"{one.name}: left out"] = preview(map(vars, one.cohort.left_out))
        metadata |= {f"{one.name}: {name}": one.overlap_in_words(name) for name in one.pairings}
    outputs = [path for one in results.externals for path in one.outputs]
    return Made([one.key for one in results.externals], metadata, outputs)


def prospective_test(results: "Results") -> Made:
    """The champion on newly labelled patients, before any model has trained on them. One row is a sample's class."""
    from fusion_platform.pipeline.results.prospective import prospective_summary, summarise
    from fusion_platform.workflows import champion

    run = results.run
    scored = champion.prospective_test(run)
    metadata = champion_scores(scored)
    if not scored.skipped:
        figures = summarise(run, scored.rows)
        metadata |= {name: figures[name] for name in run.outcome.headline if figures.get(name) is not None}
    tests = prospective_summary(run)
    return Made(tests.rows(), metadata | {"all tests": preview(tests.reverse().iter_rows(named=True))})


def _features(results: "Results", family: "Family") -> Made:
    """Store the features of the study's modalities of one family, and describe them."""
    run, content, outputs = results.run, [], []
    metadata: Metadata = {"modalities": len(run.of_family(family))}
    for modality in run.of_family(family):
        name, features = modality.name, run.features(modality.name)
        content.append((name, features.key, features.items, features.left_out, run.files[name].left_out))
        outputs += features.outputs
        metadata[f"{name}: items"] = len(features.items)
        metadata[f"{name}: features"] = features.dimensions
        metadata[f"{name}: preview"] = preview({"item": item.name, "id": item.source_id} for item in features.items)
        if features.left_out:
            metadata[f"{name}: set aside"] = preview(map(vars, features.left_out))
        if notes := modality.notes(features):
            metadata[f"{name}: quality"] = preview(notes)
        if pictures := run.pictures[name].few(features, []):
            metadata[f"{name}: pictures"] = gallery(pictures)
    return Made(content, metadata, outputs)


def _listed(listings: dict[str, "Listing"]) -> Any:
    return [
        (name, [(f.name, f.size, f.md5, f.source_id, f.patient_id, f.sample_type) for f in got.files], got.left_out)
        for name, got in listings.items()
    ]


def _members(results: "Results") -> Any:
    found = results.run.cohort
    return found.outcome.columns, found.rows, found.members, found.same_person, found.warnings, results.run.exclusions

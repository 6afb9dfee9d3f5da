"""Stage 1: label-free features of the modalities that are tables."""

from typing import TYPE_CHECKING

import dagster as dg

from fusion_platform.defs.assets.sources import raw_files
from fusion_platform.defs.metadata import Metadata, gallery, labelled, preview
from fusion_platform.defs.partitions import cancer_types
from fusion_platform.defs.resources import Studies, StudiesParam

if TYPE_CHECKING:
    from fusion_platform.modalities.base import Family


def extract(studies: Studies, cancer_type: str, family: "Family") -> Metadata:
    """Store the features of the study's modalities of one family, and describe them."""
    run = studies.run(cancer_type)
    metadata: Metadata = {"modalities": len(run.of_family(family))}
    for modality in run.of_family(family):
        name, features = modality.name, run.features(modality.name)
        studies.outputs += features.outputs
        metadata[f"{name}: items"] = len(features.items)
        metadata[f"{name}: features"] = features.dimensions
        metadata[f"{name}: preview"] = preview({"item": item.name, "id": item.source_id} for item in features.items)
        if features.left_out:
            metadata[f"{name}: set aside"] = preview(map(vars, features.left_out))
        if notes := modality.notes(features):
            metadata[f"{name}: quality"] = preview(notes)
        if pictures := run.pictures[name].few(features, []):
            metadata[f"{name}: pictures"] = gallery(pictures)
    return labelled(run, metadata)


def _features_asset(name: str, family: "Family", description: str) -> dg.AssetsDefinition:
    @dg.asset(name=name, description=description, partitions_def=cancer_types, group_name="cohort", deps=[raw_files])
    def features(context: dg.AssetExecutionContext, studies: StudiesParam) -> dg.MaterializeResult:
        return dg.MaterializeResult(metadata=extract(studies, context.partition_key, family))

    return features


omics_matrices = _features_asset(
    "omics_matrices",
    "omics",
    "Omics values as measured, and scores from other models. One row is an aliquot with all its features.",
)
clinical_features = _features_asset(
    "clinical_features", "clinical", "Clinical variables as recorded. One row is a patient or a sample."
)
radiograph_features = _features_asset(
    "radiograph_features", "radiographs", "Shape and texture of a tumour. One row is a radiograph."
)

"""Stage 1: slides and embeddings."""

from collections.abc import Iterator

import dagster as dg

from fusion_platform.defs.assets.features import extract
from fusion_platform.defs.assets.sources import raw_files
from fusion_platform.defs.metadata import Metadata, labelled, preview
from fusion_platform.defs.partitions import cancer_types
from fusion_platform.defs.resources import StudiesParam

tile_index = dg.AssetSpec(
    "tile_index",
    deps=[raw_files],
    partitions_def=cancer_types,
    description="Where the tiles are. One row is a tile of a slide, with its level-0 position.",
    skippable=True,
)
tile_features = dg.AssetSpec(
    "tile_features",
    deps=[tile_index],
    partitions_def=cancer_types,
    description="What the encoder sees. One row is a tile with its feature vector, ours or imported.",
    skippable=True,
)


@dg.multi_asset(specs=[tile_index, tile_features], group_name="cohort", can_subset=True)
def tiles(context: dg.AssetExecutionContext, studies: StudiesParam) -> Iterator[dg.MaterializeResult]:
    """Tiles and encodes each slide in one pass."""
    from fusion_platform.modalities.tiles.modality import BagModality

    features = extract(studies, context.partition_key, "tiles")
    run = studies.run(context.partition_key)
    index: Metadata = {"modalities": features["modalities"]}
    for name, modality in run.modalities.items():
        if isinstance(modality, BagModality):
            per_slide = modality.tile_index(run.features(name)).group_by("slide_id").len("tiles").collect()
            index[f"{name}: tiles"] = int(per_slide["tiles"].sum())
            index[f"{name}: preview"] = preview(per_slide.sort("slide_id").iter_rows(named=True))
    for spec, metadata in ((tile_index, labelled(run, index)), (tile_features, features)):
        if spec.key in context.selected_asset_keys:
            yield dg.MaterializeResult(asset_key=spec.key, metadata=metadata)

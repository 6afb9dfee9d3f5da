"""A slide's features as an HDF5 file, laid out as CLAM and TRIDENT have them."""

from pathlib import Path

import h5py

from fusion_platform.core.files import atomic
from fusion_platform.slides.embedding import Embedding


def write_features(folder: Path, stem: str, embedding: Embedding) -> None:
    """Write `<stem>.h5`, and beside it `<stem>.masks.jpg`, the thumbnail with its masks."""
    facts = embedding.facts
    with atomic(folder / f"{stem}.masks.jpg") as temporary:
        embedding.masks.save(temporary, "JPEG", quality=85)
    with atomic(folder / f"{stem}.h5") as temporary, h5py.File(temporary, "w") as file:
        file["features"], file["coords"] = embedding.features, embedding.coords
        file.attrs.update({key: value for key, value in facts.items() if value is not None})
        file["coords"].attrs.update(patch_size=facts["tile_size"], patch_size_level0=facts["tile_extent"])
        for name, column in embedding.index.items():
            file[f"index/{name}"] = column.astype("S") if column.dtype.kind == "U" else column

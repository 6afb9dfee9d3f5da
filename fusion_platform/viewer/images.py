"""The slides and radiographs of a run's samples, each under an id."""

from functools import lru_cache
from typing import Any

import polars as pl

from fusion_platform.core.files import read_json
from fusion_platform.core.keys import key_of
from fusion_platform.slides.formats import slide_stem
from fusion_platform.store import runs
from fusion_platform.viewer.published import NotFound, Run


@lru_cache(maxsize=8)
def images_of(run: Run) -> pl.DataFrame:
    """The `images` view with an `id`, which stays the same from run to run."""
    images = run.table("images").collect() if run.has("images") else _from_stored_files(run)
    ids = [key_of(row)[:16] for row in images.select("cohort", "modality", "sample_id", "item").iter_rows()]
    return images.with_columns(id=pl.Series(ids, dtype=pl.String))


def find_image(run: Run, image_id: str) -> dict[str, Any]:
    for image in images_of(run).filter(id=image_id).iter_rows(named=True):
        return image
    raise NotFound("The study's latest run has no such image.")


def _from_stored_files(run: Run) -> pl.DataFrame:
    """For a run of the first release, which kept all of a slide's files under one key, but not where the slide was."""
    bags = run.table("stored_files").filter(role="bag").join(run.table("members"), ["modality", "item"]).collect()
    rows = []
    for row in bags.iter_rows(named=True):
        key = row["path"].rpartition("/")[2].partition(".")[0]
        row |= {"slide_id": slide_stem(row["item"]), "tiles": row["path"]}
        if facts := read_json(run.store.path("slides", key, ".json")):
            row |= {"tiles": f"objects/tile_index/{key}.parquet", "masks": f"objects/masks/{key}.jpg"}
            row |= {"picture": f"objects/thumbnails/{key}.jpg", "mpp": facts["scan_mpp"]}
            row |= {"width": facts["width"], "height": facts["height"]}
        rows.append(row)
    return pl.DataFrame(rows, runs.RUN_SCHEMAS["images"])

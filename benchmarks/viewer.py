"""`fusion view` on a huge slide and a large study, in Chromium: `python -m benchmarks.viewer`.

All is synthetic. The run's tables are written directly, since no model is needed to time their reading.
`--jpeg2000` stores the slide so, and not as JPEG.
"""

import os
import shutil
import subprocess
import sys
import time
from statistics import median

import httpx
import numpy as np
import polars as pl
import tifffile

from benchmarks.timing import SCRATCH, emptied, skip, timed, use_empty_home
from fusion_platform.demo.tissue import draw_slide
from fusion_platform.slides.deep_zoom import write_overview
from fusion_platform.store import runs, tables
from fusion_platform.store.objects import Store
from fusion_platform_tests.support.browser import open_page
from fusion_platform_tests.support.running import FUSION, free_port
from fusion_platform_tests.support.slides import CODECS
from fusion_platform_tests.support.web_ui import answers, wait_for

EXTENT, MPP, FILE_TILE, MODEL_TILE = (100_000, 80_000), 0.25, 240, 1024
PATIENTS, SCORED_SLIDES, TRIES = 10_000, 300, 5
CLASSES, MODELS = ["LUAD", "LUSC", "normal"], ["rna", "mirna", "slide", "fused"]
RANDOM = np.random.default_rng(0)

# Each gives the milliseconds until the frame after the change has been drawn.
DRAWN = "await new Promise(done => requestAnimationFrame(() => setTimeout(done)));"
FIRST_VIEW = f"""async () => {{
  const isShown = () => document.querySelector(".tissue img") && document.querySelector(".values canvas")
    && !document.querySelector(".tissue img:not(.leaflet-tile-loaded)");
  while (!isShown()) await new Promise(done => setTimeout(done, 5));
  {DRAWN} return performance.now();
}}"""
FILTER = f"""async ([name, value]) => {{
  const start = performance.now(), field = document.querySelector(`[name=${{name}}]`);
  const changed = new Promise(done => new MutationObserver(done).observe(field.closest("main"), {{childList: true}}));
  field.value = value;
  field.dispatchEvent(new Event("input", {{bubbles: true}}));
  await changed;
  {DRAWN} return performance.now() - start;
}}"""


def write_huge_slide(path, codec, extent=EXTENT):
    """An Aperio pyramid in which every tile is the same stored one. Each is still decoded when it is asked for."""
    compression, photometric, compress = CODECS[codec]
    stored = compress(draw_slide({"LUSC": 1.0}, RANDOM)[:FILE_TILE, :FILE_TILE].copy())
    with tifffile.TiffWriter(path) as file:
        for factor in (1, 4, 16, 32):
            shape = extent[1] // factor, extent[0] // factor
            count = -(-shape[0] // FILE_TILE) * -(-shape[1] // FILE_TILE)
            file.write(
                iter([stored, *[b""] * (count - 1)]),
                shape=(*shape, 3),
                dtype=np.uint8,
                tile=(FILE_TILE, FILE_TILE),
                compression=compression,
                compressionargs={"outcolorspace": photometric} if compression == 7 else None,
                photometric=photometric,
                description=f"Aperio Image Library (synthetic)\n|MPP = {MPP}",
                metadata=None,
            )
    with tifffile.TiffFile(path, mode="r+") as file:
        for page in file.pages:
            for tag in (page.tags["TileOffsets"], page.tags["TileByteCounts"]):
                tag.overwrite([tag.value[0]] * tag.count)


def cohort(patients=PATIENTS):
    ids = pl.format("P{}", pl.int_range(patients).cast(pl.String).str.zfill(5))
    return pl.select(sample_id=ids, patient_id=ids).with_columns(
        label=pl.Series(RANDOM.choice(CLASSES, patients)),
        site=pl.Series(RANDOM.integers(0, 40, patients)).cast(pl.String),
        fold=(pl.int_range(patients) % 10).cast(pl.String),
        scheme=pl.lit("cv"),
        scored=True,
    )


def class_tables(samples, slide, store, extent=EXTENT, slides=SCORED_SLIDES):
    predictions, (width, height) = [], extent
    for model in MODELS:
        scores = RANDOM.dirichlet([1] * 3, len(samples)) + 0.5 * (samples["label"].to_numpy()[:, None] == CLASSES)
        rows = samples.with_columns(model=pl.lit(model), predicted=pl.Series(CLASSES).gather(scores.argmax(axis=1)))
        predictions += [
            rows.with_columns(pl.lit(name).alias("class"), probability=scores[:, column] / 1.5)
            for column, name in enumerate(CLASSES)
        ]
    y, x = np.indices((height // MODEL_TILE, width // MODEL_TILE)).reshape(2, -1) * MODEL_TILE
    tiles = pl.DataFrame({"x": x, "y": y, "size": MODEL_TILE}).with_row_index("tile")
    store.ensure(store.path("tile_index", "grid"), tiles.write_parquet)
    scored = samples.head(slides).select("sample_id", "fold", slide_id="sample_id", modality=pl.lit("slide"))
    heat = tiles.with_columns(probability=RANDOM.random(len(tiles)), attention=RANDOM.random(len(tiles)))
    image = {"tiles": "objects/tile_index/grid.parquet", "source": str(slide), "source_size": slide.stat().st_size}
    image |= {"width": width, "height": height, "mpp": MPP}
    return {
        "predictions": pl.concat(predictions),
        "images": scored.with_columns(item="slide_id", **{name: pl.lit(value) for name, value in image.items()}),
        "tile_predictions": pl.concat(
            scored.lazy()
            .join(heat.lazy(), how="cross", maintain_order="left_right")
            .with_columns(pl.lit(name).alias("class"))
            for name in CLASSES
        ),
    }


def survival_tables(samples):
    followed = samples.with_columns(time=RANDOM.exponential(40, PATIENTS), event=RANDOM.integers(0, 2, PATIENTS))
    rows = pl.concat(followed.with_columns(model=pl.lit(model), risk=RANDOM.normal(size=PATIENTS)) for model in MODELS)
    group = pl.when(pl.col("risk") > 0).then(pl.lit("high risk")).otherwise(pl.lit("low risk"))
    return {"risks": rows.with_columns(risk_group=group, time_unit=pl.lit("months"))}


def publish(store, outcome, samples, own):
    parts = own | {"samples": samples, "feature_sets": pl.DataFrame({"modality": MODELS[:-1]})}
    for name, rows in parts.items():
        schema = runs.all_schemas()[name]
        filled = pl.concat([pl.LazyFrame(schema=schema), rows.lazy()], how="diagonal_relaxed")
        tables.write_tables(store, outcome, "run", {name: filled.select(list(schema))})
    row = {"cancer_type": outcome, "run_key": "run", "outcome": outcome, "report": str(store.root / "none.html")}
    runs.publish(store, row | {"model_version": 1, "promotion": "champion", "synthetic": True})


def show(what, times, target=None):
    verdict = "" if not target else f"target {target} ms: {'met' if max(times) <= target else 'MISSED by the slowest'}"
    print(f"{what:<52} median {median(times):>6.0f} ms, slowest of {len(times):>3} {max(times):>6.0f} ms  {verdict}")


def milliseconds(client, address):
    start = time.perf_counter()
    client.get(address).raise_for_status()
    return 1000 * (time.perf_counter() - start)


def time_filters(page, client):
    for outcome in ("class", "survival"):
        show(f"{outcome}: the first request for its patients", [milliseconds(client, f"/studies/{outcome}")])
        page.goto(f"{client.base_url}/studies/{outcome}")
        changes = [
            ("show", "wrong"),
            ("show", "doubtful"),
            ("site", "7"),
            ("site", ""),
            ("fold", "3"),
            ("search", "p01"),
        ]
        changes += [(name, "") for name in ("search", "fold", "show")]
        show(
            f"{outcome}: a filter, from the change to the drawn rows", [page.evaluate(FILTER, c) for c in changes], 300
        )


def time_slide(page, client):
    views = []
    for number in range(TRIES):  # each is a slide that the server has not opened
        page.goto(f"{client.base_url}/studies/class/patient?fold={number}&sample=P0000{number}")
        address = page.get_by_role("link", name="Open the slide").get_attribute("href")
        page.goto(f"{client.base_url}{address}", wait_until="commit")
        views.append(page.evaluate(FIRST_VIEW))
        page.wait_for_load_state("networkidle")
    show("A slide's first view, with its heatmap", views, 2000)
    page.goto("about:blank")
    for halvings in range(8):
        across, down = (-(-side // (512 * 2**halvings)) for side in EXTENT)
        places = (divmod(place, across) for place in RANDOM.permutation(across * down)[:25])
        squares = [f"{address.partition('?')[0]}/squares/{halvings}/{column}/{row}.jpg" for row, column in places]
        show(f"A 512 px tile at 1:{2**halvings}, over HTTP", [milliseconds(client, square) for square in squares], 100)


def main():
    if not shutil.which("chromium"):
        skip("Chromium is not on PATH.")
    folder = emptied(SCRATCH / "viewer")
    use_empty_home(folder / "home")
    write_huge_slide(slide := folder / "huge.svs", "j2k rgb" if "--jpeg2000" in sys.argv else "rgb")
    store, samples = Store.open(), cohort()
    publish(store, "class", samples, class_tables(samples, slide, store))
    publish(store, "survival", samples, survival_tables(samples))
    address = f"http://127.0.0.1:{(port := free_port())}"
    with subprocess.Popen([*FUSION, "view", "--port", str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: answers(address), 60)
            with open_page() as page, httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                time_filters(page, client)
                time_slide(page, client)
        finally:
            server.terminate()
    took = timed(write_overview, slide, MPP, overview := folder / "overview.tif")
    print(f"Its overview, were it streamed: {took.cpu:.1f} processor seconds, {overview.stat().st_size / 1e6:.0f} MB")
    print(f"Load on the {os.cpu_count()} cores: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()

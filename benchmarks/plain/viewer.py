"""Patients, and a slide's squares and heatmap, behind FastAPI: `python -m benchmarks.plain.viewer FOLDER PORT`.

The squares are OpenSlide's Deep Zoom tiles, as in its own example server. It has no pages but the list.
"""

import io
import sys
from functools import cache
from pathlib import Path

import openslide
import pandas as pd
import uvicorn
from fastapi import FastAPI, Response
from openslide.deepzoom import DeepZoomGenerator

app, folder = FastAPI(), Path(sys.argv[1])


@cache
def answers():
    """Each model's call, with the patients whose own class is least likely first."""
    rows = pd.read_parquet(folder / "predictions.parquet")
    own = rows[rows["class"] == rows["label"]].set_index("sample_id")
    fused = own[own["model"] == "fused"].sort_values("probability")
    return fused[["label", "site", "fold", "probability"]].join(own.pivot(columns="model", values="predicted"))


@cache
def pyramid(name):
    return DeepZoomGenerator(openslide.OpenSlide(folder / "slide.svs"), tile_size=512, overlap=0)


@app.get("/studies/class")
def patients(show: str = ""):
    rows = answers()[answers()["fused"] != answers()["label"]] if show == "wrong" else answers()
    return Response(rows.head(100).to_html(), media_type="text/html")


@app.get("/slides/{name}/layers.json")
def layers(name: str):
    columns = ["class", "x", "y", "probability", "attention"]
    rows = pd.read_parquet(folder / "tile_predictions.parquet", columns=columns, filters=[("slide_id", "==", name)])
    wide = rows.pivot(index=["x", "y", "attention"], columns="class", values="probability").reset_index()
    return Response(wide.to_json(orient="split", index=False, double_precision=4), media_type="application/json")


@app.get("/slides/{name}/squares/{halvings}/{column}/{row}.jpg")
def square(name: str, halvings: int, column: int, row: int):
    picture, file = pyramid(name).get_tile(pyramid(name).level_count - 1 - halvings, (column, row)), io.BytesIO()
    picture.save(file, "jpeg", quality=90, subsampling="4:4:4")
    return Response(file.getvalue(), media_type="image/jpeg")


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning")

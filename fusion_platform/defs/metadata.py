"""Turns results into what the web UI shows beside an asset."""

import base64
import mimetypes
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import dagster as dg

from fusion_platform.core.viewer_address import study_address

if TYPE_CHECKING:
    from fusion_platform.modalities.data import Picture
    from fusion_platform.pipeline.study_run import StudyRun
    from fusion_platform.workflows.champion import ChampionScores

Metadata = dict[str, Any]


def labelled(run: "StudyRun", metadata: Metadata) -> Metadata:
    """The metadata, marked if the study is synthetic."""
    return {"data": "synthetic", **metadata} if run.study.synthetic else metadata


def in_viewer(run: "StudyRun") -> Metadata:
    """A link to the study's patients and slides, which shows its latest finished run."""
    return {"viewer": dg.MetadataValue.url(study_address(run.study.cancer_type))}


def preview(rows: Iterable[Mapping[str, Any]], most: int = 10) -> dg.MetadataValue:
    """A table, whose cells the web UI shows as plain text."""
    records = [dg.TableRecord({name: _cell(value) for name, value in row.items()}) for row in islice(rows, most)]
    return dg.MetadataValue.table(records) if records else dg.MetadataValue.text("none")


def champion_scores(scored: "ChampionScores") -> Metadata:
    """A row for each sample that the champion scored, or why there is none."""
    if scored.skipped:
        return {"samples": 0, "why none": scored.skipped}
    is_called = scored.rows["class"] == scored.rows["predicted"]
    calls = (scored.rows.filter(is_called) if is_called.any() else scored.rows).sort("sample_id")
    shown = calls.select("sample_id", "label", "predicted", "probability", "modalities").iter_rows(named=True)
    return {"samples": len(calls), "model version": calls["model_version"][0], "preview": preview(shown, 25)}


def plot(png: bytes) -> dg.MetadataValue:
    return dg.MetadataValue.md(_image(png, "image/png"))


def bar_chart(rows: list[dict[str, Any]]) -> dg.MetadataValue:
    import polars as pl

    from fusion_platform.evaluation import plots

    return plot(plots.png(plots.bars, pl.DataFrame(rows)))


def gallery(pictures: Iterable["Picture"], most: int = 4) -> dg.MetadataValue:
    parts = [
        f"{_literal(picture.caption)}\n\n{_image(picture.path.read_bytes(), mimetypes.guess_type(picture.path)[0])}"
        for picture in islice(pictures, most)
    ]
    return dg.MetadataValue.md("\n\n".join(parts) or "none")


def links(titles: Mapping[str, str]) -> dg.MetadataValue:
    return dg.MetadataValue.md("\n".join(f"- [{_literal(title)}]({url})" for url, title in titles.items()))


def _image(content: bytes, media_type: str | None) -> str:
    return f"![picture](data:{media_type};base64,{base64.b64encode(content).decode()})"


def _literal(text: str) -> str:
    return re.sub(r"([^\w\s]|_)", r"\\\1", text)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if value is None or isinstance(value, str | int) else str(value)

"""Every slide's masks and heatmap, on pages beside the report, which stays small enough to mail."""

from dataclasses import dataclass
from pathlib import Path

from fusion_platform.modalities.data import Picture
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.report.page import image_of, render
from fusion_platform.study.schema import Study

SLIDES_PER_PAGE = 50
"""Each page holds its pictures, because MLflow's UI shows an HTML file without the files beside it."""


@dataclass(frozen=True)
class SlidePage:
    file: str
    modality: str
    slides: list[tuple[str, list[Picture]]]

    @property
    def title(self) -> str:
        return f"{self.modality}: {self.slides[0][0]} to {self.slides[-1][0]}"

    def write(self, study: Study, path: Path) -> None:
        slides = [(name, list(map(image_of, pictures))) for name, pictures in self.slides]
        path.write_text(render("slides.html", study=study, title=self.title, slides=slides), encoding="utf-8")


def slide_pages(results: Results) -> list[SlidePage]:
    """In the order of the slides' ids, so that a page's title says which it has."""
    run = results.run
    pages: list[SlidePage] = []
    for name, pictures in run.pictures.items():
        slides = pictures.of_slides(run.features(name), run.folds(name, run.splits))
        for start in range(0, len(slides), SLIDES_PER_PAGE):
            pages.append(SlidePage(f"slides-{len(pages) + 1}.html", name, slides[start : start + SLIDES_PER_PAGE]))
    return pages

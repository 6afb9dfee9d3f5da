"""What the first page says of each study."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from html.parser import HTMLParser
from pathlib import Path

from fusion_platform.store.objects import Store
from fusion_platform.store.runs import published_keys
from fusion_platform.study.loading import recorded_keys
from fusion_platform.viewer.published import Run, latest_run
from fusion_platform.workflows import freshness


@dataclass
class Headline:
    title: str
    verdict: list[str] = field(default_factory=list)
    """The report's, by paragraph. Empty if the report is gone."""


@dataclass(frozen=True)
class Listed:
    key: str
    state: str
    run: Run | None
    """None until one has finished."""


def list_studies(store: Store) -> list[Listed]:
    finished = published_keys(store)
    return [
        Listed(key, _state(key, key in finished), latest_run(store, key) if key in finished else None)
        for key in sorted({*finished, *recorded_keys()})
    ]


def headline(run: Run) -> Headline:
    return _read_headline(run.report, run.key) if run.store.has(run.report) else Headline(run.key)


def champion(run: Run) -> str:
    latest, promotion = run.row["model_version"], run.row["promotion"]
    if promotion == "champion":
        return f"Version {latest}, whose results these are."
    if "champion_version" in run.row:
        served = f"Version {run.row['champion_version']}" if run.row["champion_version"] else "None"
    else:
        served = "See `fusion models list`"
    standing = "the challenger" if promotion == "challenger" else "not served"
    return f"{served}. These are the results of version {latest}, which is {standing}: {run.row['promotion_reason']}"


def report_files(run: Run) -> dict[str, Path]:
    """The report and the files that it links to, by their names there."""
    folder = run.report.parent
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("[!.]*")}
    return {name: path for name, path in found.items() if path.is_file() and not path.is_symlink()}


def _state(key: str, has_finished: bool) -> str:
    with suppress(OSError):  # a home that is only read cannot be locked
        if freshness.is_running(key):
            return "Running"
    if freshness.has_finished_last_attempt(key):
        return "Finished" if has_finished else "Not run yet"
    return "Its last run failed" if freshness.last_attempt(key)["state"] == "failed" else "Its last run did not finish"


@lru_cache(maxsize=64)
def _read_headline(report: Path, key: str) -> Headline:
    reader = _HeadlineReader()
    with report.open(encoding="utf-8") as file:
        while not reader.is_done and (text := file.read(16_384)):
            reader.feed(text)
    return Headline(reader.title.strip() or key, reader.paragraphs)


class _HeadlineReader(HTMLParser):
    """Takes the title and the verdict from the top of a report, where every release has put them."""

    def __init__(self) -> None:
        super().__init__()
        self.title, self.is_done = "", False
        self.paragraphs: list[str] = []
        self._within: str | None = None
        self._in_verdict = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._in_verdict |= ("id", "verdict") in attrs
        if tag == "h1" or (tag == "p" and self._in_verdict):
            self._within = tag
            self.paragraphs += [""] * (tag == "p")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._within:
            self._within = None
        if tag == "section" and self._in_verdict:
            self._in_verdict, self.is_done = False, True

    def handle_data(self, data: str) -> None:
        if self._within == "h1":
            self.title += data
        elif self._within:
            self.paragraphs[-1] += data

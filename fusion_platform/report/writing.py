"""Puts the report together, and writes it with its tables, its figures and its pages of slides beside it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from fusion_platform.core.files import atomic
from fusion_platform.core.home import fusion_home
from fusion_platform.core.spreadsheets import write_csv
from fusion_platform.evaluation.blocks import Block, Image, Table
from fusion_platform.execution.meanwhile import on_other_cores
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.report import evidence, external, performance
from fusion_platform.report.checklist import checklist
from fusion_platform.report.figures import figure_files
from fusion_platform.report.learning_curve import learning_curve
from fusion_platform.report.methods import methods
from fusion_platform.report.page import Page
from fusion_platform.report.slide_pages import slide_pages
from fusion_platform.report.verdict import verdict

SECTIONS: dict[str, Callable[[Results], list[Block]] | None] = {
    "Cohort": evidence.cohort,
    "Results": performance.held_out,
    "Other sites and new patients": performance.elsewhere,
    "External cohorts": external.cohorts,
    "Fusion": performance.fusion,
    "Learning curve": learning_curve,
    "Calibration": None,
    "Subgroups": performance.subgroups,
    "Signatures and features": evidence.features,
    "Wrong calls": None,
    "Doubtful samples": None,
    "Images": evidence.pictures,
    "Methods": methods,
    "Reporting checklist": checklist,
    "Exclusions and quality": evidence.exclusions,
    "Provenance": evidence.provenance,
}
"""The outcome adds its own blocks to any of them."""


def report(results: Results, meanwhile: Callable[[], object] = lambda: None) -> Path:
    """The run's report, written unless it is there. `meanwhile` is called while other cores draw its plots."""
    path = fusion_home() / "reports" / results.run.study.cancer_type / results.key[:12] / "report.html"

    def write(temporary: Path) -> None:
        page = _page(results, meanwhile)
        tables = {"checks": results.tables["checks"].collect()} | {table.name: table.data for table in page.tables}
        tables["verdict"] = pl.DataFrame({"paragraph": page.verdict})
        for name, rows in tables.items():
            _write_table(path.with_name(f"{name}.csv"), rows)
        for name, content in figure_files(page.images):
            with atomic(path.parent / name) as figure:
                figure.write_bytes(content)
        temporary.write_text(page.render(), encoding="utf-8")

    results.run.store.ensure(path, write)
    for part in slide_pages(results):
        results.run.store.ensure(path.with_name(part.file), partial(part.write, results.run.study))
    return path


def _page(results: Results, meanwhile: Callable[[], object]) -> Page:
    study, outcome, sections = results.run.study, results.run.outcome, {}
    with on_other_cores() as start:
        own = {title: _with_plots(blocks, start) for title, blocks in outcome.blocks(results.evaluation).items()}
        for title, section in SECTIONS.items():
            blocks = _with_plots(section(results) if section else [], start) + own.get(title, [])
            if blocks := [block for block in blocks if not (isinstance(block, Table) and block.shown.is_empty())]:
                sections[title] = blocks
        meanwhile()
        sections = {title: _with_plots(blocks, lambda drawn: drawn()) for title, blocks in sections.items()}
    name, heading = study.title or study.cancer_type, results.evaluation.heading
    return Page(
        name, study.synthetic, verdict(results), study.note, results.checks, heading, outcome.group_word, sections
    )


def _with_plots(blocks: list[Block], change: Callable[[Any], Any]) -> list[Block]:
    """The blocks, with `change` applied to each plot that is yet to be drawn."""
    return [
        replace(block, content=change(block.content)) if isinstance(block, Image) and callable(block.content) else block
        for block in blocks
    ]


def _write_table(path: Path, rows: pl.DataFrame) -> None:
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, rows.columns, rows.iter_rows())

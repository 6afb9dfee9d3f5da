"""Writes study-file.md from the study file's schema: `python -m docs.generate`."""

import inspect
import json
import pkgutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from fusion_platform.learners.selection.rankings import SELECTIONS
from fusion_platform.learners.tabular.methods import REDUCTIONS
from fusion_platform.omics.methods import NORMALIZATIONS
from fusion_platform.outcomes.base import find_outcome
from fusion_platform.study.external import ExternalSpec
from fusion_platform.study.fields import Choice, Section
from fusion_platform.study.kinds.tables import TableSpec
from fusion_platform.study.schema import Study
from fusion_platform.study.source import SourceSpec

PAGE = Path(__file__).with_name("study-file.md")
INTRODUCTION = """# Study file reference

A study is one TOML file, and this page lists every key and method that it may name. [The tutorial](tutorial.md) and
[Your own cohort](own-cohort.md) have whole examples. `make docs` generates this page from the schema.

Paths are relative to the file, and `$VARIABLES` and `~` expand in them. Unknown keys are errors. A method is written
`"svm"`, or `{ method = "svm", folds = 3 }` with settings."""
METHODS = {
    "Normalizations": NORMALIZATIONS,
    "Selections": SELECTIONS,
    "Reductions": REDUCTIONS,
}
for name, suffix in {"class": "", "survival": ", for survival", "continuous": ", for amounts"}.items():
    METHODS |= {
        f"Learners for tables{suffix}": find_outcome(name).learners,
        f"Learners for slides and embeddings{suffix}": find_outcome(name).bag_learners,
        f"Fusion rules{suffix}": find_outcome(name).rules,
    }


def page() -> str:
    parts = [INTRODUCTION, *_section("Top level", Study, {"modalities"})]
    parts += _section("`[modalities.NAME]`, of any kind", SourceSpec, set())
    parts += _section(
        "Expression, methylation, table, clinical and radiographs", TableSpec, set(SourceSpec.model_fields)
    )
    for kind, spec in sorted(SourceSpec.kinds.items()):
        shared = TableSpec if issubclass(spec, TableSpec) else SourceSpec
        parts += _section(f'`kind = "{kind}"`', spec, set(shared.model_fields))
    for title, table in METHODS.items():
        parts += [f"## {title}", _table(["Method", "Settings", "What it is"], _methods(table))]
    return "\n\n".join(parts) + "\n"


def _section(title: str, model: type[BaseModel], skipped: set[str]) -> Iterator[str]:
    rows, tables = [], []
    for name, field in model.model_fields.items():
        inner = [kind for kind in _leaves(field.annotation) if inspect.isclass(kind) and issubclass(kind, Section)]
        if name in skipped:
            continue
        if model is Study and inner:
            tables += _section(f"`[{name}{'.NAME' * (get_origin(field.annotation) is dict)}]`", inner[0], set())
            continue
        rows.append([f"`{field.alias or name}`", _default(field), _meaning(field)])
        for kind in inner if model is not ExternalSpec else ():  # whose tables have sections of their own
            own = {key: value for key, value in kind.model_fields.items() if key not in Choice.model_fields}
            rows += [[f"`{name}.{key}`", _default(value), _meaning(value)] for key, value in own.items()]
    yield f"## {title}"
    yield _table(["Key", "Default", "Meaning"], rows) if rows else inspect.getdoc(model) or ""
    yield from tables


def _leaves(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) in (None, Literal):
        yield annotation
    else:
        for argument in get_args(annotation):
            yield from _leaves(argument)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    value = value.method if isinstance(value, Choice) else value
    return "" if value in (None, (), [], {}) or isinstance(value, Section) else f"`{json.dumps(value)}`"


def _meaning(field: FieldInfo) -> str:
    text = " ".join((field.description or "").split())
    words = [word for leaf in _leaves(field.annotation) if get_origin(leaf) is Literal for word in get_args(leaf)]
    unsaid = any(isinstance(word, str) and word not in text for word in words)
    return text + f" One of {', '.join(f'`{word}`' for word in words)}." * unsaid


def _methods(table: Mapping[str, str]) -> list[list[str]]:
    rows = []
    for name, path in table.items():
        part = pkgutil.resolve_name(path)
        settings = [
            f"`{key}`" if parameter.default in (None, parameter.empty) else f"`{key} = {json.dumps(parameter.default)}`"
            for key, parameter in inspect.signature(part).parameters.items()
            if key != "seed"
        ]
        summary = (inspect.getdoc(part) or "").split("\n\n")[0]
        rows.append([f"`{name}`", ", ".join(settings), " ".join(summary.split())])
    return rows


def _table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""Says what is wrong with a study file, in the file's own terms."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from pydantic import BaseModel

from fusion_platform.study.schema import Study
from fusion_platform.study.source import SourceSpec

_TOML_HINTS = {
    "[\u2018\u2019\u201c\u201d]": 'Use straight quotation marks: "like this".',
    "[\xa0\u200b\u2028]": "The line holds an invisible special space. Type it again.",
    r'"[^"]*\\': "Write paths with forward slashes.",
    r"=\s*(True|False|TRUE|FALSE|yes|no)\s*$": "Write true or false, in lower case.",
    r"=\s*\d+,\d+\s*$": "Write numbers with a decimal point and no thousands separator.",
    r"""=\s*\[?\s*(?!true|false)[^\s"'\[{\d+-]""": "Put text in quotation marks.",
    r"^\s*[\w.-]+\s*:": "Write `key = value`.",
    r"^\s*(;|//)": "Start a comment with #.",
}


def describe_syntax(error: tomllib.TOMLDecodeError, text: str) -> str:
    """A TOML syntax error with the line at fault, and a hint if it is a common mistake."""
    place = re.search(r"at line (\d+)", str(error))
    if not place:
        return f"{error}."
    line = text.split("\n")[int(place[1]) - 1].strip(" \t")
    hint = next((hint for pattern, hint in _TOML_HINTS.items() if re.search(pattern, line)), "")
    if re.search("overwrite|twice", str(error)):
        hint = "It is given twice. Keep one."
    return f"{error}:\n  {line[:200]}\n{hint}".strip()


def describe_fault(fault: Any) -> str:
    """One line for one of pydantic's errors."""
    place = [str(part) for part in fault["loc"] if not str(part).startswith("<")]
    tag = 4 if place[:1] == ["external"] else 2  # where pydantic puts a modality's kind
    kind = place.pop(tag) if len(place) > tag and place[tag - 2] == "modalities" else None
    return f"  {'.'.join(place)}: {_message(fault, place, kind)}" if place else f"  {_message(fault, place, kind)}"


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """The end of a message that suggests the closest option, or "" if none is close."""
    by_case = {option.lower(): option for option in options}
    close = difflib.get_close_matches(word.strip().lower(), by_case, n=1, cutoff=0.7)
    return f"; did you mean {by_case[close[0]]!r}?" if close else ""


def _message(fault: Any, place: list[str], kind: str | None) -> str:
    given, context = fault["input"], fault.get("ctx", {})
    match fault["type"]:
        case "extra_forbidden":
            return f"unknown key{_advice_on_key(place, kind)}"
        case "missing":
            return "is required"
        case "union_tag_not_found":
            return "needs a `kind`"
        case "union_tag_invalid":
            options = re.findall(r"'(.*?)'", context["expected_tags"])
            advice = did_you_mean(context["tag"], options) or f"; choose from {', '.join(options)}"
            return f"unknown kind {context['tag']!r}{advice}"
        case "literal_error":
            advice = did_you_mean(str(given), re.findall(r"'(.*?)'", context["expected"]))
            return f"must be {context['expected']}, not {given!r}{advice}"
        case "value_error":
            return str(context["error"])
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"must be a table, written [{'.'.join(place)}], not {given!r:.60}"
        case "tuple_type" | "list_type":
            return f"must be a list, written [...], not {given!r:.60}"
        case "string_type" | "path_type":
            return f"must be text in quotation marks, not {given!r:.60}"
    return f"{fault['msg'].replace('Input should', 'must')} (it is {given!r:.60})"


def _advice_on_key(place: list[str], kind: str | None) -> str:
    *tables, key = place
    models = [Study]
    for table in tables:
        # A name that is no field is the user's own, as a modality's is.
        inner = [m for model in models if (f := model.model_fields.get(table)) for m in _models_in(f.annotation)]
        models = inner or models
    if kind and tables[-2] == "modalities":
        models = [model for model in models if kind in get_args(model.model_fields["kind"].annotation)]
    known = sorted({name for model in models for name in model.model_fields})
    if tables and key in Study.model_fields:
        return "; it belongs at the top of the file, above the first [table]"
    for name, field in Study.model_fields.items():
        if name not in (*tables, "external") and any(
            key in model.model_fields for model in _models_in(field.annotation)
        ):
            return f"; it belongs under [{'modalities.NAME' if name == 'modalities' else name}]"
    return did_you_mean(key, known) or f"; the keys here are {', '.join(known)}"


def _models_in(annotation: Any) -> Iterator[Any]:
    if annotation is SourceSpec:
        yield from SourceSpec.kinds.values()
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)

"""Reads the body of a request for predictions, in each form that MLflow's scoring server takes."""

import io
import json
from collections.abc import Callable
from typing import Any

import pandas as pd
from pydantic_core import from_json

from fusion_platform.core.errors import FusionError, some_of

SWITCHES = ("correct", "explain")
_JSON_FORMS = ("inputs", "instances", "dataframe_records", "dataframe_split")

Asked = tuple[Any, dict[str, bool]]
"""The samples, as `Predictor.cases` takes them, and those of the `SWITCHES` that were given."""


def _from_json(body: bytes) -> Asked:
    encoding = json.detect_encoding(body)  # Windows' tools write a byte order mark, or UTF-16
    # A genome has more names than the parser's cache holds.
    request = from_json(body if encoding == "utf-8" else body.decode(encoding), cache_strings=False)
    forms = [form for form in _JSON_FORMS if form in request] if isinstance(request, dict) else []
    if len(forms) != 1:
        raise FusionError(f"Send a JSON object with exactly one of: {', '.join(_JSON_FORMS)}.")
    given = request[forms[0]]
    return _from_split(given) if forms == ["dataframe_split"] else _records(given), _switches(request.get("params"))


def _records(given: Any) -> Any:
    """In place of a list of samples there may be one sample, or a list for each column."""
    if isinstance(given, dict) and given and all(isinstance(column, list) for column in given.values()):
        if len(set(map(len, given.values()))) > 1:
            raise FusionError("The columns differ in length. Send a list of samples.")
        return [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]
    return given


def _from_split(given: Any) -> list[dict[str, Any]]:
    match given:
        case {"columns": [*names], "data": [*rows]} if all(isinstance(name, str) for name in names) and all(
            isinstance(row, list) and len(row) == len(set(names)) == len(names) for row in rows
        ):
            return [dict(zip(names, row, strict=True)) for row in rows]
    raise FusionError("dataframe_split takes `columns`, a list of distinct names, and `data`, a list of rows as long.")


def _switches(params: Any) -> dict[str, bool]:
    if params is None:
        return {}
    if not isinstance(params, dict):
        raise FusionError('`params` is an object, such as {"explain": true}.')
    if wrong := [name for name, value in params.items() if name not in SWITCHES or not isinstance(value, bool)]:
        raise FusionError(f"`params` takes {' and '.join(SWITCHES)}, each true or false. Check {some_of(wrong)}.")
    return params


def _from_csv(body: bytes) -> Asked:
    # Read as a row like the others, the header makes a longer row an error.
    names, *rows = pd.read_csv(io.BytesIO(body), header=None, dtype=str, na_filter=False).to_numpy().tolist()
    if len(set(names)) < len(names):
        raise FusionError("Two columns have the same name.")
    return [dict(zip(names, row, strict=True)) for row in rows], {}


READERS: dict[str, Callable[[bytes], Asked]] = {
    "application/json": _from_json,
    "text/csv": _from_csv,
    "application/vnd.apache.parquet": lambda body: (pd.read_parquet(io.BytesIO(body)), {}),
}
"""By content type. Each raises a `FusionError`, a `ValueError` or an `OSError` for a malformed body."""

"""Turns what a caller gives for a modality, files included, into its model's raw input."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.modalities.model import ModalityModel, Unread, loaded
from fusion_platform.sources.identity.barcodes import id_key, is_tumour, parse_barcode, patient_in

INPUT_ROOT = "FUSION_INPUT_ROOT"

Locate = Callable[[str], Path]
"""Says which file a path given as text means, or refuses it."""


@dataclass(frozen=True)
class Case:
    sample_id: str
    inputs: dict[str, Any]
    """Raw input by modality."""
    files: dict[str, list[str]] = field(default_factory=dict)
    """By modality, the names of the files that the input came from."""

    def has_read(self, name: str) -> bool:
        return name in self.inputs and not isinstance(self.inputs[name], Unread)

    @property
    def unread_size(self) -> float:
        return _unread_size(self.inputs.values())

    def loaded(self) -> "Case":
        """The case with its deferred inputs, such as slides, read into memory."""
        if not any(isinstance(raw, Unread) for raw in self.inputs.values()):
            return self
        inputs = {}
        for name, raw in self.inputs.items():
            with blamed_on(f"{name} of sample {self.sample_id}"):
                inputs[name] = loaded(raw)
        return replace(self, inputs=inputs)


def _unread_size(inputs: Iterable[Any]) -> float:
    return sum(raw.size for raw in inputs if isinstance(raw, Unread))


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Turn the errors that malformed input causes, in a library too, into a `FusionError` that names `place`."""
    try:
        yield
    except (FusionError, OSError) as error:
        raise FusionError(f"{place}: {str(error).rstrip('.')}.") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise FusionError(f"{place}: the input is not in a form that the model takes ({error}).") from error


def anywhere(text: str) -> Path:
    return Path(text).expanduser()


def under_input_root(text: str) -> Path:
    """Resolve a path that may have come over the network. Raises unless it is under the input root."""
    if not os.environ.get(INPUT_ROOT):
        raise FusionError(
            f"a path given as text is read only under the folder that {INPUT_ROOT} names, and that is not set. "
            "Send the values themselves or, in Python, a pathlib.Path"
        )
    root = Path(os.environ[INPUT_ROOT]).expanduser().resolve()
    path = Path(os.path.realpath(root / text))
    if not path.is_relative_to(root):
        raise FusionError(f"{text!r} is not under {INPUT_ROOT}")
    return path


def is_absent(given: Any) -> bool:
    """Whether an input is None, NaN, or an empty string or list."""
    if given is None or isinstance(given, str | list | tuple):
        return not given
    import pandas as pd  # the command line's input is all of the types above

    return pd.api.types.is_scalar(given) and pd.isna(given)


class Reader:
    """Reads one modality's input for one request, opening each file only once."""

    def __init__(self, model: ModalityModel, locate: Locate) -> None:
        self.model = model
        self.locate = locate
        self._options = set(list(inspect.signature(model.read).parameters)[1:])
        self._files: dict[str, dict[str, Any]] = {}
        self._ids: dict[int, dict[str, list[str]]] = {}

    def raw(self, given: Any, sample_id: str | None) -> Any:
        """The model's raw input from a path, `{"path": ..., OPTION: ...}` or a list of those. Other input passes."""
        if self._is_file(given):
            return self._from_file(given, sample_id)
        if isinstance(given, list | tuple) and all(map(self._is_file, given)):
            return self.pooled([self._from_file(file, sample_id) for file in given])
        return self.model.compact(given)

    def file_names(self, given: Any) -> list[str]:
        """Of what `raw` takes. Values have none."""
        files = given if isinstance(given, list | tuple) and self._is_file(given[0]) else [given]
        paths = (file["path"] if isinstance(file, Mapping) else file for file in files if self._is_file(file))
        return [Path(path).name for path in paths]

    def pooled(self, inputs: list[Any]) -> Any:
        """One sample's inputs, such as its slides, merged into one. Unread inputs stay unread."""
        if len(inputs) == 1:
            return inputs[0]
        if any(isinstance(raw, Unread) for raw in inputs):
            return Unread(lambda: self.model.pool(list(map(loaded, inputs))), _unread_size(inputs))
        return self.model.pool(inputs)

    def read(self, given: str | Path | Mapping[str, Any]) -> dict[str, Any]:
        """The raw input of every sample in a file, by sample id."""
        stated = given if isinstance(given, Mapping) else {"path": given}
        if unknown := set(stated) - {"path", "sample_id", *self._options}:
            raise FusionError(f"a file of this modality has no option {some_of(unknown)}")
        arguments = {
            name: self._existing(value) if isinstance(value, str | Path) else value
            for name, value in stated.items()
            if name != "sample_id" and value is not None
        }
        key = repr(arguments)
        if key not in self._files:
            self._files[key] = self.model.read(arguments.pop("path"), **arguments)
        return self._files[key]

    def _is_file(self, given: Any) -> bool:
        if isinstance(given, Mapping):
            # A clinical variable may be called `path` too; it comes with other variables.
            alone = len(given) <= 2 + len(self._options)
            return alone and isinstance(given.get("path"), str | Path)
        return isinstance(given, str | Path)

    def _existing(self, given: str | Path) -> Path:
        path = self.locate(given) if isinstance(given, str) else given
        if not path.is_file():
            raise FusionError(f"{given} is not a file")
        return path

    def _from_file(self, given: Any, sample_id: str | None) -> Any:
        found = self.read(given)
        path, named = (given["path"], given.get("sample_id")) if isinstance(given, Mapping) else (given, None)
        wanted = str(named) if named else sample_id
        if wanted in found:
            return found[wanted]
        if len(found) == 1 and not named:
            [(only, raw)] = found.items()
            if wanted and contradict(only, wanted):
                raise FusionError(f"{path} holds {only}, which is another patient or tissue")
            return raw
        if wanted is None:
            raise FusionError(f"{path} holds {len(found)} samples. Say which with `sample_id`")
        if id(found) not in self._ids:
            self._ids[id(found)] = lists_by_key((id_key(name), name) for name in found)
        for spelling in (wanted, patient_in(wanted) or wanted):
            if len(matches := self._ids[id(found)][id_key(spelling)]) == 1:
                return found[matches[0]]
        raise FusionError(f"{path} does not hold exactly one sample {wanted}")


def contradict(one: str, other: str) -> bool:
    """Whether two ids are barcodes of different patients, or of a tumour and normal tissue."""
    first, second = parse_barcode(one), parse_barcode(other)
    if not first or not second:
        return False
    tumours = {is_tumour(barcode.sample_type) for barcode in (first, second) if barcode.sample_type}
    return first.patient != second.patient or len(tumours) > 1

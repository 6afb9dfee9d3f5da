"""The building blocks of the study file's schema."""

import difflib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator

_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|([A-Za-z_]\w*))")


def from_home(path: Path | str) -> Path:
    """Expands `~`. `Path.expanduser` raises on a name such as `~$labels.xlsx`, which is nobody's home."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@dataclass
class Origin:
    """What a study file's paths are resolved against, and what they turned out to use."""

    folder: Path
    environment: dict[str, str]
    variables_used: dict[str, str] = field(default_factory=dict)
    paths_as_named: list[Path] = field(default_factory=list)
    """With their links not yet followed."""

    def resolve(self, path: Path) -> Path:
        self.paths_as_named.append(self.folder / from_home(_VARIABLE.sub(self._expand, str(path))))
        return self.paths_as_named[-1].resolve()

    def _expand(self, match: re.Match[str]) -> str:
        name = match[1] or match[2]
        value = self.environment.get(name)
        if not value:
            raise ValueError(f"the variable ${name} is not set")
        # A shell user means a relative folder from where they stand; the daemon stands elsewhere.
        if match.start() == 0 and Path(value).exists():
            value = str(Path(value).resolve())
        self.variables_used[name] = value
        return value


def can_be_typed(path: Path) -> bool:
    """Whether a study file that names this path gets it back: no part is taken for a variable, an escape or padding."""
    text = str(path)
    return not (_VARIABLE.search(text) or re.search(r"[\x00-\x1f\\\ud800-\udfff]|\s$", text))


def _as_typed(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("is empty")
    if isinstance(value, str) and re.search(r"[\x00-\x1f]", value):
        raise ValueError(f"{value!r} holds a backslash that TOML reads as an escape; use forward slashes")
    return value.strip().replace("\\", "/") if isinstance(value, str) else value


def _existing_path(path: Path, info: ValidationInfo) -> Path:
    try:
        resolved = info.context.resolve(path) if info.context else path
        if resolved.exists():
            return resolved
        beside = {other.name.lower(): other.name for other in resolved.parent.glob("*")}
    except (OSError, RuntimeError) as error:
        raise ValueError(f"cannot be opened: {error}") from None
    if resolved.name.isdecimal():
        raise ValueError(f"{resolved} does not exist; a number is written without quotation marks")
    close = difflib.get_close_matches(resolved.name.lower(), beside, n=1, cutoff=0.8)
    raise ValueError(f"{resolved} does not exist" + (f"; did you mean {beside[close[0]]!r}?" if close else ""))


StudyPath = Annotated[Path, BeforeValidator(_as_typed), AfterValidator(_existing_path)]


class Section(BaseModel):
    """A table of the study file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Choice(Section):
    """A method with its settings: `"svm"`, or `{ method = "svm", folds = 3 }`. `part.build` checks the settings."""

    model_config = ConfigDict(extra="allow")

    method: str

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"method": value} if isinstance(value, str) else value

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


def in_words(value: Any) -> str:
    """A setting, or a dumped table of them, as a report's methods give it."""
    if isinstance(value, list | tuple):
        return ", ".join(map(in_words, value))
    if not isinstance(value, dict):
        return "yes" if value is True else value.name if isinstance(value, Path) else str(value)
    given = {key: item for key, item in value.items() if item not in (None, (), [], {})}
    name = str(given.pop("method", None) or given.pop("name", ""))
    rest = ", ".join(f"{key} = {in_words(item)}" for key, item in given.items())
    return f"{name} [{rest}]".strip() if rest else name

"""The base of everything that is fitted, and how a study file's choice becomes one."""

import inspect
import pkgutil
from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from typing import Any, ClassVar, Self, TypeVar, get_type_hints

from fusion_platform.core.errors import FusionError

P = TypeVar("P", bound="Part")


class Part:
    """An estimator in scikit-learn's style. It is no subclass of theirs, whose import would triple a prediction's time.

    Models are stored by class name and attributes, so a part can move between modules, but renaming it or one of
    its attributes changes the stored format. Attributes hold arrays, plain values, parts or scikit-learn estimators.
    """

    by_name: ClassVar[dict[str, type["Part"]]] = {}

    keeps_training_rows: bool = False
    """Whether some samples' own values are stored in it, and so go wherever the model goes."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A module that is loaded again defines its parts again.
        if (other := Part.by_name.get(cls.__name__)) and _full_name(other) != _full_name(cls):
            raise TypeError(
                f"{_full_name(cls)} has the name of {_full_name(other)}. Models are stored by class name, so a "
                "stored one could open as the other. Rename the newer."
            )
        Part.by_name[cls.__name__] = cls

    def choices(self) -> dict[str, Any]:
        """The settings that fitting chose, for a reader."""
        return {}

    def get_params(self) -> dict[str, Any]:
        """The settings that its constructor took."""
        return {name: vars(self)[name] for name in self._setting_names() if name in vars(self)}

    def set_params(self, **settings: Any) -> Self:
        if unknown := settings.keys() - self.get_params().keys():
            raise TypeError(f"{type(self).__name__} has no setting {min(unknown)!r}")
        vars(self).update(settings)
        return self

    @classmethod
    @cache
    def _setting_names(cls) -> list[str]:
        return sorted(inspect.signature(cls).parameters)

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({', '.join(settings)})"


def clone(part: P) -> P:
    """A part with the same settings, which has learned nothing. Nor have the parts among its settings."""
    return type(part)(**{name: _unfitted(value) for name, value in part.get_params().items()})


def _unfitted(setting: Any) -> Any:
    if type(setting) in (list, tuple):
        return type(setting)(map(_unfitted, setting))
    if type(setting) is dict:
        return {key: _unfitted(value) for key, value in setting.items()}
    return clone(setting) if isinstance(setting, Part) else deepcopy(setting)


def _full_name(part: type) -> str:
    return f"{part.__module__}.{part.__qualname__}"


def located(package: str, **parts: str) -> dict[str, str]:
    """A table for `build`, from `module:Class` within one of our packages. An underscore in a name becomes a hyphen."""
    return {name.replace("_", "-"): f"fusion_platform.{package}.{place}" for name, place in parts.items()}


def build(table: Mapping[str, str], method: str, settings: Mapping[str, Any], where: str, seed: int = 0) -> Any:
    """Make the part that `table` names as `module:Class`, checking `settings` against its constructor's types."""
    from pydantic import ConfigDict, TypeAdapter, ValidationError  # slow to import, and serving builds nothing

    if not table:
        raise FusionError(f"{where}: this study's outcome offers no such method. Take the key out.")
    if method not in table:
        raise FusionError(f"{where}: unknown method {method!r}. Choose from {', '.join(table)}.")
    part = pkgutil.resolve_name(table[method])
    parameters = inspect.signature(part).parameters
    allowed = [name for name in parameters if name != "seed"]
    checked: dict[str, Any] = {"seed": seed} if "seed" in parameters else {}
    for name, value in settings.items():
        if name not in allowed:
            raise FusionError(f"{where}: {method} has no setting {name!r}. It takes {', '.join(allowed) or 'none'}.")
        try:
            annotation = get_type_hints(part.__init__, include_extras=True)[name]
            checked[name] = TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False)).validate_python(value)
        except ValidationError as error:
            raise FusionError(f"{where}.{name}: {error.errors()[0]['msg']}, not {value!r}.") from None
        if isinstance(value, bool) and not isinstance(checked[name], bool):  # pydantic would read true as 1
            raise FusionError(f"{where}.{name}: give a number, not {str(value).lower()}.")
    return part(**checked)

"""The key of the code and libraries that fit something, so that it is refitted when they change and only then."""

import ast
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from fusion_platform.core.keys import NETWORK_LIBRARIES, NUMERIC_LIBRARIES, PACKAGE, as_json, key_of, library_versions
from fusion_platform.core.part import located

_NOT_FOLLOWED = re.compile(
    # These supply a fit's settings and samples, which are in its key themselves,
    r"\.(study|pipeline\.(study_run|cohort)|sources\.(gdc|identity|labels)"
    # schedule it and file its result,
    r"|execution|core\.(checksums|files|fitting_code|keys|progress)|store\.(digests|objects|steps)"
    # or show that result.
    r"|blocks|heatmaps|pictures|plots|report|deep_zoom)(\.|$)"
)


@dataclass
class _Module:
    shape: str = ""
    """The key of its syntax tree, without comments, docstrings, layout or tables of methods."""
    imports: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    methods: list[tuple[str, str]] = field(default_factory=list)
    """The name and the `module:Class` of each entry in its tables of methods."""


def fitting_key(fitters: Iterable[Any], settings: Any = None) -> str:
    """Changes with the code of these classes or functions, their imports, and the methods that `settings` name."""
    return _fitting_key(frozenset(fitters), frozenset(re.findall(r'"([\w-]+)"', as_json(settings))))


def code_behind(fitters: Iterable[Any], names: Iterable[str]) -> tuple[set[str], set[tuple[str, str]]]:
    """The modules that these can run, and the methods named in `names` or by a module that imports their table."""
    bases = {base.__module__ for part in fitters for base in getattr(part, "__mro__", ())}
    found = {part.__module__ for part in fitters} | set(filter(_source, bases))
    reached: dict[str, _Module] = {}
    chosen: set[tuple[str, str]] = set()
    while found:
        reached |= {name: _read(name) for name in found}
        for place, table in reached.items():
            if table.methods:
                users = (module for name, module in reached.items() if name == place or place in module.imports)
                named = set(names).union(*(module.strings for module in users))
                # Fusion rules share names with learners, and are always passed as classes.
                chosen |= {(name, part) for name, part in table.methods if name in named and ".fusion." not in part}
        imported = {name for place in found for name in reached[place].imports if not _NOT_FOLLOWED.search(name)}
        found = set(filter(_source, imported | {place.partition(":")[0] for _, place in chosen})) - reached.keys()
    return set(reached), chosen


@cache
def _fitting_key(fitters: frozenset[Any], names: frozenset[str]) -> str:
    modules, methods = code_behind(fitters, names)
    # Encoders and readers import PyTorch too, but they fit nothing.
    uses_torch = any("torch" in _read(name).imports for name in modules if not re.search(r"\.(slides|sources)\.", name))
    libraries = library_versions(NUMERIC_LIBRARIES + (NETWORK_LIBRARIES if uses_torch else ()))
    return key_of([_read(name).shape for name in sorted(modules)], sorted(methods), libraries)


@cache
def _read(name: str) -> _Module:
    """Parsed once in a process, and only if something is to be fitted or looked up."""
    path = _source(name) or Path(str(sys.modules[name].__file__))
    module, shape = _Module(), []
    nodes: list[Any] = [ast.parse(path.read_bytes())]
    for node in nodes:  # a quarter of a million for a study, so the commonest kinds come first
        kind = type(node)
        if kind is ast.Name:
            shape.append(f"${node.id}")
        elif kind is list:
            code = [item for item in node if not (type(item) is ast.Expr and type(item.value) is ast.Constant)]
            shape.append(str(len(code)))
            nodes += code
        elif kind is ast.Constant:
            shape.append(repr(node.value))
            if type(node.value) is str:
                module.strings.add(node.value)
        elif not isinstance(node, ast.AST):
            shape.append(repr(node))
        elif kind in (ast.Call, ast.Dict) and (methods := _methods_in(node)):
            module.methods += methods
        else:
            if isinstance(node, ast.Import):
                module.imports.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module.imports.update([str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)])
            shape.append(kind.__name__)
            nodes += [getattr(node, part, None) for part in node._fields if part != "ctx"]
    module.shape = key_of(shape)
    return module


def _methods_in(node: Any) -> list[tuple[str, str]]:
    """The entries of a table of methods: `part.located` called with literals, or a dictionary like its result."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "located":
        places = {str(word.arg): ast.literal_eval(word.value) for word in node.keywords}
        return list(located(ast.literal_eval(node.args[0]), **places).items())
    if isinstance(node, ast.Dict) and all(f"{PACKAGE.name}." in str(getattr(v, "value", "")) for v in node.values):
        return list(ast.literal_eval(node).items())
    return []


@cache
def _source(name: str) -> Path | None:
    """The file of one of our modules. The top package, which holds the version number, does not count."""
    package, *parts = name.split(".")
    if package != PACKAGE.name or not parts:
        return None
    place = PACKAGE.joinpath(*parts)
    return next((path for path in (place.with_suffix(".py"), place / "__init__.py") if path.is_file()), None)

"""Applies a table's `columns` and `exclude`, and keeps the reasons for what else is left out."""

import difflib
import fnmatch
import re
from collections.abc import Mapping, Sequence

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.core.items import Exclusion
from fusion_platform.modalities.table.feature_guard import DOUBTS
from fusion_platform.sources.tabular.cells import folded
from fusion_platform.study.kinds.features import FeaturesSpec


class FeatureChoice:
    """The features that are still `kept`, in the table's order. Letter case is ignored."""

    def __init__(
        self, where: str, spec: FeaturesSpec, names: Sequence[str], symbols: Sequence[str] = (), is_open: bool = False
    ) -> None:
        """A feature also answers to its symbol. `is_open`: any gene may be absent, as from MAFs, without an error."""
        self.where, self.is_open = where, is_open
        self.left_out: list[Exclusion] = []
        self._names = lists_by_key(
            (folded(alias), name) for aliases in (names, symbols) for alias, name in zip(aliases, names, strict=False)
        )
        self._listed = {name for entry in spec.columns or () for name in self._names.get(folded(entry), ())}
        wanted = self._matching(spec.columns, "columns") if spec.columns else set(names)
        wanted -= self._matching(spec.exclude or (), "exclude")
        self.kept = [name for name in names if name in wanted]
        if not self.kept:
            raise FusionError(f"{where}: `columns` and `exclude` leave no feature. It has {some_of(names[:50], 12)}.")

    def drop(self, reasons: Mapping[str, str]) -> None:
        """Leave out these features. One that `columns` names is an error, or stays if the reason is only a doubt."""
        kept = []
        for name in self.kept:
            why = reasons.get(name)
            if not why or (name in self._listed and why in DOUBTS):
                kept.append(name)
            elif name in self._listed:
                raise FusionError(f"{self.where}: {name!r} cannot be among `columns`, since {why}.")
            else:
                advice = "; list it in `columns` to use it" * (why in DOUBTS)
                self.left_out.append(Exclusion(None, f"column {name}", why + advice))
        self.kept = kept
        if not kept:
            last = self.left_out[-1]
            raise FusionError(f"{self.where}: no feature is left. For one, {last.item} is left out: {last.reason}.")

    def _matching(self, entries: Sequence[str], key: str) -> set[str]:
        found: set[str] = set()
        for entry in entries:
            # Only * and ? are special, since headings have brackets: `area [mm2]`.
            pattern = re.compile(fnmatch.translate(folded(entry).replace("[", "[[]")))
            aliases = [folded(entry)] if folded(entry) in self._names else list(filter(pattern.match, self._names))
            if not aliases and not self.is_open and not re.search(r"[*?]", entry):
                close = difflib.get_close_matches(folded(entry), self._names, n=1)
                hint = f" Did you mean {self._names[close[0]][0]!r}?" if close else ""
                raise FusionError(f"{self.where}.{key}: there is no column {entry!r}.{hint}")
            if not aliases:
                self.left_out.append(Exclusion(None, entry, f"it is in `{key}`, and matches nothing"))
            found.update(name for alias in aliases for name in self._names[alias])
        return found

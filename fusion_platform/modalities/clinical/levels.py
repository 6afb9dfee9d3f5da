"""The levels of a clinical category: which spellings are one level, and which levels are stored by name."""

import hashlib
import re
from collections.abc import Collection

import polars as pl

from fusion_platform.core.errors import FusionError
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.sources.clinical.personal_data import IDENTIFYING_SHAPE, are_codes, per_patient
from fusion_platform.sources.tabular.cells import ZERO_DECIMALS

_SYNONYMS = {"pos": "positive", "neg": "negative", "man": "male", "woman": "female", "true": "yes", "false": "no"}
_SIGNS = {"+": " positive", "-": " negative"}
_PAIRS = (("male", "female"), ("yes", "no"), ("positive", "negative"), ("left", "right"))
_USUAL_WORDS = {word for pair in _PAIRS for word in pair}
_ROMAN = re.compile(r"[ivx]+[a-c]?")
_LONGEST_ABBREVIATION = 5
_CONCEALED = re.compile(r"#[\da-f]{4}")


def levels_of(cells: pl.Series) -> pl.Series:
    """The cells normalised, so that `Stage  II` and `stage ii`, or `2` and `2.0`, are one level."""
    return pl.select(as_level(pl.lit(cells))).to_series()


def as_level(cell: pl.Expr) -> pl.Expr:
    text = cell.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    return text.str.replace_all(r"\s+", " ").str.replace(ZERO_DECIMALS, "$1")


def meaning(level: str) -> str:
    """A looser key: equal for `non-smoker` and `nonsmoker`, or `ER+` and `ER pos`, but not for `1-2` and `12`."""
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", level)
    text = re.sub(r"(?<![-+/])([-+])(ve)?$", lambda sign: _SIGNS[sign[1]], text)
    text = re.sub(r"[a-z]+", lambda word: _SYNONYMS.get(word[0], word[0]), text)
    return re.sub(r"(?<=[^\W\d_])[\s_.,-]+(?=\w)|(?<=\d)[\s_.,-]+(?=[^\W\d_])|(?<!\d)\s|\s(?!\d)", "", text)


def merged_levels(cells: pl.Series, patients: pl.Series, where: str, as_given: bool) -> dict[str, str]:
    """The level of each spelling in `cells`. Raises if one may abbreviate another, unless `as_given`."""
    groups = lists_by_key((meaning(spelling), spelling) for spelling in sorted(cells.drop_nulls().unique()))
    initials = {key: _spelled_out(key, groups) for key in groups if _is_initial(key)}
    clear = {key: words[0] for key, words in initials.items() if len(words) == 1}
    # `M` beside `male` means male, but `A` among A, B and C need not mean `absent`.
    if len(clear) == len(initials) or len(groups) - len(clear) == 2:
        for initial, word in clear.items():
            groups[word] += groups.pop(initial)
    level_of = {key: max(group, key=lambda word: (word in _USUAL_WORDS, len(word))) for key, group in groups.items()}
    if not as_given and (pair := _doubtful_pair(level_of.values(), private_levels(cells, patients))):
        raise FusionError(
            f"{where} has both {pair[0]!r} and {pair[1]!r}. If they mean the same, write them alike; "
            "if not, list the column in `categorical`."
        )
    return {spelling: level_of[key] for key, spellings in groups.items() for spelling in spellings}


def find_level(given: str, levels: Collection[str], spellings: dict[str, str]) -> str | None:
    """The level that a new sample's value stands for. `spellings` are the further ones that training saw."""
    if given in levels:
        return given
    known = {meaning(spelling): level for spelling, level in (spellings | {level: level for level in levels}).items()}
    key = meaning(given)
    if key in known:
        return known[key]
    if (digest := concealed(given)) in levels:
        return digest
    if _is_initial(key):
        found = _spelled_out(key, known) if not any(map(_is_initial, known)) or len(levels) == 2 else []
        return known[found[0]] if len(found) == 1 else None
    # Any word could begin with M, so only the usual ones stand for their initials.
    pair = next((pair for pair in _PAIRS if key in pair), ())
    return known.get(key[0]) if {word[0] for word in pair} <= {other[:1] for other in known} and pair else None


def concealed(level: str) -> str:
    """A hash to store in place of a private level. It is too short to tell one person's name from another's."""
    return level if is_concealed(level) else f"#{hashlib.sha256(meaning(level).encode()).hexdigest()[:4]}"


def is_concealed(level: str) -> bool:
    return _CONCEALED.fullmatch(level) is not None


def private_levels(levels: pl.Series, patients: pl.Series) -> set[str]:
    """The levels that could identify someone: those of a single patient, and those like a date or phone number."""
    values = per_patient(levels, patients)
    lone = values.is_unique() & ~are_codes(values) & ~values.is_in(list(_USUAL_WORDS))
    return set(values.filter(lone | values.str.contains(IDENTIFYING_SHAPE)))


def _is_initial(key: str) -> bool:
    return len(key) == 1 and key.isalpha()


def _spelled_out(short: str, keys: Collection[str]) -> list[str]:
    """The words that begin with it. `III` is no word, and `AB` too short to be one."""
    words = (key for key in keys if key.isalpha() and not _ROMAN.fullmatch(key))
    return [word for word in words if word.startswith(short) and (len(word) > len(short) + 1 or word == "no" != short)]


def _doubtful_pair(levels: Collection[str], private: set[str]) -> tuple[str, str] | None:
    """Two levels that may mean the same, as `mod` and `moderate` do. `private` ones must not be quoted."""
    words = [level for level in levels if level not in private and level.isalpha()]
    usual = [word for word in words if meaning(word) in _USUAL_WORDS]
    if usual and (digit := next((level for level in levels if level in ("0", "1")), None)) and len(levels) <= 4:
        return digit, usual[0]
    for short in (level for level in levels if level.isalpha() and len(level) <= _LONGEST_ABBREVIATION):
        if short not in usual and not _ROMAN.fullmatch(short) and (longer := _spelled_out(short, words)):
            return short, longer[0]
    return None

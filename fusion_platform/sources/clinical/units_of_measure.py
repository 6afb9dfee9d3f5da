"""The units of a clinical table: their spellings, and how one converts to another."""

import re

from fusion_platform.sources.tabular.cells import folded

DAYS_IN = {"minutes": 1 / 1440, "hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
_PREFIXES = {"": 1.0, "k": 1e3, "d": 1e-1, "c": 1e-2, "m": 1e-3, "μ": 1e-6, "n": 1e-9, "p": 1e-12}
_METRIC = {"m": ",c,m,μ", "g": ",k,m,μ,n,p", "l": ",d,m,μ", "mol": ",m,μ,n,p", "gy": ",c", "iu": ",k,m,μ"}
_SIZES = {
    prefix + base: (base, _PREFIXES[prefix]) for base, prefixes in _METRIC.items() for prefix in prefixes.split(",")
} | {
    "%": ("%", 1.0),
    "inches": ("m", 0.0254),
    "lb": ("g", 453.59237),
    "mm2": ("mm2", 1.0),
    "cm2": ("mm2", 100.0),
    "mm3": ("l", 1e-6),
    "cm3": ("l", 1e-3),
    **{unit: ("days", days) for unit, days in DAYS_IN.items()},
}
"""Each unit's base unit, and its size in that."""
_OTHER_SPELLINGS = {
    "%": "percent|per cent|pct",
    "mm": "millimet(re|er)s?",
    "cm": "centimet(re|er)s?|cms",
    "m": "met(re|er)s?",
    "μm": "um|microns?",
    "inches": 'in|inch|"',
    "kg": "kilo(gram)?s?|kgs",
    "g": "grams?",
    "μg": "ug|mcg",
    "lb": "lbs|pounds?",
    "μl": "ul",
    "μmol": "umol",
    "iu": "u",
    "cm3": "cc",
    "minutes": "min|mins|minute",
    "hours": "h|hrs?|hour",
    "days": "d|day|tage?|jours?|d[ií]as?",
    "weeks": "w|wks?|week|wochen?",
    "months": "mos?|mths?|month|monate?|mois|meses",
    "years": "(y|yrs?|years?)( old)?|yo|y/o|jahre?|ans?|años?|anni",
}


def unit_named(text: str) -> str:
    """One spelling for each unit: `Yrs.` is `years`. A unit that is not known keeps its own, in lower case."""
    text = folded(text).rstrip(".").replace("^", "")
    if known := next((unit for unit, others in _OTHER_SPELLINGS.items() if re.fullmatch(others, text)), None):
        return known
    return "/".join(unit_named(part) for part in text.split("/")) if "/" in text else text


def is_known(unit: str) -> bool:
    return unit in _SIZES or ("/" in unit and any(part in _SIZES for part in unit.split("/")))


def factor(unit: str, target: str) -> float | None:
    """What to multiply by to get from one unit to the other, if they measure the same thing."""
    parts, target_parts = ([_SIZES.get(part, (part.rstrip("s"), 1.0)) for part in u.split("/")] for u in (unit, target))
    if [base for base, _ in parts] != [base for base, _ in target_parts]:
        return None
    result, *divisors = (size / target_size for (_, size), (_, target_size) in zip(parts, target_parts, strict=True))
    for divisor in divisors:
        result /= divisor
    return result


def unit_in_heading(heading: str) -> str | None:
    """The unit in a heading such as `size_mm`, `Size (cm)` or `Hb g/dL`. One letter counts only in brackets."""
    if bracketed := re.search(r"[(\[](?:in )?([^()\[\]]+)[)\]]$", heading):
        unit = unit_named(bracketed[1])
        return unit if is_known(unit) else None
    *before, last = re.split(r"[ _.,-]+|(?<=[a-z]{3})(?=[A-Z])|(?=%)", heading)
    unit, previous = unit_named(last), unit_named(before[-1]) if before else ""
    if previous == "per" or last.lower() in ("in", "year"):  # `cigarettes_per_day`, `diagnosis_year`
        return None
    if is_known(previous) and is_known(unit):  # `psa_ng_ml`
        return f"{previous}/{unit}"
    return unit if is_known(unit) and (len(last) > 1 or unit == "%") else None

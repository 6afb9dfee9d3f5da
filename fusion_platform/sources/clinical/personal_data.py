"""Finds the columns of a clinical table that could identify a patient, by their values and by their headings."""

import re

import polars as pl

from fusion_platform.sources.clinical.amounts import are_amounts
from fusion_platform.sources.clinical.units_of_measure import unit_in_heading
from fusion_platform.sources.labels.outcome_names import Subject, words_of

_MONTH = r"(\p{L}{3,10}\.?|de \p{L}+ de)"
_YEAR = r"(19|20)\d\d"
IDENTIFYING_SHAPE = "|".join(
    (
        rf"\b\d\d?[./-] ?\d\d?[./-] ?(\d\d|{_YEAR})\b|\b{_YEAR}[./-] ?\d\d?[./-] ?\d|{_YEAR} ?[年년]",
        rf"^({_YEAR}[/-]\d\d|\d\d?[/-]{_YEAR})$|^{_YEAR}(0[1-9]|1[0-2])[0-3]\d$",
        rf"\b\d\d?(st|nd|rd|th)?[ ./-]*{_MONTH}[ ,./-]*{_YEAR}\b|\b\d\d?-\p{{L}}{{3}}-\d\d\b",
        rf"\b{_MONTH} \d\d?(st|nd|rd|th)?,? {_YEAR}\b",
        r"\S@\S+\.\S",
        r"(\(?\d+[ ()/-]+){2,}\d{2,}[ -]\d{2,}$|\d{3}\)?[ .-]\d{3}[.-]\d{4}|\d{3}-\d\d-\d{4}|^(\+|0)\d[\d ()/-]{7,}$",
    )
)
"""A date, an e-mail address, or a phone or insurance number."""

_WHOSE = (
    "patients?|pat|pt|subject|participant|donor|person|first|last|given|family|full|maiden|middle|legal|mother|father"
    "|spouse|kin|next|contact|emergency|doctor|physician|surgeon|home|work|of|the|s|de|du|del|des"
)
_NUMBER = "id|ids|no|nr|num|number|numero|nummer"
_PERSONAL = Subject(
    terms=(
        "(?:sur|fore|nick|first|last|vor|nach|familien|patienten)names?|apellidos?|prenom|cognome|achternaam|nazwisko"
        "|фамилия|фио|姓名|氏名|initials|initialen|initiales"
        "|dob|birthday(?!s)|birthdate|dateofbirth|geburtsdatum|geburtstag|geboortedatum"
        "|(?:tele)?phone|telefono?|телефон|电话|電話|fax|email|courriel|address?e?|anschrift|direccion|street|strasse"
        "|zip|zipcode|postcode|postalcode|plz|mrn|ssn|passport|versichertennummer|fallnummer"
        f"|(?:record|chart|hospital|nhs|insurance|policy|security|medicare|national|account)(?:{_NUMBER})"
    ),
    companions=f"{_WHOSE}|{_NUMBER}|medical|mobile|cell",
    alone="names?|nom|nombre|nome|naam|имя|tel|mobile|mail",
)
_DATE = Subject(terms="dates?|datum|fecha|дата|born|naissance|nacimiento|nascita", companions="of|birth|surgery|visit")
_RECORD_NUMBER = re.compile(r"\b(id|uuid|barcode|accession)\b|\b(no|nr|number|\w*nummer)$")
_MEASURED = re.compile(
    r"\b(age|days?|counts?|platelets?|plt|thromb\w+|[wr]bc|\w+[cz]yte[sn]?|cells?|reads|copies|load|depth|size|volume"
    r"|area|length|total|level|dose|costs?|charges?|income|salary|steps|per|number of)\b"
)
_YES_OR_NO = ("yes", "no", "y", "n", "true", "false", "0", "1")
_SHORT_CODE = r"(?i)^((stage|grade|type|level) ?)?([ivx]+[a-c]?\d?|[a-z]{0,3}\d[a-z+]{0,3}\d?|.)$"
_NEARLY_ALL = 0.75


def what_identifies(cells: pl.Series, patients: pl.Series, may_be_text: bool = True) -> str | None:
    """What a column holds that could identify a patient, such as `dates`. A patient's rows count once."""
    values = per_patient(cells, patients).str.normalize("NFKC").str.replace(r"^(\d+)\.0$", "$1")
    distinct = values.unique()
    if distinct.str.to_lowercase().is_in(_YES_OR_NO).all():
        return None
    if is_personal_heading(cells.name):
        return "names, addresses or personal numbers"
    is_own = len(distinct) > _NEARLY_ALL * len(values)
    # Years and days since an event do not count as dates, but a spreadsheet's five-digit day numbers do.
    named_as_date = _DATE.is_in(cells.name) and not unit_in_heading(cells.name)
    if named_as_date and distinct.str.contains(r"\d{5}|\d\D+\d+\D+\d|\p{L}{3}\W*\d|\d\W*\p{L}{3}").any():
        return "dates"
    if distinct.str.contains(IDENTIFYING_SHAPE).sum() > len(distinct) / 3:
        return "dates, phone numbers or e-mail addresses"
    if are_amounts(values):
        return "record or phone numbers" if is_own and _are_serial_numbers(distinct, cells.name) else None
    is_text = may_be_text and len(values) > 2 and not are_codes(distinct).all()
    return "names, ids or free text" if is_text and is_own else None


def is_personal_heading(name: str) -> bool:
    return _PERSONAL.is_in(name)


def per_patient(cells: pl.Series, patients: pl.Series) -> pl.Series:
    """The stated values, each once for every patient who has it."""
    pairs = pl.DataFrame({"value": cells, "patient": patients})
    return pairs.drop_nulls("value").unique(maintain_order=True)["value"]


def are_codes(values: pl.Series) -> pl.Series:
    """Whether each value is a short code such as `T4b` or `3+`, which identifies nobody even if it is unique."""
    return values.str.contains(_SHORT_CODE)


def _are_serial_numbers(values: pl.Series, heading: str) -> bool:
    """Whether integers look like record numbers: of one width, and neither rounded nor spread like measurements."""
    digits = values.filter(values.str.contains(r"^\+?\d[\d ]*$")).str.replace_all(r"\D", "")
    if len(digits) < _NEARLY_ALL * len(values):
        return False
    words, widths = " ".join(words_of(heading)), digits.str.len_chars()
    width = int(widths.mode().sort()[-1])
    if digits.str.contains(r"^0\d{3}").any():
        return True
    in_thousands = width < 9 and values.str.contains(r"^\d{1,3}( \d{3})+$").any()
    if in_thousands or _MEASURED.search(words) or unit_in_heading(heading):
        return False
    if _RECORD_NUMBER.search(words):
        return True
    if width < 5 or (widths == width).sum() < _NEARLY_ALL * len(digits) or digits.str.ends_with("00").all():
        return False
    numbers = digits.filter(widths == width).cast(pl.Float64).sort()
    lowest, median, highest = numbers.gather([0, len(numbers) // 2, -1]) / 10**width
    are_issued_in_turn = highest < lowest * (1.2 if width == 5 else 1.5)
    are_drawn_at_random = lowest < 0.35 and median > 0.4 and highest > 0.8
    return width > 6 or are_issued_in_turn or (width == 6 and are_drawn_at_random)

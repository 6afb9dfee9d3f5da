"""Parses TCGA, TARGET and CPTAC ids, and normalises any id for comparing."""

import re
from dataclasses import dataclass
from functools import lru_cache

from fusion_platform.sources.tabular.cells import folded, plain

_BARCODE = re.compile(
    r"(?P<patient>TCGA[-._](?P<site>[A-Z0-9]{2})[-._][A-Z0-9]{4}|TARGET[-._]\d\d[-._][A-Z0-9]{6})(?![A-Z0-9])"
    r"(?:[-._](?P<type>\d\d)(?P<vial>[A-Z])?(?![A-Z0-9])"
    r"(?:[-._]\d\d(?P<analyte>[A-Z])?(?:[-._](?P<plate>[A-Z0-9]{3,4})(?![A-Z0-9]))?)?)?"
)
# CPTAC's suffixes number a patient's specimens, and say nothing of their type.
_CPTAC = re.compile(r"(C3[LN][-._]\d{5})(?:[-._]\d{2,3})?")
# The Broad Institute's order among RNA analytes, and native DNA before amplified; higher wins.
_ANALYTE_RANK = {"H": 3, "R": 2, "T": 1, "D": 3}
# TCGA's sample type codes, by a pattern for their description. The first match counts.
_TYPE_WORDS = {
    "blood.*normal|normal.*blood": "10",
    "buccal": "12",
    "marrow.*normal|normal.*marrow": "14",
    "(?<!ab)normal|^nat$|^n$|healthy|adjacent|(non|peri|para)_?tumou?r": "11",
    "cell_line": "50",
    "xenograft": "60",
    "additional_metasta": "07",
    "(?<!non)(?<!non_)metasta": "06",
    "recurr.*marrow": "04",
    "recurr.*blood": "40",
    "recurr": "02",
    "new_primary": "05",
    "marrow": "09",
    "blood": "03",
    "primary|tumou?r|^t$": "01",
}
SOLID_NORMAL = "11"


@dataclass(frozen=True)
class Barcode:
    patient: str
    site: str | None
    """The tissue source site's code. None for TARGET."""
    sample_type: str | None
    vial: str
    analyte: str
    plate: str

    @property
    def sample(self) -> str:
        """The id cut after the vial, or as far as it goes."""
        return f"{self.patient}-{self.sample_type}{self.vial}" if self.sample_type else self.patient


@lru_cache(maxsize=2**16)
def parse_barcode(text: str) -> Barcode | None:
    """Read the TCGA or TARGET barcode that `text` starts with, in any letter case and with R's dots."""
    match = _BARCODE.match(text.strip().upper())
    if match is None:
        return None
    patient = re.sub(r"[._]", "-", match["patient"])
    return Barcode(
        patient, match["site"], match["type"], match["vial"] or "", match["analyte"] or "", match["plate"] or ""
    )


def canonical_id(text: str) -> str:
    """How an id is shown: a barcode in its standard form, cut after the vial; a lab's own as it is spelled."""
    if barcode := parse_barcode(text):
        return barcode.sample
    if _CPTAC.fullmatch(text.strip().upper()):
        return re.sub(r"[._]", "-", text.strip().upper())
    return " ".join(text.split())


@lru_cache(maxsize=2**16)
def id_key(text: str) -> str:
    """The key for comparing ids: two ids name the same sample or patient if their keys are equal."""
    return folded(canonical_id(text)).upper()


def patient_in(text: str) -> str | None:
    """The patient that a TCGA, TARGET or CPTAC id names."""
    if barcode := parse_barcode(text):
        return barcode.patient
    match = _CPTAC.fullmatch(canonical_id(text))
    return match[1] if match else None


def sample_type_in(text: str | None) -> str | None:
    """The two-digit sample type in a barcode, if `text` is one and has it."""
    barcode = parse_barcode(text or "")
    return barcode.sample_type if barcode else None


@lru_cache(maxsize=2**10)
def sample_type_code(*words: str | None) -> str | None:
    """TCGA's two-digit code for words such as `Solid Tissue Normal`, or `Tumor` and `Metastatic`."""
    text = plain(" ".join(filter(None, words)))
    if re.fullmatch(r"\d\d?", text):
        return text.zfill(2)
    return next((code for pattern, code in _TYPE_WORDS.items() if re.search(pattern, text)), None)


def is_tumour(sample_type: str) -> bool:
    return sample_type < "10" or sample_type == "40"


def aliquot_rank(source_id: str) -> tuple[int, str, str]:
    """A sort key for a sample's aliquots, of which the greatest is used: analyte, then plate, then barcode."""
    barcode, spelled = parse_barcode(source_id), plain(source_id)
    return (_ANALYTE_RANK.get(barcode.analyte, 0), barcode.plate, spelled) if barcode else (0, "", spelled)

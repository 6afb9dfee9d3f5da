"""Tells from a column's name, in any spelling, whether it holds an outcome or a close relative of the label."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_NUMBERED_SYMBOL = re.compile(r"([A-Z]+\d+){2}")
_LONGEST_PHRASE = 4


def words_of(name: str) -> list[str]:
    """In lower case, without accents or digits: `Last FollowUp (días)` is last, follow, up and dias."""
    letters = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    return re.findall(r"[^\W\d_]+", _CAMEL_HUMP.sub(" ", letters).casefold())


@dataclass(frozen=True)
class Subject:
    """A topic that a column name may be about. Each field is a regex, with a phrase's words run together."""

    terms: str
    """These count as whole words, or run together with `companions`: `os` does in `ostime`, but not in `dose`."""
    companions: str
    """Words that may go with a term, such as `time`, but do not count by themselves."""
    alone: str = "(?!)"
    """These count only where the name has nothing else but `companions`: `T` does in `path_T`, not in `T cells`."""

    def is_in(self, name: str) -> bool:
        """Whether the name is about this subject, by either of the two tests below."""
        return self.has_term_in(name) or self.is_all_of(name)

    def has_term_in(self, name: str) -> bool:
        """Whether some run of the name's words is one of `terms`, with or without companions."""
        phrases = (
            "".join(words[start:end])
            for words in map(words_of, re.split(r"\d+", name))  # the gene OR10R2 does not say `orr`
            for end in range(1, len(words) + 1)
            for start in range(max(0, end - _LONGEST_PHRASE), end)
        )
        return any(map(self._phrase.fullmatch, phrases))

    def is_all_of(self, name: str) -> bool:
        """Whether the name holds nothing else: true of `days_to_death`, but not of `programmed_cell_death`."""
        return not _NUMBERED_SYMBOL.fullmatch(name) and bool(self._whole.fullmatch("".join(words_of(name))))

    @cached_property
    def _phrase(self) -> re.Pattern[str]:
        return self._among_companions(self.terms)

    @cached_property
    def _whole(self) -> re.Pattern[str]:
        return self._among_companions(f"{self.terms}|{self.alone}")

    def _among_companions(self, terms: str) -> re.Pattern[str]:
        return re.compile(rf"(?:{self.companions})*(?:{terms})(?:{self.companions}|{self.terms})*")


_TIME = "time|days?|weeks?|months?|mos?|mths?|years?|yrs?|date|duration|length|interval"
_STATE = "status|stat|state|flag|ind|indicator|code"
_TUMOUR = "tumou?r|cancer|disease|neoplasm"

OUTCOME = Subject(
    terms=(
        "os|dss|css|bcss|dfs|idfs|dfi|pfs|pfi|rfs|rfi|efs|mfs|dmfs|drfs|lrfs|ttp|orr|recist"
        "|surviv(?:al|als|e|es|ed|or|ors|ing)|surv|deaths?|died|dead|deceased?|expired|mortality|alive|dod|exitus"
        "|cens|censor(?:ed|ing|ship)?|events?|outcomes?|endpoints?|labels?|remissions?"
        "|recur(?:s|red|rence|rences|rent|ring)?|relaps(?:e|es|ed|ing)|progress(?:ion|ions|ed|es|or|ors|ive)?"
        "|respon(?:se|ses|der|ders|ded|ds|d|sive)|follow(?:ed)?ups?|fup|last(?:contact|seen|visit|known|fu|news)"
        f"|(?:vital|life|living|{_TUMOUR})(?:status|stat)|(?:{_TUMOUR}|metastas[ie]s)free|timeto"
        f"|(?:fu|ttf|ttr|tte)(?:{_TIME}|{_STATE})|(?:{_TIME})(?:of)?fu"
    ),
    companions=(
        f"{_TIME}|{_STATE}|{_TUMOUR}|to|of|in(?!os)|at|is|has|had|from|until|since|overall|specific|free|cause|last|first"
        "|new|best|non|any|local|distant|biochemical|early|late|patient|treatment|therapy|type|reason|age|known|site"
    ),
    alone="time|status|vital|living|^(?:target|class)$",
)

_OF_TUMOUR = f"{_TUMOUR}|path|pathologic|pathological|clin|clinical|histologic|primary|overall|final|group|code"
KIN_OF_RULE = {
    "stage": Subject(
        terms="[ycp]{0,2}[tnm]?stag(?:e|es|ed|ing)|ajcc|figo|uicc|[ycp]{0,2}tnm|(?:path|pathologic|clinical)[tnm]",
        companions=f"{_OF_TUMOUR}|sub|category|cat|class|status|value|nodes?|nodal|metastasis",
        alone="[ycp]{0,2}[tnm]|pathology[tnm]",
    ),
    "grade": Subject(
        terms="grad(?:e|es|ed|ing)|(?:un|de)?differentiat(?:ion|ed)|gleason|fuhrman|isup",
        companions=f"{_OF_TUMOUR}|histological|histo|hist|nuclear|who|high|low|score",
    ),
    "project": Subject(
        terms="projects?|(?:sub)?types?|acronym|histo(?:logy|logies|logic|logical|type)|morphology|oncotree",
        companions=f"{_OF_TUMOUR}|id|name|detailed",
        alone="diagnos[ie]s|dx|entity",
    ),
    "sample_type": Subject(terms="types?|descriptor", companions=f"{_TUMOUR}|sample|tissue|specimen|id|code"),
}
"""By label rule, the names of columns that restate the label or a part of it."""


def kin_of_gene(gene: str) -> re.Pattern[str]:
    """A pattern that finds `BRAF` in `braf_change`, `BRAFV600E` and `mutBRAF`, but not `MET` in `metformin`."""
    before, after = r"(?:(?<![a-z])|mut|mutant|mutated|has|is)", r"(?:(?![a-z\d])|mut|status|wt|pos|var|[a-z]\d)"
    return re.compile(f"{before}{re.escape(gene)}{after}", re.IGNORECASE)

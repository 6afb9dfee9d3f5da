"""The `[labels]` table."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, StrictBool, StringConstraints, model_validator

from fusion_platform.study.fields import Section, StudyPath

Rule = Literal["column", "project", "sample_type", "stage", "grade", "survival", "mutation"]


def _as_words(value: Any) -> Any:
    """Grades and years are typed as numbers, and a list of one without its brackets."""
    words = value if isinstance(value, list | tuple) else [value]
    return [str(word).lower() if isinstance(word, int | float) else word for word in words]


Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Words = Annotated[list[Word], BeforeValidator(_as_words), Field(min_length=1)]

_RULE_OF_OUTCOME = {"survival": "time_to_event", "continuous": "amount"}
"""The outcomes whose labels are no classes, each with the one rule that reads them."""

# The rules that each of these keys belongs to.
_RULES_OF = {
    "classes": get_args(Rule),
    "column": ("column", "project", "sample_type", "stage", "grade", "amount"),
    "groups": ("column", "project", "sample_type", "stage", "grade"),
    "normal": ("column", "project"),
    "years": ("survival",),
    "time_column": ("survival", "time_to_event"),
    "time_unit": ("survival", "time_to_event"),
    "event_column": ("survival", "time_to_event"),
    "censored_column": ("survival", "time_to_event"),
    "gene": ("mutation",),
    "change": ("mutation",),
    "mafs": ("mutation",),
    "sequenced": ("mutation",),
}


class External(Section):
    """Marks a cohort that nothing is trained on."""

    column: Word | None = None
    """A column of the label table."""

    values: Words | None = None
    """Its values that mark the cohort. Default: the column says yes or no."""

    sites: Words | None = None
    """Or else the cohort's sites, by name or by TCGA site code."""

    correct: StrictBool = True
    """Correct a shift from the training data where one is measured."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.column) == bool(self.sites) or (self.values and not self.column):
            raise ValueError("give either `column` with its `values`, or `sites`")
        return self


class LabelsSpec(Section):
    path: StudyPath | None = None
    """A table keyed by sample or patient, a GEO series matrix, a GCT or h5ad file, a GDC clinical download or a
    cBioPortal folder. Default: ask the GDC."""

    worksheet: Word | None = None
    """The worksheet of a workbook. Default: the first that has an id column."""

    projects: Words | None = None
    """Use only the patients of these projects, such as `TCGA-KIRC`."""

    outcome: Word = "class"
    """What is predicted: a `"class"`, `"survival"` as a time to an event, or a `"continuous"` amount in `column`."""

    rule: Rule = "column"
    """Where the class comes from. The other outcomes take no rule."""

    column: Word | None = None
    """The column that the rule reads. Default: `label`, or the usual column for a project, stage or grade."""

    groups: dict[Word, Words] | None = None
    """The values that make up each class, such as `{ low = ["G1", "G2"], high = ["G3", "G4"] }`."""

    normal: Word | None = None
    """The class of the patients' solid normal tissue. Default: normal tissue is left out."""

    sample_types: Words | None = None
    """Use only samples of these types, as TCGA codes (`01`) or words (`primary`). Default: every tumour."""

    years: Annotated[float, Field(gt=0, le=100, strict=True)] = 5
    """Survival: death within this many years is `short`, life beyond them `long`."""

    time_column: Word | None = None
    """Survival: the time to the event or to the last contact. Default: overall survival's usual columns."""

    time_unit: Literal["days", "months", "years"] | None = None
    """Survival: the unit of `time_column`, where its name does not say."""

    event_column: Word | None = None
    """Survival: whether the event happened, as 1/0, yes/no or dead/alive."""

    censored_column: Word | None = None
    """Survival: in place of `event_column`, a column in which 1 or yes means that the event did not happen."""

    gene: Word | None = None
    """Mutation: the gene's symbol."""

    change: Words | None = None
    """Mutation: a codon (`V600`) or a protein change (`V600E`), or several. Default: any that alters the protein."""

    mafs: StudyPath | None = None
    """Mutation: a MAF, or a folder or cart of them. Default: the GDC's."""

    sequenced: StudyPath | None = None
    """Mutation: a table of the samples that were sequenced, for MAFs that leave out those with no variant."""

    classes: Words | None = None
    """The classes to use, in order; ties go to the first. Default: those of `groups`, or all, sorted."""

    sample_column: Word | None = None
    """The column of sample ids. Default: `sample_id`, or a usual name for it."""

    patient_column: Word | None = None
    """The column of patient ids. Default: `patient_id`, or a usual name for it."""

    site_column: Word | None = None
    """The column of institutions. Default: `site`, `hospital` or the source's own, else the TCGA site code."""

    batch_column: Word | None = None
    """The column of batches. Default: `batch`."""

    external: External | None = None
    """The patients of an external cohort."""

    join: Literal["sample", "patient"] = "sample"
    """`patient` lets a patient's tumours of different types (primary, metastasis) stand for one another."""

    @property
    def rule_in_force(self) -> str:
        """The outcome's own rule, if it has one, and otherwise `rule`."""
        return _RULE_OF_OUTCOME.get(self.outcome, self.rule)

    @property
    def is_numeric(self) -> bool:
        """Whether each label begins with a number that places it on a scale, as a time or an amount does."""
        return self.outcome in _RULE_OF_OUTCOME

    @property
    def from_gdc(self) -> bool:
        return self.path is None and (self.mafs is None or self.projects is not None)

    @property
    def gdc_data(self) -> tuple[str, ...]:
        """What the labels need from the GDC."""
        if not self.from_gdc:
            return ()
        return ("clinical", "mutations") if self.rule == "mutation" and not self.mafs else ("clinical",)

    @model_validator(mode="after")
    def _check(self) -> Self:
        chosen = f'outcome = "{self.outcome}"' if self.is_numeric else f'rule = "{self.rule}"'
        if self.is_numeric and "rule" in self.model_fields_set:
            raise ValueError(f"`rule` makes classes, so it does not go with {chosen}; leave one of them out")
        for key, rules in _RULES_OF.items():
            if key in self.model_fields_set and getattr(self, key) is not None and self.rule_in_force not in rules:
                homes = {rule: f'outcome = "{outcome}"' for outcome, rule in _RULE_OF_OUTCOME.items()}
                owners = ", ".join(homes.get(rule, f'rule = "{rule}"' if self.is_numeric else rule) for rule in rules)
                raise ValueError(f"`{key}` does not apply to {chosen}; it belongs to {owners}")
        if self.rule == "mutation" and not (self.gene and (self.mafs or self.from_gdc)):
            raise ValueError('rule = "mutation" needs a `gene`, and `mafs` unless the labels come from the GDC')
        if self.event_column and self.censored_column:
            raise ValueError("give `event_column` or `censored_column`, not both")
        if bool(self.time_column) != bool(self.event_column or self.censored_column):
            raise ValueError("`time_column` and `event_column` go together, or `time_column` and `censored_column`")
        names = [name.casefold() for name in self.classes or []]
        if len(set(names)) < len(names):
            raise ValueError("`classes` lists a class twice")
        return self

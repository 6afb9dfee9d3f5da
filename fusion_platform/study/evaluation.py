"""The `[fusion]` and `[evaluation]` tables."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PositiveInt, Tag, model_validator

from fusion_platform.study.fields import Choice, Section, StudyPath

Share = Annotated[float, Field(gt=0, lt=1)]


class FusionSpec(Section):
    rule: Choice = Choice(method="auto")
    """How the modalities are combined in the registered model."""

    compare: tuple[Choice, ...] = ()
    """Other rules to evaluate beside it."""

    @model_validator(mode="after")
    def _check_compared(self) -> Self:
        if len({choice.method for choice in self.compare}) < len(self.compare):
            raise ValueError("compare names a method twice")
        return self


def _sort_of(value: Any) -> str:
    return "<number>" if type(value) in (int, float) else "<name>"


def _sort_of_folds(value: Any) -> str:
    return _sort_of(value) if isinstance(value, int | float) or value in ("leave-one-out", "site") else "<file>"


def _as_shares(value: Any) -> Any:
    if isinstance(value, bool):
        return [0.25, 0.5, 0.75] * value
    return value if isinstance(value, list | tuple) else [value]


Folds = Annotated[
    Annotated[int, Field(ge=2), Tag("<number>")]
    | Annotated[Literal["leave-one-out", "site"], Tag("<name>")]
    | Annotated[StudyPath, Tag("<file>")],
    Discriminator(_sort_of_folds),
]
Threshold = Annotated[
    Annotated[Share, Tag("<number>")] | Annotated[Literal["youden"], Tag("<name>")], Discriminator(_sort_of)
]
Coverage = Annotated[
    Annotated[Share, Tag("<number>")] | Annotated[Literal[False], Tag("<name>")], Discriminator(_sort_of)
]
Times = Annotated[
    list[Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)]],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1, max_length=12),
]
Shares = Annotated[
    list[Annotated[float, Field(gt=0, le=1, strict=True)]],
    BeforeValidator(_as_shares),
    Field(max_length=10),
]


class EvaluationSpec(Section):
    folds: Folds = 10
    """A number of patient-wise stratified folds, `"leave-one-out"`, `"site"` to hold whole sites out, a table of
    `patient_id` and `fold`, or a table or folder of splits into `train` and `val`."""

    holdout: Share | None = None
    """Hold this share of the patients out, instead of using folds."""

    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    """How many hold-outs to draw."""

    by_site: bool = True
    """Also evaluate with whole sites held out, where sites are known."""

    subset: str | None = None
    """A yes/no column of the label table. All samples train; only those marked are scored."""

    positive: str | None = None
    """The class to which sensitivity, specificity, predictive values and `threshold` refer."""

    threshold: Threshold | None = None
    """Call `positive` above a cut fitted in training: `"youden"`, or the sensitivity wanted. Default: call the most
    probable class."""

    coverage: Coverage = 0.95
    """How often a conformal set is to hold the true class, for each class. `false` makes none, and saves the inner
    folds unless the rule or a threshold needs them."""

    times: Times | None = None
    """Survival: the times, in the labels' unit, for which a model gives the chance of surviving. Default: those of 1,
    3 and 5 years that the follow-up reaches."""

    learning_curve: Shares | None = None
    """Refit on these shares of the training patients, to see whether more would help. `true` is `[0.25, 0.5, 0.75]`."""

    inner_folds: Annotated[int, Field(ge=2)] = 3
    """The folds within each training set that give out-of-fold scores."""

    resamples: Annotated[PositiveInt, Field(le=20_000)] = 1000
    """Bootstrap draws behind each interval."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.holdout and "folds" in self.model_fields_set:
            raise ValueError("give folds or holdout, not both")
        if self.repeats > 1 and not self.holdout:
            raise ValueError("repeats needs holdout")
        if self.threshold and not self.positive:
            raise ValueError("threshold needs positive, the class that it calls")
        return self

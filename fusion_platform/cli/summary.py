"""What `fusion run` prints of a study's latest run. It reads only the catalogue, so an unchanged study is quick."""

from fusion_platform.cli.output import print_table
from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import NO_DATA, NOT_ON_DISK
from fusion_platform.evaluation.audit import RESULT_QUESTIONS
from fusion_platform.store.catalogue import connect
from fusion_platform.store.objects import Store
from fusion_platform.store.registry_settings import model_name

_RESULTS = """
SELECT model,
    {figures},
    any_value(printf('%.3f-%.3f', low, high)) FILTER (metric = $3) AS "95% interval"
FROM metrics
WHERE cancer_type = $1 AND scheme = $2 AND fold = $4
    AND (scheme = 'cv' OR NOT contains(model, ':') OR model = 'fused:uncorrected')
GROUP BY model
ORDER BY starts_with(model, 'fused'), model
"""
_STUDY = (
    "SELECT synthetic, model_version, promotion, promotion_reason, report, headline FROM studies WHERE cancer_type = $1"
)
_FAILED = "SELECT name, blocking, finding FROM checks WHERE cancer_type = $1 AND NOT passed"
_LEFT_OUT = """
SELECT count(*), count(*) FILTER (starts_with(reason, $2) OR starts_with(reason, $3))
FROM exclusions WHERE cancer_type = $1
"""
# The accuracy of always naming the commonest class, among the samples that this model scored.
_BASELINE = """(
    SELECT list_max(map_values(histogram(label))) / count(*) FROM predictions
    WHERE cancer_type = $1 AND scheme = $2 AND predictions.model = metrics.model AND $4 IN ('pooled', fold) AND scored
) AS baseline"""
_SCHEMES = {"cv": "Held-out results", "site": "With whole sites held out"}
_EXTERNAL = """
SELECT cohort,
    list(model || ': ' || finding ORDER BY model) FILTER (finding IS NOT NULL),
    any_value(internal) FILTER (model = 'fused' AND refitted)
FROM external_cohorts WHERE cancer_type = $1 GROUP BY cohort ORDER BY cohort
"""


def print_summary(key: str, note: str | None) -> None:
    """Raises, after printing, if a blocking check found a fault in the data."""
    with connect(Store.open()) as catalogue:
        [(synthetic, version, promotion, reason, report, headline)] = catalogue.execute(_STUDY, [key]).fetchall()
        metrics = headline.split()
        query = _RESULTS.format(figures=", ".join(map(_figure, metrics)))
        tables: list[tuple[str, str, str, list[str]]] = [
            (scheme, "pooled", heading, []) for scheme, heading in _SCHEMES.items()
        ]
        for name, findings, internal in catalogue.execute(_EXTERNAL, [key]).fetchall():
            refitted = (
                [f"The refitted model's {metrics[-1]} on the study's own folds: {internal:.4f}."] if internal else []
            )
            tables.append(
                ("external", name, f"External cohort {name}".removesuffix(" external"), (findings or []) + refitted)
            )
        for scheme, fold, heading, notes in tables:
            if rows := catalogue.execute(query, [key, scheme, metrics[-1], fold]).fetchall():
                print(f"\n{heading} (synthetic data):" if synthetic else f"\n{heading}:")
                print_table([column for column, *_ in catalogue.description], rows)
                print(*(f"{note}\n" for note in notes), sep="", end="")
        failed = catalogue.execute(_FAILED, [key]).fetchall()
        [(excluded, without_data)] = catalogue.execute(_LEFT_OUT, [key, NO_DATA, NOT_ON_DISK]).fetchall()
    remarks = [note.strip()] if note else []
    remarks += [f"Warning: {finding}" for _, blocking, finding in failed if not blocking]
    negative = [finding for name, blocking, finding in failed if blocking and name in RESULT_QUESTIONS]
    if negative:
        remarks.append("A negative result, so this model is not promoted. " + " ".join(negative))
    if left_out := excluded - without_data:
        remarks.append(f"Files, samples or columns left out: {left_out}. The report and the `exclusions` view say why.")
    if without_data:
        remarks.append(f"Listed in the labels or a sheet, but without data: {without_data}.")
    if remarks:
        print("", *remarks, sep="\n")
    print(f"\nModel:  models:/{model_name(key)}/{version} ({promotion}). {reason}\nReport: {report}", flush=True)
    if blocked := [finding for name, blocking, finding in failed if blocking and name not in RESULT_QUESTIONS]:
        raise FusionError("The audit blocks this model. " + " ".join(blocked))


def _figure(metric: str) -> str:
    whole = "::INTEGER" * (metric in ("samples", "errors"))
    beside = f", {_BASELINE}" * (metric == "accuracy")
    return f"any_value(value) FILTER (metric = '{metric}'){whole} AS {metric}{beside}"

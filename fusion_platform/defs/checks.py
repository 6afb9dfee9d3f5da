"""The audit, as asset checks.

None stops the run: the report has to show a failed check, and the registry keeps such a model from promotion.
"""

import warnings
from collections.abc import Iterable, Mapping

import dagster as dg

from fusion_platform.defs.partitions import cancer_types
from fusion_platform.evaluation.audit import Check, Question

# Without partitions, one study's results would stand for every study's.
warnings.filterwarnings("ignore", r".*partitions_def on an AssetCheckSpec", dg.PreviewWarning)


def check_specs(asset: str, questions: Mapping[str, Question]) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=asset, description=question.title, partitions_def=cancer_types)
        for name, question in questions.items()
    ]


def check_results(checks: Iterable[Check]) -> list[dg.AssetCheckResult]:
    return [
        dg.AssetCheckResult(
            check_name=check.name,
            passed=check.passed,
            severity=dg.AssetCheckSeverity.ERROR if check.is_fault else dg.AssetCheckSeverity.WARN,
            metadata={"value": check.value, "threshold": check.threshold, "finding": check.finding},
        )
        for check in checks
    ]

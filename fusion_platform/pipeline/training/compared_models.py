"""The models that a study evaluates, and their names."""

from dataclasses import dataclass
from itertools import combinations

from fusion_platform.core.errors import FusionError
from fusion_platform.core.part import build
from fusion_platform.evaluation.estimates import FUSED
from fusion_platform.fusion.rule import Rule
from fusion_platform.modalities.training import MAIN
from fusion_platform.pipeline.cohort.stage import CohortStage
from fusion_platform.study.fields import Choice

# Past this there would be hundreds of subsets, so only those that leave one modality out are evaluated.
MOST_MODALITIES_FOR_ALL_SUBSETS = 5


@dataclass(frozen=True)
class Candidate:
    variants: dict[str, str]
    """Its modalities, and the variant of each."""
    rule: Rule | None = None
    """None for one modality on its own."""
    against: str | None = None
    """The model that it varies, and is compared with."""

    @property
    def is_main(self) -> bool:
        """Whether it is evaluated in every scheme, and not just on the study's own splits."""
        return all(variant == MAIN for variant in self.variants.values())


def main_rule(run: CohortStage) -> Choice:
    """The study's, or else the outcome's default."""
    spec = run.study.fusion
    return spec.rule if "rule" in spec.model_fields_set else Choice(method=next(iter(run.outcome_type.rules)))


def build_rules(run: CohortStage) -> dict[str, Rule]:
    """By the name of the fused model."""
    spec, offered, main = run.study.fusion, run.outcome_type.rules, main_rule(run)
    rules = {FUSED: build(offered, main.method, main.settings, "fusion.rule", run.study.seed)}
    for other in spec.compare:
        rules[f"{FUSED}:{other.method}"] = build(
            offered, other.method, other.settings, "fusion.compare", run.study.seed
        )
    featureless = [name for name, modality in run.modalities.items() if not modality.has_features]
    if featureless and any(rule.needs == "features" for rule in rules.values()):
        raise FusionError(f"fusion: the rule joins features, which the modality {featureless[0]} does not have.")
    return rules


def list_candidates(variants: dict[str, list[str]], rules: dict[str, Rule]) -> dict[str, Candidate]:
    """`rna`, `rna:3`, `fused`, `fused:mean`, `fused:rna+slide` and `fused:rna:3`, in that order."""
    main = dict.fromkeys(variants, MAIN)
    others = [(name, variant) for name in variants for variant in variants[name] if variant != MAIN]
    candidates = {name: Candidate({name: MAIN}) for name in main}
    candidates |= {f"{name}:{variant}": Candidate({name: variant}, against=name) for name, variant in others}
    candidates |= {model: Candidate(main, rule, None if model == FUSED else FUSED) for model, rule in rules.items()}
    smallest = 2 if len(main) <= MOST_MODALITIES_FOR_ALL_SUBSETS else len(main) - 1
    for size in range(smallest, len(main)):
        for names in combinations(main, size):
            candidates[f"{FUSED}:{'+'.join(names)}"] = Candidate(dict.fromkeys(names, MAIN), rules[FUSED], FUSED)
    for name, variant in others if len(main) > 1 else ():
        candidates[f"{FUSED}:{name}:{variant}"] = Candidate(main | {name: variant}, rules[FUSED], FUSED)
    return candidates

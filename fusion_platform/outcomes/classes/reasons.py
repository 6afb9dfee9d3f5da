"""How a sample's probabilities became its call and its set, for a case report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from fusion_platform.core.grouping import lists_by_key
from fusion_platform.evaluation.blocks import Block, Table, told_apart
from fusion_platform.outcomes.classes.decision import Decision


def reasons(decision: Decision, classes: list[str], answer: Mapping[str, Any]) -> list[Block]:
    chances = np.array([answer[f"probability_{name}"] for name in classes])
    call = "The call is the most probable class."
    if decision.cut_ is not None and decision.positive is not None:
        chance, cut = told_apart(chances[decision.positive], decision.cut_)
        reached = chances[decision.positive] >= decision.cut_
        call = f"The model calls {classes[decision.positive]} from a probability of {cut}, as fitted in training. "
        call += f"Here it is {chance}, which " + (
            "reaches it." if reached else "is less, so the likeliest other class is called."
        )
    if not decision.coverage:
        return [f"{call} The study set no coverage, so no class is ruled out."]

    def finding(name: str, chance: float, floor: float) -> str:
        if name not in answer["conformal_set"]:
            return "Ruled out: below its limit"
        if not floor:
            return "Kept: training had too few samples to set a limit"
        if chance >= floor:
            return "Kept: reaches its limit"
        if name == answer["predicted"] or chance == chances.max():
            return f"Kept: it is {'the call' if name == answer['predicted'] else 'the likeliest'}"
        return "Kept: the input is far from the training data"

    rows = [
        (name, shown[0], shown[1] if floor else "none", finding(name, chance, floor))
        for name, chance, floor in zip(classes, chances, decision.floors_, strict=True)
        for shown in [told_apart(chance, floor) if floor else [f"{chance:.3f}"]]
    ]
    return [
        f"{call} Each class has its own limit: the probability that {100 * decision.coverage:g}% of its training "
        "samples reached when held out.",
        Table("set", "", pl.DataFrame(rows, ["Class", "Probability", "Limit", "Finding"], orient="row")),
    ]


def conflict(decision: Decision, classes: list[str], scores: Mapping[str, np.ndarray]) -> str | None:
    """`scores` has each modality's probabilities. Each is judged as the fused ones are."""
    callers = lists_by_key(
        (classes[decision.predict(np.nan_to_num(own)[None])[0]], name) for name, own in scores.items()
    )
    sides = (f"{' and '.join(names)} would call {called}" for called, names in callers.items())
    return "; ".join(sides) if len(callers) > 1 else None

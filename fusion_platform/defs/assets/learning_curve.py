"""The asset behind `evaluation.learning_curve`."""

from functools import partial
from typing import TYPE_CHECKING

from fusion_platform.defs.assets.made import FoldWork, Rows

if TYPE_CHECKING:
    from fusion_platform.pipeline.cohort.splitting import Split
    from fusion_platform.pipeline.results.tables import Results


def learning_curve(results: "Results", splits: list["Split"]) -> FoldWork:
    """The whole model, refitted on shares of a fold's training patients if the study asks. One row is a refit."""
    curve = results.curve

    def sizes(split: "Split") -> Rows:
        return [{"refit": smaller.name, "training patients": len(smaller.train)} for smaller in curve.within([split])]

    smaller = curve.within(splits)
    return FoldWork(list(map(results.fusing.predictions, smaller)), partial(curve.make, smaller), sizes)

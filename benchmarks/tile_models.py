"""Held-out accuracy of each tile model, on slides assembled from labelled lung images.

python -m benchmarks.tile_models [METHOD...]
"""

import os
import sys

import numpy as np
import polars as pl

from benchmarks.lung_slides import assemble, write_study
from benchmarks.timing import SCRATCH, need_reference_data
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.study.loading import load_study

METHODS = ("mean", "votes", "forest", "attention", "finetune")
WORK = SCRATCH / "tile_models"
FOLDS = 5


def held_out(study):
    """Whether each held-out tile is right, and each held-out slide."""
    run = StudyRun(load_study(study))
    trainer = run.trainers["slide"]
    folds = [fold for fold in run.folds("slide", run.splits) if fold.test]
    trainer.fit_all(folds)
    trainer.predict_tiles(folds)
    tiles, slides = [], []
    for fold in folds:
        truth = dict(zip(fold.test.ids, fold.test.y.tolist(), strict=True))
        for rows, step, column in (
            (tiles, trainer.tile_scores(fold), "probabilities"),
            (slides, trainer.scores(fold, "", "test"), "scores"),
        ):
            scores = pl.read_parquet(step.run(), glob=False)
            rows += list(scores[column].to_numpy().argmax(axis=1) == [truth[i] for i in scores["sample_id"]])
    return np.array(tiles), np.array(slides)


def main():
    need_reference_data()
    os.environ["FUSION_HOME"] = str(WORK / "home")
    if not (WORK / "labels.csv").exists():
        assemble(WORK, rows=2, columns=3)
    for method in sys.argv[1:] or METHODS:
        tiles, slides = held_out(write_study(WORK, method, FOLDS))
        print(f"{method:10} tiles {tiles.mean():.3f} of {len(tiles)}, slides {slides.mean():.3f} of {len(slides)}")


if __name__ == "__main__":
    main()

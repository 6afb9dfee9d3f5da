"""The final model's scores of an external cohort's tiles, from which its heatmaps are drawn."""

from functools import partial
from pathlib import Path

from fusion_platform.core.keys import key_of
from fusion_platform.modalities.tiles.training import BagTrainer, write_tile_scores
from fusion_platform.pipeline.external.answers import Answering
from fusion_platform.store.steps import Step


def tile_score_steps(answering: Answering, answers: Step) -> dict[str, Step]:
    """By modality whose learner scores tiles from their stored features. `answers` stores the cohort's answers."""
    run = answering.fusing.run

    def write(name: str, path: Path) -> None:
        model = run.trainers[name].load_model(run.fold(name, run.splits[-1]))
        (samples, bags), details = answering.corrected(name), answering.pairings[name].theirs.features.details
        scores = map(model.learner.predict_tiles, bags)
        write_tile_scores(path, details, samples, scores, model.classes_, len(run.outcome.columns))

    steps = {}
    for name in answering.pairings:
        trainer = run.trainers[name]
        is_scored = isinstance(trainer, BagTrainer) and trainer.learner.scores_tiles and not trainer.has_pixels
        if is_scored and answering.members[name]:
            path = run.store.path("tile_predictions", key_of(answers.path.stem, name))
            steps[name] = Step(run.store, path, partial(write, name), answers.needs, answers.about)
    return steps

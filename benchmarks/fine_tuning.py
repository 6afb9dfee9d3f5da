"""Ten folds of fine-tuning: ours against the plain way, which decodes each tile and runs the whole network each epoch.

python -m benchmarks.fine_tuning

Both train the same stage on the same tiles, for the same epochs, with a fold on each core, and vote on each held-out
slide. Ours is timed from the slide files on, so it includes tiling and the ordinary encoding. The plain way is given
the tiles' positions for nothing.
"""

import importlib
import os
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
import openslide
import psutil
import torch

from benchmarks.lung_slides import assemble, write_study
from benchmarks.timing import need_reference_data
from fusion_platform.execution import in_processes
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.slides.network_torch import as_input, load_network
from fusion_platform.study.loading import load_study

WORK = Path(__file__).parent / ".work" / "fine_tuning"
FOLDS, TILE_SIZE = 10, 512
SETTINGS = {"epochs": 4, "patience": 25, "batch_size": 16}


def plain_fold(modality, fold):
    torch.set_num_threads(1)
    network = load_network(modality.encoder).requires_grad_(False)
    network.reset_classifier(len(fold.outcome.columns))
    network.to(memory_format=torch.channels_last).layer4.requires_grad_()
    optimizer = torch.optim.Adam([*network.layer4.parameters(), *network.fc.parameters()], 1e-5, fused=True)

    def tiles_of(samples):
        tiles = []
        for (name,), label in zip(samples.items, samples.y, strict=True):
            slide = openslide.OpenSlide(fold.features.details.slides[name].file.path)
            tiles += [(slide, tuple(place), label) for place in modality.layout(fold.features, name).coords.tolist()]
        return tiles

    def forward(tiles, order):
        for rows in np.array_split(order, -(-len(order) // SETTINGS["batch_size"])):
            batch = [tiles[row] for row in rows]
            pixels = [np.asarray(slide.read_region(place, 0, (TILE_SIZE,) * 2))[..., :3] for slide, place, _ in batch]
            yield network(as_input(np.stack(pixels), modality.encoder)), torch.tensor([tile[2] for tile in batch])

    @torch.no_grad()
    def accuracy(tiles):
        network.eval()
        return sum((logits.argmax(1) == y).sum().item() for logits, y in forward(tiles, range(len(tiles)))) / len(tiles)

    checking = modality.learner.validation_rows(fold.context)
    fitted, checked = tiles_of(fold.train.where(~checking)), tiles_of(fold.train.where(checking))
    for epoch in range(SETTINGS["epochs"]):
        network.layer4.train()
        for logits, y in forward(fitted, np.random.default_rng(epoch).permutation(len(fitted))):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, y).backward()
            optimizer.step()
        accuracy(checked)
    return accuracy(tiles_of(fold.test))


def clocks():
    """Seconds on the wall, and of CPU in this process and its workers."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return np.array([time.perf_counter(), sum(sum(process.cpu_times()[:4]) for process in family)])


def ours(precision):
    run = StudyRun(load_study(write_study(WORK, "finetune", FOLDS, TILE_SIZE, precision, **SETTINGS)))
    modality, trainer = run.modalities["slide"], run.trainers["slide"]
    modality.encoder  # noqa: B018  # made once for a FUSION_HOME, and the plain way uses it too
    started = clocks()
    folds = [fold for fold in run.folds("slide", run.splits) if fold.test]
    trainer.fit_all(folds)
    trainer.score_all(folds, ["test"])
    return clocks() - started, modality, folds


def warm_up(_):
    for module in (
        "learners.bags.fine_tuning_torch",
        "modalities.tiles.fine_tuned",
        "slides.embedding",
        "slides.onnx_runner",
    ):
        importlib.import_module(f"fusion_platform.{module}")
    time.sleep(1)  # so that each worker takes one


def main():
    need_reference_data()
    shutil.rmtree(WORK, ignore_errors=True)
    os.environ["FUSION_HOME"] = str(WORK / "home")
    assemble(WORK, rows=1, columns=2, tile_size=TILE_SIZE, per_class=5)
    in_processes(warm_up, range(os.cpu_count()), "Starting workers")
    exact, modality, folds = ours("fp32")
    default, *_ = ours("auto")
    started = clocks()
    in_processes(partial(plain_fold, modality), folds, "The plain way")
    plain = clocks() - started
    print(f"{FOLDS} folds of {SETTINGS['epochs']} epochs, {TILE_SIZE} px tiles")
    for name, seconds in (("plain, fp32", plain), ("ours, fp32", exact), ("ours, default", default)):
        (wall, cpu), (wall_share, cpu_share) = seconds, seconds / plain
        print(f"{name:14} wall {wall:6.1f} s ({wall_share:.2f})   CPU {cpu:6.1f} s ({cpu_share:.2f})")


if __name__ == "__main__":
    # Workers can only be sent this module's functions under its importable name.
    importlib.import_module("benchmarks.fine_tuning").main()

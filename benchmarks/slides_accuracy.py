"""Whether the default precision changes answers, and the memory that a very large slide takes.

python -m benchmarks.slides_accuracy [features] [classes] [transformers] [memory]
"""

import csv
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from benchmarks.slides_files import HISTOLOGY, WORK, build, slide_with
from benchmarks.timing import need_reference_data
from fusion_platform.execution import worker_count
from fusion_platform.slides.embedding import Embedding, embed_slide
from fusion_platform.slides.encoder_preparation import prepare_encoder
from fusion_platform.slides.encoders import Encoder, EncoderRequest
from fusion_platform.slides.precision import cosines
from fusion_platform.slides.recipe import Recipe
from fusion_platform.slides.runners import runners_for
from fusion_platform.slides.tiling import read_tiles

TRANSFORMERS = (
    "vit_small_patch14_dinov2.lvd142m",
    "vit_base_patch16_224.augreg2_in21k_ft_in1k",
    "vit_large_patch16_224.augreg_in21k_ft_in1k",
    "vit_large_patch14_dinov2.lvd142m",
)


def plain_features(path: Path, embedding: Embedding, encoder: Encoder) -> np.ndarray:
    """The same tiles the plain way: OpenSlide's level 0, and PyTorch in fp32."""
    import torch

    from fusion_platform.slides.network_torch import as_input, load_network

    network, extent, rows = load_network(encoder), embedding.facts["tile_extent"], []
    with openslide.OpenSlide(path) as slide, torch.inference_mode():
        for corner in embedding.coords.tolist():
            tile = slide.read_region(corner, 0, (extent, extent)).convert("RGB")
            tile = tile.resize((512, 512), Image.Resampling.LANCZOS) if extent % 512 else tile.reduce(extent // 512)
            rows.append(network(as_input(np.asarray(tile)[None], encoder))[0].numpy())
    return np.stack(rows)


def features() -> None:
    encoder, real = prepare_encoder(EncoderRequest(), 512), HISTOLOGY / "slides"
    # Stating other scales gives more tiles, and more kinds of blur, from the few real slides.
    slides = [(real / "cmu-1-small-region.svs", mpp) for mpp in (None, 0.7, 1.0)]
    slides += [(real / "tcga-cr-7395-01a-01-ts1.svs", mpp) for mpp in (0.25, 0.5)]
    slides += [(real / "CropBreastSlide.tiff", 0.5)]
    slides += [(slide_with(60, power, codec), None) for power, codec in ((20, "jpeg"), (40, "jpeg"), (40, "j2k"))]
    for path, mpp in slides:
        made = embed_slide(path, Recipe(), encoder, mpp, worker_count())
        found = cosines(made.features, plain_features(path, made, encoder))
        print(
            f"{path.name} at {made.facts['scan_mpp']} um/px: {len(found)} tiles in {made.facts['precision']}, "
            f"{made.facts['fp32_tiles']} in fp32; cosine lowest {found.min():.4f}, median {np.median(found):.4f}"
        )


def classes() -> None:
    """A classifier that learned from fp32 features, on held-out images (LC25000) in both precisions, unchecked."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    with (HISTOLOGY / "lung_tiles.csv").open() as file:
        names, labels = zip(*((row["file"], row["label"]) for row in csv.DictReader(file)), strict=True)
    y = np.array(labels)
    for size in (224, 512):
        images = (Image.open(HISTOLOGY / "lung_tiles" / name).resize((size, size)) for name in names)
        runners = runners_for(prepare_encoder(EncoderRequest(), size), "int8")
        int8, fp32 = np.stack([[runner.run(np.asarray(image)) for runner in runners] for image in images], axis=1)
        same = 0
        for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(fp32, y):
            model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(fp32[train], y[train])
            same += (model.predict(int8[test]) == model.predict(fp32[test])).sum()
        lowest = cosines(int8, fp32).min()
        print(f"Lung images at {size} px: {same} of {len(y)} classes the same; lowest cosine {lowest:.4f}")


def transformers() -> None:
    """Unchecked int8 against the fp32 graph, on tiles that played no part in choosing how to round."""
    path, recipe = HISTOLOGY / "slides" / "tcga-cr-7395-01a-01-ts1.svs", Recipe(tile_size=224)
    coords = embed_slide(path, recipe, prepare_encoder(EncoderRequest(), 224), 0.25).coords
    tiles = list(read_tiles(path, recipe, coords[:: -(-len(coords) // 20)], 0.25))
    images = sorted((HISTOLOGY / "lung_tiles").iterdir())[7::28] + sorted((HISTOLOGY / "pen").glob("*level1*"))
    tiles += [np.asarray(Image.open(path).convert("RGB")) for path in images]
    for name in TRANSFORMERS:
        encoder = prepare_encoder(EncoderRequest(name, input_size=224 if "patch14" in name else None), 512)
        runners = runners_for(encoder, "int8")
        found = cosines(*(np.stack([runner.run(encoder.resize(tile)) for tile in tiles]) for runner in runners))
        print(
            f"{name} in {runners[0].precision}, {len(found)} tiles: cosine lowest {found.min():.4f}, "
            f"median {np.median(found):.4f}",
            flush=True,
        )


def memory() -> None:
    """At 20x, where the overview is largest."""
    prepare_encoder(EncoderRequest(), 512)
    path = build(WORK / "100000x80000-30.svs", 100_000, 80_000, 20, "jpeg", tissue_share=0.3)
    subprocess.run([sys.executable, "-m", "fusion_platform", "embed", path, "--out", WORK / "large"], check=True)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    need_reference_data()
    os.environ["FUSION_HOME"] = str(WORK / "home")
    for part in (memory, features, classes, transformers):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()

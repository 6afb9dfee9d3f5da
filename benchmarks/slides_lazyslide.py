"""LazySlide's side of `benchmarks.slides`, run by the Python of its own environment.

Takes a folder to write in. Each line of input is a JSON list: a model, its input size, settings and slides. The answer
gives the tiles encoded, and the seconds that they took.
"""

import json
import sys
import time
from functools import lru_cache
from pathlib import Path

import lazyslide as zs
import timm
import torch
from torchvision.transforms import v2
from wsidata import open_wsi


@lru_cache(maxsize=1)
def model_and_transform(name: str, size: int) -> tuple[torch.nn.Module, v2.Transform]:
    options = {"img_size": size} if name.startswith("vit") else {}
    model = timm.create_model(name, pretrained=True, num_classes=0, **options).eval()
    model.register_forward_hook(lambda module, arguments, output: output.float())  # NumPy has no bfloat16
    # Left to itself it would shrink each tile to 224 px, which for ResNet-18 is another recipe.
    resize = v2.Resize(size, v2.InterpolationMode.BICUBIC)
    normalize = v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    return model, v2.Compose([v2.ToImage(), resize, v2.ToDtype(torch.float32, scale=True), normalize])


def embed(path: str, store: Path, model: torch.nn.Module, transform: v2.Transform, settings: dict) -> int:
    wsi = open_wsi(path, store=str(store))
    zs.pp.find_tissues(wsi)
    zs.pp.tile_tissues(wsi, 512, mpp=0.5)
    zs.tl.feature_extraction(
        wsi, model, transform=transform, device="cpu", pbar=False, autocast_dtype=torch.bfloat16, **settings
    )
    wsi.write()
    return len(wsi.shapes["tiles"])


def main() -> None:
    for run, (name, size, settings, slides) in enumerate(map(json.loads, sys.stdin)):
        made = model_and_transform(name, size)
        start = time.perf_counter()
        stores = (Path(sys.argv[1], f"{run}-{number}.zarr") for number in range(len(slides)))
        tiles = sum(embed(path, store, *made, settings) for path, store in zip(slides, stores, strict=True))
        print("took", tiles, time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()

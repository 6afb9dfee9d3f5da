"""LazySlide's side of `benchmarks.slides`, run by the Python of its own environment.

Takes a folder to write in. Each line of input is a JSON pair of settings and slides, and gets its tiles a second.
"""

import json
import sys
import time
from pathlib import Path

import lazyslide as zs
import timm
import torch
from torchvision.transforms import v2
from wsidata import open_wsi


def main() -> None:
    out = Path(sys.argv[1])
    model = timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=0).eval()
    # Left to itself it would shrink each tile to 224 px, which is another recipe.
    normalize = v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalize])

    def embed(path: str, store: Path, settings: dict) -> int:
        wsi = open_wsi(path, store=str(store))
        zs.pp.find_tissues(wsi)
        zs.pp.tile_tissues(wsi, 512, mpp=0.5)
        zs.tl.feature_extraction(wsi, model, transform=transform, device="cpu", pbar=False, **settings)
        wsi.write()
        return len(wsi.shapes["tiles"])

    for run, (settings, slides) in enumerate(map(json.loads, sys.stdin)):
        start = time.perf_counter()
        tiles = sum(embed(path, out / f"{run}-{number}.zarr", settings) for number, path in enumerate(slides))
        print("tiles/s", tiles / (time.perf_counter() - start), flush=True)


if __name__ == "__main__":
    main()

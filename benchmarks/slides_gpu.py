"""Checks the GPU path, and times it against a per-tile OpenSlide DataLoader on the same card and cores.

    python -m benchmarks.slides_gpu [PART...]

The parts are speed, features, fine_tuning and nvjpeg. They need neither Dagster nor the store. `--tiles 4` is enough
to try the script itself, which also runs without a card if given `--cpu`.
"""

import argparse
import csv
import io
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stdout
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import openslide
import simplejpeg
import timm
import torch
from PIL import Image
from safetensors.torch import save_model
from torchvision.io import decode_jpeg

from benchmarks.slides_accuracy import plain_features
from benchmarks.slides_files import HISTOLOGY, WORK, slide_with
from benchmarks.timing import emptied, need_reference_data, skip, timed
from fusion_platform.cli.embed import embed
from fusion_platform.cli.output import print_table
from fusion_platform.execution import worker_count
from fusion_platform.learners.bags.fine_tuning import FineTunedVotes
from fusion_platform.learners.bags.resnet_torch import split_resnet
from fusion_platform.learners.base import Context
from fusion_platform.slides.embedding import embed_slide
from fusion_platform.slides.encoder_preparation import prepare_encoder
from fusion_platform.slides.encoders import EncoderRequest
from fusion_platform.slides.network_torch import as_input, load_network
from fusion_platform.slides.precision import LEAST_COSINE, cosines
from fusion_platform.slides.recipe import Recipe
from fusion_platform.slides.tiff_levels import TiffTiles

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CASES = ((20, "jpeg"), (40, "jpeg"), (40, "j2k"))
COHORT = 8


class OpenSlideTiles(torch.utils.data.Dataset):
    def __init__(self, tiles, extent):
        self.tiles, self.extent = tiles, extent

    def __len__(self):
        return len(self.tiles)

    def __getitem__(self, row):
        path, corner = self.tiles[row]
        tile = opened(path).read_region(corner, 0, (self.extent,) * 2).convert("RGB")
        return np.array(tile.reduce(self.extent // 512))


opened = cache(openslide.OpenSlide)


@torch.inference_mode()
def by_data_loader(network, encoder, tiles):
    """One loader for the whole cohort. It is given the tiles' places, and normalises on the card."""
    loader = torch.utils.data.DataLoader(tiles, 64, num_workers=worker_count(), pin_memory=DEVICE == "cuda")
    batches = [network(as_input(batch.to(DEVICE, non_blocking=True), encoder)) for batch in loader]
    return torch.cat(batches).cpu().numpy()


def by_embed(slides, out):
    with redirect_stdout(io.StringIO()):
        embed(slides, out)


def cohort_of(slide, count):
    """The same slide under several names."""
    folder = emptied(WORK / "cohort")
    for number in range(count):
        (folder / f"{number}.svs").hardlink_to(slide)
    return sorted(folder.iterdir())


def speed(tiles):
    encoder, rows = prepare_encoder(EncoderRequest(), 512), []
    network = load_network(encoder).to(DEVICE, memory_format=torch.channels_last)
    by_data_loader(network, encoder, OpenSlideTiles([(slide_with(4, 20, "jpeg"), (0, 0))] * 64, 512))
    for power, codec in CASES:
        for count in (1, COHORT):
            out = emptied(WORK / "features")
            large = slide_with(tiles // (4 if codec == "j2k" else 1), power, codec)
            by_embed(cohort_of(slide_with(4, 20, "jpeg"), COHORT), out)  # starts the workers, and loads their kernels
            slides = cohort_of(large, count)
            ours, features, places = timed(by_embed, slides, out), [], []
            for slide in slides:
                with h5py.File(out / f"{slide.stem}.h5") as file:
                    features.append(file["features"][:])
                    places += [(slide, corner) for corner in file["coords"][:].tolist()]
                    facts = dict(file.attrs)
            plain = timed(by_data_loader, network, encoder, OpenSlideTiles(places, int(facts["tile_extent"])))
            lowest = cosines(np.concatenate(features), plain.result).min()
            assert lowest >= LEAST_COSINE, f"a tile's cosine is {lowest}"
            assert all(np.array_equal(features[0], other) for other in features), "copies of a slide differ"
            rates = [f"{len(places) / side.wall:.0f}" for side in (plain, ours)]
            ratio = f"{plain.wall / ours.wall:.1f}x"
            rows.append([f"{power}x {codec}", count, len(places), *rates, ratio, facts["precision"], f"{lowest:.5f}"])
    print_table(["case", "slides", "tiles", "DataLoader", "ours", "speed", "precision", "lowest cosine"], rows)


def features(_):
    """A real slide against PyTorch on the CPU. The ViT has random weights."""
    path, weights = HISTOLOGY / "slides" / "cmu-1-small-region.svs", WORK / "vit.safetensors"
    torch.manual_seed(0)
    save_model(timm.create_model("vit_small_patch16_224"), str(weights))
    for request in (EncoderRequest(), EncoderRequest("vit_small_patch16_224", weights)):
        encoder = prepare_encoder(request, 512)
        for precision in ("auto", "fp32"):
            made, again = (embed_slide(path, Recipe(precision=precision), encoder, 1.0, n) for n in (1, worker_count()))
            lowest = cosines(made.features, plain_features(path, made, encoder)).min()
            print(f"{request.name}, {made.facts['precision']}: {len(made.features)} tiles, cosine {lowest:.6f}")
            assert lowest >= LEAST_COSINE
            assert np.array_equal(made.features, again.features), "the number of threads changes the features"


def fine_tuning(tiles):
    """On the lung images of LC25000, each its own patient, with every fifth held out."""
    with (HISTOLOGY / "lung_tiles.csv").open() as file:
        listed = list(csv.DictReader(file))
    listed = [listed[row] for row in np.random.default_rng(0).permutation(len(listed))[: max(tiles, 40)]]
    images = [np.asarray(Image.open(HISTOLOGY / "lung_tiles" / row["file"]).convert("RGB")) for row in listed]
    y, patients = np.unique([row["label"] for row in listed], return_inverse=True)[1], np.arange(len(listed))
    encoder, train = prepare_encoder(EncoderRequest(), 224), patients % 5 > 0
    for exact in (False, True):
        network, folder = split_resnet(encoder, exact), Path(tempfile.mkdtemp(dir=WORK))
        activations = torch.cat(list(network.activations(images))).cpu().numpy()
        files = [[folder / f"{row}.npy"] for row in patients[train]]
        for (path,), tile in zip(files, activations[train], strict=True):
            np.save(path, tile[None])
        given = files, y[train], Context(patients[train], y[train]), encoder, exact, folder / "checkpoint.pt"
        first, second = (timed(FineTunedVotes(epochs=min(tiles, 25)).fit, *given) for _ in range(2))
        shutil.rmtree(folder)
        weights = first.result.weights_
        [found] = network.classify([activations[~train]], [network.trained_tail(weights)])
        print(
            f"Fine-tuning in {'bf16' if network.halved else 'fp32'}: "
            f"{train.sum() * len(second.result.history_) / second.wall:.0f} tiles/s, "
            f"accuracy {(found.argmax(axis=1) == y[~train]).mean():.3f} on {len(found)} held-out images"
        )
        assert all(np.array_equal(weights[name], second.result.weights_[name]) for name in weights), "two fits differ"


def nvjpeg(tiles):
    with closing(TiffTiles(slide_with(tiles, 40, "jpeg"))) as file:
        page = file.pages[0]
        streams = [file.stream(page, *place) for place in np.argwhere(page.lengths > page.lengths.mean())[:2048]]
    with ThreadPoolExecutor(worker_count()) as pool:
        cores = timed(lambda: list(pool.map(simplejpeg.decode_jpeg, streams)), times=3)
    encoded = [torch.frombuffer(bytearray(stream), dtype=torch.uint8) for stream in streams]
    card = timed(lambda: decode_jpeg(encoded, device=DEVICE)[-1].cpu(), times=3)
    difference = np.abs(card.result.permute(1, 2, 0).numpy().astype(int) - cores.result[-1]).mean()
    print(
        f"The file's own JPEG tiles a second: {len(streams) / cores.wall:.0f} on the cores, "
        f"{len(streams) / card.wall:.0f} through torchvision on {DEVICE}, whose pixels differ by {difference:.2f}"
    )


def main():
    parts = {part.__name__: part for part in (speed, features, fine_tuning, nvjpeg)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(parts))
    parser.add_argument("--tiles", type=int, default=3000, help="of tissue in a slide; a quarter for JPEG 2000")
    parser.add_argument("--cpu", action="store_true")
    arguments = parser.parse_args()
    need_reference_data()
    if DEVICE == "cpu" and not arguments.cpu:
        skip("PyTorch finds no GPU.")
    WORK.mkdir(parents=True, exist_ok=True)
    os.environ["FUSION_HOME"] = str(WORK / "home")
    print(f"{torch.cuda.get_device_name() if DEVICE == 'cuda' else 'No GPU'}, {worker_count()} cores")
    for name in arguments.parts:
        parts[name](arguments.tiles)


if __name__ == "__main__":
    main()

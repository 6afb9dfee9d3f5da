"""Tiles a second from file to stored features, ours against LazySlide's, on the same slides, weights and cores.

    python -m venv benchmarks/.work/lazyslide && benchmarks/.work/lazyslide/bin/pip install lazyslide
    python -m benchmarks.slides

Ours is a new `fusion embed` process each time, with an encoder that has been prepared before. LazySlide has its imports
and its model ready, and the best of its settings on a smaller slide. The sides take turns, since a machine's speed
drifts. Ratios set our median against LazySlide's best turn.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import h5py
import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.slides_files import WORK, slide_with
from benchmarks.timing import ROOT, need_reference_data, skip, timed, timed_command
from fusion_platform.execution import worker_count
from fusion_platform.slides.calibration import trial_tiles
from fusion_platform.slides.encoder_preparation import prepare_encoder
from fusion_platform.slides.encoders import Encoder, EncoderRequest
from fusion_platform.slides.network_torch import as_input, features_of, load_network
from fusion_platform.slides.precision import cosines
from fusion_platform.slides.recipe import DEFAULT_ENCODER, Recipe
from fusion_platform.slides.runners import runners_for
from fusion_platform.slides.tiling import read_tiles


class Case(NamedTuple):
    slides: str
    target: float
    encoder: str = DEFAULT_ENCODER
    input_size: int | None = None
    tuned_on: str | None = None
    """Another case whose settings LazySlide takes, which saves time."""


CASES = {
    "vit-s": Case("40x-jpeg", 2, "vit_small_patch14_dinov2.lvd142m", 224, "vit-b"),
    "vit-b": Case("40x-jpeg", 2, "vit_base_patch16_224.augreg2_in21k_ft_in1k"),
    "vit-l": Case("40x-jpeg", 2, "vit_large_patch16_224.augreg_in21k_ft_in1k", tuned_on="vit-b"),
    "20x-jpeg": Case("20x-jpeg", 4.5, tuned_on="40x-jpeg"),
    "40x-jpeg": Case("40x-jpeg", 4.5),
    "20x-j2k": Case("20x-j2k", 3, tuned_on="40x-j2k"),
    "40x-j2k": Case("40x-j2k", 3),
    "small": Case("small", 3),
    "vit-s-518": Case("40x-jpeg", 2, "vit_small_patch14_dinov2.lvd142m"),
}
SLOW_CASES = ("vit-s-518",)
SMALL_TILES, SMALL_KEPT = 16, 14
BATCH_SIZES = (2, 8, 32)


def slides_of(case: Case, tiles: int) -> list[Path]:
    if case.slides == "small":
        return [slide_with(SMALL_TILES, 20, "jpeg", f"-{number}") for number in range(-(-tiles // SMALL_KEPT))]
    power, codec = case.slides.split("x-")
    return [slide_with(round(1.02 * tiles), int(power), codec)]  # so that no fewer are kept


def encoder_of(case: Case) -> Encoder:
    return prepare_encoder(EncoderRequest(case.encoder, input_size=case.input_size), Recipe.tile_size)


def ours(case: Case, slides: list[Path], out: Path) -> tuple[int, float]:
    """The tiles encoded, and the seconds that they took."""
    options = ["--encoder", case.encoder, *(["--input-size", case.input_size] if case.input_size else [])]
    took = timed_command(sys.executable, "-m", "fusion_platform", "embed", *slides, "--out", out, *options)
    return sum(len(stored(out, slide)[0]) for slide in slides), took.wall


def stored(out: Path, slide: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each kept tile's features, corner and share of tissue."""
    with h5py.File(out / f"{slide.stem}.h5") as file:
        return file["features"][:], file["coords"][:], file["index/tissue_fraction"][:][file["index/dropped"][:] == b""]


@contextmanager
def lazyslide(python: Path) -> Iterator[Callable[..., float]]:
    """A function from a case, slides and settings to tiles a second."""
    with tempfile.TemporaryDirectory(dir=WORK) as out:
        command = [python, "-W", "ignore", Path(__file__).with_name("slides_lazyslide.py"), out]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

            def rate(case: Case, slides: list[Path], settings: dict) -> float:
                job = [case.encoder, encoder_of(case).input_size, settings, slides]
                print(json.dumps(job, default=str), file=process.stdin, flush=True)
                _, tiles, seconds = next(line for line in process.stdout if line.startswith("took")).split()
                return int(tiles) / float(seconds)

            start = timed(rate, CASES["20x-jpeg"], [slide_with(4, 20, "jpeg")], {"amp": True})
            print(f"LazySlide's start-up, which is not counted against it, took {start.wall:.0f} s", flush=True)
            yield rate


def best_settings(peer: Callable[..., float], case: Case, tiles: int) -> dict:
    """Tries LazySlide's batch sizes in bfloat16, then its workers, then fp32, each time keeping the best so far."""
    slides, best, rates = slides_of(case, tiles), {"amp": True, "num_workers": 0}, {}
    workers = sorted({1, worker_count() // 2 or 1, worker_count()})
    for name, values in (("batch_size", BATCH_SIZES), ("num_workers", workers), ("amp", [False])):
        for value in values:
            settings = best | {name: value}
            rates[json.dumps(settings)] = peer(case, slides, settings)
        best = json.loads(max(rates, key=rates.get))
    print(f"LazySlide on {case.slides} with {case.encoder}, about {tiles} tiles:")
    print(*(f"  {rate:5.1f} {settings}" for settings, rate in rates.items()), sep="\n", flush=True)
    return best


@torch.inference_mode()
def lowest_cosine(encoder: Encoder, slide: Path, out: Path, count: int) -> tuple[float, int]:
    """Against PyTorch in fp32, and of how many tiles. Half are those with most glass, where rounding shows most."""
    features, coords, tissue = stored(out, slide)
    order = np.argsort(tissue, kind="stable")
    rows = np.unique(
        [*order[: (count + 1) // 2], *order[np.linspace(len(order) - 1, 0, count // 2, False).astype(int)]]
    )
    network, tiles = load_network(encoder), read_tiles(slide, Recipe(), coords[rows])
    exact = np.concatenate([features_of(network, as_input(tile[None], encoder)).numpy() for tile in tiles])
    return float(cosines(features[rows], exact).min()), len(rows)


def multiplications(encoder: Encoder) -> float:
    """Those of the network as published, for one tile."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        load_network(encoder).to("meta")(torch.zeros(1, 3, encoder.input_size, encoder.input_size, device="meta"))
    return counter.get_total_flops() / 2


def least_seconds(function: Callable[[], object], times: int) -> float:
    def once() -> float:
        start = time.thread_time()
        function()
        return time.thread_time() - start

    return min(once() for _ in range(times))


def int8_peak() -> float:
    """Multiplications a second on one core, in oneDNN's int8 product of large matrices."""
    threads, side = torch.get_num_threads(), 1024
    torch.set_num_threads(1)
    values, ones = torch.ones(side, side, dtype=torch.uint8), torch.ones(side)
    weights = torch.ops.onednn.qlinear_prepack(values.to(torch.int8), [side, side])
    arguments = values, 1.0, 0, weights, ones, torch.zeros(side, dtype=torch.long), None, 1.0, 0, None, "none", [], ""
    seconds = least_seconds(lambda: torch.ops.onednn.qlinear_pointwise(*arguments), 50)
    torch.set_num_threads(threads)
    return side**3 / seconds


def compare(peer: Callable[..., float], name: str, settings: dict, peak: float, arguments: argparse.Namespace) -> str:
    """The case's row of the table."""
    case = CASES[name]
    slides, encoder, theirs, turns = slides_of(case, arguments.tiles), encoder_of(case), [], []
    with tempfile.TemporaryDirectory(dir=WORK) as out:
        for _ in range(arguments.turns):
            theirs.append(peer(case, slides, settings))
            turns.append(ours(case, slides, Path(out)))
        cosine, compared = lowest_cosine(encoder, slides[0], Path(out), arguments.cosines)
    rate, tile, work = (
        median(tiles / seconds for tiles, seconds in turns),
        trial_tiles(encoder)[0],
        multiplications(encoder),
    )
    network = least_seconds(lambda: runners_for(encoder, "int8")[0].run(tile), 6)
    ratio = rate / max(theirs)
    cells = [name, turns[0][0], f"{max(theirs):.1f}", f"{rate:.1f}", f"{ratio:.2f}x"]
    cells += [f"{case.target}x {'met' if ratio >= case.target else 'MISSED'}", f"{cosine:.4f} of {compared}"]
    cells += [f"{1000 * network:.0f} ms", f"{work / network / peak:.0%}", f"{work * rate / worker_count() / peak:.0%}"]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lazyslide", type=Path, default=WORK.parent / "lazyslide" / "bin" / "python")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=[name for name in CASES if name not in SLOW_CASES])
    parser.add_argument("--tiles", type=int, default=500, help="of tissue in each case")
    parser.add_argument("--turns", type=int, default=1, help="of each side in each case")
    parser.add_argument("--pilot", type=int, default=64, help="the tiles on which LazySlide's settings are tried")
    parser.add_argument("--cosines", type=int, default=24, help="the tiles of each case that are compared with fp32")
    arguments = parser.parse_args()
    need_reference_data()
    if not arguments.lazyslide.exists():
        skip("LazySlide is not installed; `python -m benchmarks.slides --help` says how.")
    os.environ["FUSION_HOME"] = str(WORK / "home")
    WORK.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(ROOT / "fusion_platform", quiet=1)  # as pip does when it installs
    peak = int8_peak()
    print(f"{worker_count()} cores, each with an int8 peak of {peak / 1e9:.0f} billion multiplications a second")
    with lazyslide(arguments.lazyslide) as peer:
        pilots = {name: CASES[name].tuned_on or name for name in arguments.cases}
        settings = {name: best_settings(peer, CASES[name], arguments.pilot) for name in dict.fromkeys(pilots.values())}
        print("| Case | Tiles | LazySlide | Ours | Ratio | Target | Lowest cosine | Network | Of peak | Whole path |")
        for name, pilot in pilots.items():
            print(compare(peer, name, settings[pilot], peak, arguments), flush=True)


if __name__ == "__main__":
    main()

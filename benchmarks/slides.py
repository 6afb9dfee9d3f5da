"""Tiles a second from file to stored features, ours against LazySlide's, on the same slides, weights and cores.

    python -m venv benchmarks/.work/lazyslide && benchmarks/.work/lazyslide/bin/pip install lazyslide
    python -m benchmarks.slides

Each side encodes one small slide first, so that neither is timed for its imports or for loading its model. The sides
take turns, since a machine's speed drifts. Ratios set our median against LazySlide's best turn.
"""

import argparse
import io
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from statistics import median

import h5py

from benchmarks.slides_files import WORK, slide_with
from benchmarks.timing import need_reference_data, skip
from fusion_platform.cli.embed import embed
from fusion_platform.execution import worker_count

CASES = ("20x-jpeg", "40x-jpeg", "20x-j2k", "40x-j2k", "small")
SMALL_TILES, PILOT_TILES = 16, 24
BATCH_SIZES = (1, 2, 4, 8, 16)
OUR_WAYS = ({}, {"precision": "fp32"}, {"openslide": True})


def slides_of(case: str, tiles: int) -> list[Path]:
    if case == "small":
        return [
            slide_with(SMALL_TILES, 20, "jpeg", f"-{number}") for number in range(max(tiles // SMALL_TILES // 2 * 2, 2))
        ]
    power, codec = case.split("x-")
    return [slide_with(tiles, int(power), codec)]


def ours(slides: list[Path], **options) -> float:
    with tempfile.TemporaryDirectory(dir=WORK) as out, redirect_stdout(io.StringIO()):
        warm_up = [slide_with(4, 20, "jpeg", f"-{number}") for number in range(min(len(slides), 2 * worker_count()))]
        embed(warm_up, Path(out, "warm-up"), **options)
        start = time.perf_counter()
        embed(slides, Path(out), **options)
        seconds = time.perf_counter() - start
        tiles = 0
        for path in Path(out).glob("*.h5"):
            with h5py.File(path) as file:
                tiles += len(file["features"])
    return tiles / seconds


@contextmanager
def lazyslide(python: Path) -> Iterator[Callable[..., float]]:
    """A function from slides and settings to tiles a second."""
    with tempfile.TemporaryDirectory(dir=WORK) as out:
        command = [python, "-W", "ignore", Path(__file__).with_name("slides_lazyslide.py"), out]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

            def rate(slides: list[Path], **settings) -> float:
                print(json.dumps([settings, slides], default=str), file=process.stdin, flush=True)
                return float(next(line for line in process.stdout if line.startswith("tiles/s")).split()[1])

            rate([slide_with(4, 20, "jpeg", "-0")])
            yield rate


def compare(peer: Callable[..., float], slides: list[Path], batch_size: int) -> str:
    default, tuned, our_turns = peer(slides), {}, []
    for workers in sorted({0, 1, 2, worker_count() // 2, worker_count()}):
        tuned[workers] = peer(slides, batch_size=batch_size, num_workers=workers)
        our_turns.append([ours(slides, **options) for options in OUR_WAYS])
    best = max(default, *tuned.values())
    theirs = ", ".join(f"{rate:.1f} with {workers} workers" for workers, rate in tuned.items())
    lines = [f"  LazySlide  {default:.1f} at its defaults; {theirs}"]
    for name, rates in zip(("default", "fp32", "OpenSlide"), zip(*our_turns, strict=True), strict=True):
        lines += [f"  {name:<10} {median(rates):.1f} ({median(rates) / best:.1f}x); {min(rates):.1f}-{max(rates):.1f}"]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lazyslide", type=Path, default=WORK.parent / "lazyslide" / "bin" / "python")
    parser.add_argument("--tiles", type=int, default=1000, help="of tissue in each case")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=CASES)
    arguments = parser.parse_args()
    need_reference_data()
    if not arguments.lazyslide.exists():
        skip("LazySlide is not installed; `python -m benchmarks.slides --help` says how.")
    os.environ["FUSION_HOME"] = str(WORK / "home")
    WORK.mkdir(parents=True, exist_ok=True)
    print(f"Tiles a second on {worker_count()} cores, with about {arguments.tiles} tiles in each case")
    with lazyslide(arguments.lazyslide) as peer:
        pilot = slides_of("20x-jpeg", PILOT_TILES)
        by_size = {size: max(peer(pilot, batch_size=size) for _ in range(2)) for size in BATCH_SIZES}
        print("LazySlide by batch size:", {size: round(rate, 1) for size, rate in by_size.items()}, flush=True)
        for case in arguments.cases:
            found = compare(peer, slides_of(case, arguments.tiles), max(by_size, key=by_size.get))
            print(case, found, sep="\n", flush=True)


if __name__ == "__main__":
    main()

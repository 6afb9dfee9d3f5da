"""Tiles a second from file to stored features, ours against LazySlide's, on the same slides, weights and cores.

    python -m venv benchmarks/.work/lazyslide && benchmarks/.work/lazyslide/bin/pip install lazyslide
    python -m benchmarks.slides

Each side encodes one small slide first, so that neither is timed for its imports or for loading its model.
"""

import argparse
import io
import json
import os
import subprocess
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import h5py

from benchmarks.slides_files import WORK, slide_with
from benchmarks.timing import need_reference_data, skip
from fusion_platform.cli.embed import embed
from fusion_platform.cli.output import print_table
from fusion_platform.execution import worker_count
from fusion_platform.files import read_json, write_json

CASES = ("20x-jpeg", "40x-jpeg", "20x-j2k", "40x-j2k", "small")
SMALL_TILES, PILOT_TILES = 16, 24
BATCH_SIZES = (1, 2, 4, 8, 16)
TUNED = WORK / "lazyslide-settings.json"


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


def lazyslide(python: Path, runs: list[tuple[dict, list[Path]]]) -> list[float]:
    """Tiles a second for each pair of settings and slides."""
    with tempfile.TemporaryDirectory(dir=WORK) as out:
        job = json.dumps([({}, [slide_with(4, 20, "jpeg", "-0")]), *runs], default=str)
        command = [python, "-W", "ignore", Path(__file__).with_name("slides_lazyslide.py"), job, out]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])[1:]


def tune(python: Path) -> dict[str, dict]:
    """LazySlide's best batch size, then its best worker count for each case, found on short slides."""
    pilot = slides_of("20x-jpeg", PILOT_TILES)
    rates = lazyslide(python, [({"batch_size": size}, pilot) for size in BATCH_SIZES])
    print("LazySlide by batch size:", {size: round(rate, 1) for size, rate in zip(BATCH_SIZES, rates, strict=True)})
    size = BATCH_SIZES[rates.index(max(rates))]
    counts = sorted({0, 1, 2, worker_count() // 2, worker_count()})
    trials = [(case, {"batch_size": size, "num_workers": count}) for case in CASES for count in counts]
    rates = lazyslide(python, [(settings, slides_of(case, PILOT_TILES)) for case, settings in trials])
    return dict(trial for _, trial in sorted(zip(rates, trials, strict=True), key=lambda pair: pair[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lazyslide", type=Path, default=WORK.parent / "lazyslide" / "bin" / "python")
    parser.add_argument("--tiles", type=int, default=1000, help="of tissue in each case")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=CASES)
    parser.add_argument("--retune", action="store_true", help="search LazySlide's settings again")
    arguments = parser.parse_args()
    need_reference_data()
    if not arguments.lazyslide.exists():
        skip("LazySlide is not installed; `python -m benchmarks.slides --help` says how.")
    os.environ["FUSION_HOME"] = str(WORK / "home")
    if arguments.retune or not TUNED.exists():
        write_json(TUNED, tune(arguments.lazyslide))

    best, rows = read_json(TUNED), []
    slides = {case: slides_of(case, arguments.tiles) for case in arguments.cases}
    peer = lazyslide(arguments.lazyslide, [(run, slides[case]) for case in slides for run in ({}, best[case])])
    for case, default, tuned in zip(slides, peer[::2], peer[1::2], strict=True):
        rates = [ours(slides[case], **options) for options in ({}, {"precision": "fp32"}, {"openslide": True})]
        settings = "batch {batch_size}, {num_workers} workers".format(**best[case])
        ratios = [f"{rate:.1f} ({rate / max(default, tuned):.1f}x)" for rate in rates]
        rows.append([case, f"{default:.1f}", f"{tuned:.1f} ({settings})", *ratios])
    print(f"Tiles a second on {worker_count()} cores, with about {arguments.tiles} tiles in each case")
    print_table(["case", "LazySlide", "LazySlide tuned", "ours", "ours, fp32", "ours, through OpenSlide"], rows)


if __name__ == "__main__":
    main()

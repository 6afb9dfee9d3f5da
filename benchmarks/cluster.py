"""Encodes one cohort of slides on one single-core Dask worker, and on two.

python -m benchmarks.cluster [ROUNDS [SCALE]]

SCALE multiplies the tiles of each slide. It needs two idle cores.
"""

import os
import shutil
import sys
import time
from statistics import median

import psutil

from benchmarks.slides_files import slide_with
from benchmarks.timing import SCRATCH, need_reference_data
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.study.loading import load_study
from fusion_platform_tests.support.dask_cluster import dask_cluster

WORK = SCRATCH / "cluster"
TILES = range(40, 160, 10)
"""About how many each slide has, at scale 1."""
STUDY = """cancer_type = "cluster"
labels.path = "labels.csv"
modalities.slide = {kind = "slides", path = "slides"}
"""


def write_cohort(scale):
    (WORK / "slides").mkdir(parents=True)
    for tiles in TILES:
        os.link(slide_with(tiles * scale, 20, "jpeg"), WORK / "slides" / f"TCGA-ZZ-{tiles:04d}-01Z-00-DX1.svs")
    (WORK / "labels.csv").write_text("patient_id,label\n" + "".join(f"TCGA-ZZ-{n:04d},{n % 40}\n" for n in TILES))
    (WORK / "study.toml").write_text(STUDY)
    return load_study(WORK / "study.toml")


def encode(study_file, workers):
    """Seconds, the busiest worker's seconds of CPU, and tiles. Starting the tasks' processes is counted."""
    shutil.rmtree(WORK / "home" / "store", ignore_errors=True)
    shutil.rmtree(WORK / "dask", ignore_errors=True)
    run = StudyRun(study_file)
    assert run.files and run.modalities["slide"].encoder  # checksums and the encoder's export are not encoding
    with dask_cluster(WORK / "dask") as cluster:
        cores = sorted(os.sched_getaffinity(0))[:workers]
        pinned = [cluster.add_worker("--no-nanny", before=["taskset", "--cpu-list", str(core)]) for core in cores]
        os.environ["FUSION_CLUSTER"] = cluster.address
        start, before = time.perf_counter(), list(map(cpu_of, pinned))
        slides = run.features("slide").details.slides.values()
        busiest = max(cpu_of(worker) - earlier for worker, earlier in zip(pinned, before, strict=True))
        return time.perf_counter() - start, busiest, sum(slide.facts["tiles"] for slide in slides)


def cpu_of(worker):
    process = psutil.Process(worker.pid)
    return sum(sum(member.cpu_times()[:2]) for member in (process, *process.children(recursive=True)))


def main(rounds=3, scale=3):
    import distributed  # noqa: F401  # not to be counted against the first round

    need_reference_data()
    shutil.rmtree(WORK / "slides", ignore_errors=True)
    os.environ["FUSION_HOME"] = str(WORK / "home")
    study_file, ratios = write_cohort(int(scale)), []
    for _ in range(int(rounds)):
        (one, one_cpu, tiles), (two, two_cpu, _) = encode(study_file, 1), encode(study_file, 2)
        ratios.append(one / two)
        print(f"{tiles} tiles: one worker {one:.1f} s, two {two:.1f} s: {one / two:.2f}x")
        print(f"  CPU of the busiest worker {one_cpu:.1f} s and {two_cpu:.1f} s: {one_cpu / two_cpu:.2f}x", flush=True)
    print(f"median: {median(ratios):.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])

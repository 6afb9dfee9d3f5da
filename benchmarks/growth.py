"""Whole runs of synthetic studies at the usual size and at ten times it, from source files to a registered model.

python -m benchmarks.growth [samples | tiles | bags | studies [SIZE...]]
"""

import sys
import time
from statistics import median

import httpx
import psutil

from benchmarks.synthetic import TILES_PER_SLIDE, bag_study, expression_study
from benchmarks.timing import SCRATCH, apart, emptied, gigabytes_of, timed, timed_with_memory, use_empty_home
from fusion_platform_tests.support.running import FUSION, invoke
from fusion_platform_tests.support.web_ui import wait_for, web_ui

WORK = SCRATCH / "growth"
PARTITIONS = """{ assetNodes { assetKey { path } partitionStats { numMaterialized numPartitions }
    assetPartitionStatuses { __typename } } }"""


def samples(count):
    run(made(expression_study, count))


def tiles(count):
    """Short features, since it is the index and the tiles' predictions that are measured."""
    run(made(bag_study, count, 16, '"mean"'))
    for view in ("tiles", "tile_predictions"):
        print(f"  one slide's rows of `{view}`: {slide_query(view)}")


def bags(count):
    """Features of ResNet-18's length. Memory that does not follow their size shows that attention streams them."""
    print(f"  features: {count * 512 * 4 / 1e9:.1f} GB")
    run(made(bag_study, count, 512, '{method = "attention", epochs = 3}'))


def studies(count):
    times = []
    for number in range(count):
        study = expression_study(
            WORK / f"study-{number}", 60, 200, f"type-{number}", "by_site = false\ncoverage = false"
        )
        times.append(timed(invoke, "run", study).cpu)
    print(f"  CPU of the second run {times[1]:.1f} s, of the last {times[-1]:.1f} s")
    start = time.perf_counter()
    with web_ui() as ui:

        def assets():
            answer = httpx.post(f"{ui.dagster}/graphql", json={"query": PARTITIONS}, trust_env=False, timeout=300)
            return answer.json()["data"]["assetNodes"]

        shown = sum(asset["partitionStats"]["numMaterialized"] for asset in wait_for(assets))
        print(f"  the UI shows {shown} materialized partitions {time.perf_counter() - start:.1f} s after its start")
        print(f"  the status of them all, again: {timed(assets, times=3).wall:.2f} s")
        print(f"  memory of `fusion ui`: {gigabytes_of(psutil.Process(ui.process.pid)):.1f} GB")


def made(make, *arguments):
    """In another process, so that its memory and time are not counted."""
    return apart(make, WORK / "data", *arguments)


def run(study):
    from fusion_platform.defs.instance import open_instance

    print("  {:.0f} s, {:.0f} s of CPU, peak {:.1f} GB".format(*timed_with_memory(*FUSION, "run", study)))
    with open_instance() as instance:
        steps = [step for stage in instance.get_runs()[::-1] for step in instance.get_run_step_stats(stage.run_id)]
    spans = {step.step_key: step.end_time - step.start_time for step in steps}
    print("  " + ", ".join(f"{name} {span:.0f} s" for name, span in spans.items() if span >= 1))


def slide_query(view):
    from fusion_platform.store.catalogue import connect
    from fusion_platform.store.objects import Store

    names = sorted(path.stem for path in (WORK / "data" / "bags").iterdir())
    with connect(Store.open()) as catalogue:

        def query(name):
            assert (
                len(catalogue.execute(f"FROM {view} WHERE slide_id = ?", [name]).fetchnumpy()["x"]) >= TILES_PER_SLIDE
            )

        query(names[0])  # the first also imports NumPy's bindings
        times = [1000 * timed(query, name).wall for name in names[1 :: len(names) // 20]]
    return f"median {median(times):.0f} ms, slowest {max(times):.0f} ms"


CASES = {samples: (1000, 10_000), tiles: (2_000_000, 20_000_000), bags: (300_000, 3_000_000), studies: (3, 33)}


def main(chosen=None, *sizes):
    for case, usual in CASES.items():
        for size in map(int, sizes or usual) if chosen in (None, case.__name__) else ():
            use_empty_home(emptied(WORK) / f"home-{case.__name__}-{size}")
            print(f"{size:,} {case.__name__}", flush=True)
            case(size)


if __name__ == "__main__":
    main(*sys.argv[1:])

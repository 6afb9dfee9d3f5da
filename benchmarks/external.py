"""TCGA's lung models on three microarray cohorts, by `fusion run` on defaults: `python -m benchmarks.external`."""

import subprocess

from benchmarks.timing import SCRATCH, need_reference_data, use_empty_home
from fusion_platform_tests.support.running import FUSION, STUDIES


def main():
    need_reference_data()
    use_empty_home(SCRATCH / "external")
    for name in ("nsclc-external", "luad-survival-external"):
        subprocess.run([*FUSION, "run", STUDIES / f"{name}.toml"], check=True)


if __name__ == "__main__":
    main()

"""Runs `fusion demo` outside the checkout, installed from the wheel and from a git URL of the last commit.

python -m fusion_platform_tests.installed_demo [wheel | git]...

It is for a release, and no part of the suite: each demo takes a minute or so, and pip fetches the build backend.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fusion_platform_tests.support.installing import CHECKOUT, build_wheel, install


def git_url(_folder):
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=CHECKOUT, text=True).strip()
    return f"git+{CHECKOUT.as_uri()}@{commit}"


SOURCES = {"wheel": build_wheel, "git": git_url}


def run_demo(source, folder):
    python = install(folder, SOURCES[source](folder))
    ours = ("PYTHONPATH", "MLFLOW_TRACKING_URI", "FUSION_CLUSTER", "FUSION_DAGSTER_DATABASE", "FUSION_STUDIES")
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    environment["FUSION_HOME"] = str(folder / "home")

    def printed(*command):
        return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()

    package = Path(printed(python, "-c", "import fusion_platform; print(fusion_platform.__file__)"))
    assert package.is_relative_to(folder / "env"), package
    print(printed(fusion := python.with_name("fusion"), "demo"))
    [promotion] = printed(fusion, "sql", "--csv", "SELECT promotion FROM studies").splitlines()[1:]
    assert promotion == "champion", promotion
    assert list(folder.glob("home/reports/demo/*/report.html"))
    print(f"\nPassed from {source}: {package.parent}\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or SOURCES:
        with tempfile.TemporaryDirectory() as temporary:
            run_demo(name, Path(temporary).resolve())

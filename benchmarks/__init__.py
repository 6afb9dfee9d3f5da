"""The benchmarks. docs/benchmarks.md says how to run them."""

import os
import sys
from pathlib import Path

# As if the environment were activated, which `make bench` does not do: MLflow starts its REST server by name.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

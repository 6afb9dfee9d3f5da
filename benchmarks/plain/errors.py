"""Each model's held-out errors, from the plain study's table: `python -m benchmarks.plain.errors PREDICTIONS`."""

import sys

import pandas as pd


def errors(path):
    rows = pd.read_csv(path, usecols=["scheme", "model", "predicted", "label"])
    return (rows["predicted"] != rows["label"]).groupby([rows["scheme"], rows["model"]]).sum()


if __name__ == "__main__":
    print(errors(sys.argv[1]))

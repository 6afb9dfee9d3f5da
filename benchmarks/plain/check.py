"""Counts a study's samples by class and modality: `python -m benchmarks.plain.check STUDY`."""

import sys
from pathlib import Path

from benchmarks.plain.files import read_study

if __name__ == "__main__":
    labels, frames = read_study(Path(sys.argv[1]))
    has = labels.assign(**{name: labels.index.isin(frame.dropna().index) for name, frame in frames.items()})
    print(has.groupby("label")[list(frames)].sum())
    print("Without data:", *has.index[~has[list(frames)].any(axis=1)])

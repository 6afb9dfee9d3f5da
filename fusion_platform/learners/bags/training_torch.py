"""What the networks' training loops share."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def on_one_thread() -> Iterator[None]:
    """The work is spread over folds or slides instead, so that no result depends on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def reproducible(seed: int) -> Iterator[None]:
    with on_one_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def as_arrays(network: torch.nn.Module) -> dict[str, np.ndarray]:
    """A copy of the weights, in a form that a part can store."""
    return {name: value.cpu().contiguous().numpy().copy() for name, value in network.state_dict().items()}

"""Whether this machine has a GPU, without opening it."""

import os
import platform
import shutil
from functools import cache
from pathlib import Path


def is_apple_silicon() -> bool:
    return (platform.system(), platform.machine()) == ("Darwin", "arm64")


@cache
def has_gpu() -> bool:
    """An empty CUDA_VISIBLE_DEVICES hides Apple's GPU too, which is how a task is kept to the CPU."""
    # PyTorch takes seconds to import, so it is asked only where there is a driver.
    has_driver = shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists() or is_apple_silicon()
    if not has_driver or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    import torch

    return torch.cuda.is_available() or torch.backends.mps.is_available()

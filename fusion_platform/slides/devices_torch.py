"""Opens a GPU, and keeps within its memory."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch.nn.utils import parametrize

from fusion_platform.core.errors import FusionError
from fusion_platform.slides.devices import has_gpu

_ADVICE = {
    "no kernel image": "This PyTorch was not built for the card; pytorch.org has builds for other CUDA versions.",
    "busy or unavailable": "It is in exclusive mode, and another process has it.",
    "out of memory": "Its free memory is too little for this network.",
}


@cache
def working_device() -> str:
    """`cuda` or `mps` if that can run a network, or else `cpu`. PyTorch lists cards that it cannot use."""
    if not has_gpu():
        return "cpu"
    device = "cuda" if torch.cuda.is_available() else "mps"
    try:
        _try_out(device)
    except RuntimeError as error:
        report_fallback(error)
        return "cpu"
    # cuDNN must neither round fp32 to TF32 nor vary the order of its sums.
    torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32 = True, False
    return device


def _try_out(device: str) -> None:
    ones = torch.ones(8, 8, 8, 8, device=device)
    (torch.conv2d(ones[:1], ones).flatten() @ ones[0, 0]).relu().cpu()


def report_fallback(error: Exception) -> None:
    cause = (str(error) or type(error).__name__).splitlines()[0][:200].rstrip(".")
    advice = "".join(f" {text}" for sign, text in _ADVICE.items() if sign in cause)
    print(f"Warning: the GPU cannot be used ({cause}), so the CPU does its work.{advice}", file=sys.stderr)


class Halving:
    """Runs batches in pieces that fit the device's memory, and remembers the size that did."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, run: Callable[[Any], torch.Tensor], batch: Any) -> torch.Tensor:
        """`run(batch)`, for a function that treats each row by itself."""
        while True:
            try:
                return torch.cat([run(batch[start : start + self.size]) for start in range(0, len(batch), self.size)])
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.size == 1:
                    raise CardFull(
                        "The GPU is out of memory even for one tile at a time. Close other programs that use it, or "
                        'keep to the CPU with precision = "int8".'
                    ) from None
            # Out here, the error no longer holds on to the failed attempt's tensors.
            self.size = max(min(self.size, len(batch)) // 2, 1)
            torch.cuda.empty_cache()


class CardFull(FusionError):
    pass


def is_out_of_memory(error: Exception) -> bool:
    """cuBLAS, cuDNN and MPS each have their own words for it."""
    return any(sign in str(error) for sign in ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED"))


class _CopyTo(torch.nn.Module):
    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device

    def forward(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self.device)


def streamed(network: Any, device: str) -> Any:
    """The network with its weights left in main memory. Each is on the device only while its layer runs."""
    for module in list(network.modules()):
        for name, _ in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            parametrize.register_parametrization(module, name, _CopyTo(device), unsafe=True)
    return network

"""Runs an encoder through PyTorch: in batches on a GPU, or tile by tile on a CPU."""

import copy
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import torch

from fusion_platform.slides.calibration import trial_tiles
from fusion_platform.slides.devices_torch import CardFull, Halving, report_fallback, streamed, working_device
from fusion_platform.slides.encoders import Encoder, ReadTile, Runner, TileByTile
from fusion_platform.slides.network_torch import as_input, features_of, load_network
from fusion_platform.slides.precision import cosines, is_close_enough

BATCH_PIXELS = 64 * 512 * 512
LARGE_NETWORK = 100_000_000
"""With more weights than this, the fp32 network that checks fp16 is not kept on the card."""
_NAMES = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}


class Batched:
    """Threads decode tiles straight into one pinned buffer while the device works on the other."""

    def __init__(self, network: Any, encoder: Encoder, device: str, dtype: torch.dtype, batch_size: int) -> None:
        """`network` is on the device, or streamed to it, in that `dtype`."""
        self.network, self.halving = network, Halving(batch_size)
        self.encoder, self.device, self.dtype, self.precision = encoder, device, dtype, _NAMES[dtype]
        shape = (2, batch_size, encoder.input_size, encoder.input_size, 3)
        self.buffers = torch.zeros(shape, dtype=torch.uint8, pin_memory=device == "cuda")
        self._lock = Lock()

    def encode(self, read: ReadTile, rows: Sequence[int], pool: Executor) -> Iterator[np.ndarray | None]:
        size = self.buffers.shape[1]

        def fill(slot: np.ndarray, row: int) -> bool:
            if (tile := read(row)) is not None:
                slot[:] = tile
            return tile is not None

        def decode(batch: int) -> list[Future[bool]]:
            slots, chosen = self.buffers[batch % 2].numpy(), rows[batch * size : (batch + 1) * size]
            return [pool.submit(fill, slot, row) for slot, row in zip(slots, chosen, strict=False)]

        with self._lock:
            batch, decoding, following = 0, decode(0), decode(1)
            try:
                while decoding:
                    filled = [future.result() for future in decoding]
                    features = self.run(self.buffers[batch % 2])  # whole, since another size could round otherwise
                    batch, decoding, following = batch + 1, following, decode(batch + 2)
                    yield from (row if is_filled else None for row, is_filled in zip(features, filled, strict=False))
            finally:
                # After a failure, no thread may still write into buffers that the next slide will use.
                for future in decoding + following:
                    if not future.cancel():
                        future.exception()

    @torch.inference_mode()
    def run(self, tiles: torch.Tensor) -> np.ndarray:
        """Tiles x dimensions, from tiles x size x size x 3 bytes."""
        return self.halving(self._features, tiles).numpy()

    def _features(self, tiles: torch.Tensor) -> torch.Tensor:
        batch = as_input(tiles.to(self.device, non_blocking=self.device == "cuda"), self.encoder).to(self.dtype)
        return features_of(self.network, batch).float().cpu()


def gpu_runners(encoder: Encoder, reduced: bool) -> tuple[Runner, Runner] | None:
    """As `batched_runners`, or None after a warning if the GPU cannot run this encoder."""
    if (device := working_device()) == "cpu":
        return None
    try:
        return batched_runners(encoder, device, reduced)
    except (RuntimeError, CardFull) as error:
        report_fallback(error)
    torch.cuda.empty_cache()
    return None


def batched_runners(encoder: Encoder, device: str, reduced: bool) -> tuple[Runner, Runner]:
    """The fast runner (fp16 if `reduced` and close enough) and the fp32 runner that checks it. Both have been tried."""
    # On a CPU this path serves only to be tested, and padding a large batch would be slow.
    size = 3 if device == "cpu" else min(max(BATCH_PIXELS // encoder.input_size**2, 1), 128)
    network, tiles = load_network(encoder).to(memory_format=torch.channels_last), torch.from_numpy(trial_tiles(encoder))
    if not reduced:
        exact = Batched(network.to(device), encoder, device, torch.float32, size)
        exact.run(tiles)
        return exact, exact
    half = Batched(copy.deepcopy(network).half().to(device), encoder, device, torch.float16, size)
    is_large = sum(weight.numel() for weight in network.parameters()) > LARGE_NETWORK
    placed = streamed(network, device) if is_large else network.to(device)
    exact = Batched(placed, encoder, device, torch.float32, min(size, 16))
    return half if is_close_enough(cosines(half.run(tiles), exact.run(tiles))) else exact, exact


def cpu_runners(encoder: Encoder, reduced: bool) -> tuple[Runner, Runner]:
    """The fast runner (bf16 if `reduced` and the CPU has it) and the fp32 runner that checks it."""
    network = load_network(encoder).to(memory_format=torch.channels_last)
    exact = TileByTile("fp32", partial(_one_tile, network, encoder, torch.float32))
    return (bf16_runner(network, encoder) if reduced else None) or exact, exact


def bf16_runner(network: Any, encoder: Encoder) -> TileByTile | None:
    """None on a CPU that lacks bf16."""
    if not torch.cpu.get_capabilities().get("avx512_bf16"):
        return None
    return TileByTile("bf16", partial(_one_tile, copy.deepcopy(network).bfloat16(), encoder, torch.bfloat16))


@torch.inference_mode()
def _one_tile(network: Any, encoder: Encoder, dtype: torch.dtype, tile: np.ndarray) -> np.ndarray:
    torch.set_num_threads(1)  # our own threads fill the cores
    return features_of(network, as_input(torch.tensor(tile[None]), encoder).to(dtype))[0].float().numpy()

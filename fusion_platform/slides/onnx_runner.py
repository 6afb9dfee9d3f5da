"""Runs an exported encoder on the CPU, one tile a call, so that each thread keeps its tile in its own cache."""

import numpy as np
import onnxruntime

from fusion_platform.slides.encoders import Encoder
from fusion_platform.slides.saturation import sums_saturate


class OnnxRunner:
    """Safe to call from many threads; starts none itself."""

    def __init__(self, encoder: Encoder, precision: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        if sums_saturate():  # the exact kernels run at half the speed, so they are used only where needed
            options.add_session_config_entry("session.x64quantprecision", "1")
        if precision == "fp32" and "resne" not in encoder.architecture:
            # A ViT's weights then stay in their file, of which all processes share one copy in memory.
            options.add_session_config_entry("session.disable_prepacking", "1")
        self.session = onnxruntime.InferenceSession(encoder.graph(precision), options, ["CPUExecutionProvider"])
        self.takes_blocks = self.session.get_inputs()[0].shape[-1] != 3
        self.mean = 255 * np.array(encoder.mean, np.float32)

    def __call__(self, tile: np.ndarray) -> np.ndarray:
        pixels = in_blocks(tile, self.mean) if self.takes_blocks else np.ascontiguousarray(tile[None])
        return self.session.run(None, {"pixels": pixels})[0].ravel()


def in_blocks(tile: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The int8 graph's input, 1 x blocks x blocks x 12: the tile padded with the mean colour, in 2 x 2 blocks."""
    size = len(tile)
    blocks = (size + 1) // 2 + 3
    framed = np.empty((2 * blocks, 2 * blocks, 3), np.uint8)
    framed[:] = np.tile(mean.round().astype(np.uint8), (2 * blocks, 1))
    framed[4 : 4 + size, 4 : 4 + size] = tile
    # NumPy copies long strided runs of words far quicker than it transposes runs of six bytes.
    words = framed.reshape(blocks, 2, blocks, 6).view(np.uint16)
    return np.stack([words[:, row, :, word] for row in range(2) for word in range(3)], axis=-1).view(np.uint8)[None]

"""Detects CPUs on which int8 sums overflow, and stored features that this may have spoiled.

Without VNNI, ONNX Runtime's fast x86 kernels add pairs of products in 16 bits, which overflows on pale tiles.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

PROBE = Path(__file__).with_name("saturation.onnx")
"""An int8 convolution that returns its input unless its sums overflow. A file, since `onnx` is slow to import."""
PROBE_SHAPE = (1, 64, 4, 4)
EXACT_SUMS = "exact_sums"
"""The key, among a slide's stored facts, that says its int8 features were made without overflow."""
MAY_BE_SATURATED = (
    "an earlier version made it in int8, which gave wrong features on CPUs without VNNI; run `fusion embed` again"
)


@cache
def sums_saturate() -> bool:
    """Whether ONNX Runtime's default int8 kernels overflow on this CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(PROBE, options, providers=["CPUExecutionProvider"])
    return bool((session.run(None, {"bytes": np.full(PROBE_SHAPE, 250, np.uint8)})[0] != 250).any())


def may_be_saturated(facts: Mapping[str, Any]) -> bool:
    """Whether stored features are int8 and lack the EXACT_SUMS mark, so that the CPU that made them is unknown."""
    return "recipe_version" in facts and facts.get("precision") == "int8" and not facts.get(EXACT_SUMS)

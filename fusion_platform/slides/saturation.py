"""Whether int8 sums overflow on this CPU, and which stored features may have suffered from that.

Without VNNI, ONNX Runtime's quick x86 kernels add pairs of products in 16 bits, which pale tiles exceed.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

PROBE = Path(__file__).with_name("saturation.onnx")
"""A convolution of 64 channels whose weights are all 127, scaled to give its input back. `probe_graph` writes it."""
PROBE_SHAPE = (1, 64, 4, 4)
EXACT_SUMS = "exact_sums"
"""The fact that marks int8 features as made with no overflow."""
MAY_BE_SATURATED = (
    "an earlier version made it in int8, which gave wrong features on CPUs without VNNI; run `fusion embed` again"
)


@cache
def sums_saturate() -> bool:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(PROBE, options, providers=["CPUExecutionProvider"])
    return bool((session.run(None, {"bytes": np.full(PROBE_SHAPE, 250, np.uint8)})[0] != 250).any())


def may_be_saturated(facts: Mapping[str, Any]) -> bool:
    """Of a slide's features, by the facts stored with them. Without the mark, nothing tells which CPU made them."""
    return "recipe_version" in facts and facts.get("precision") == "int8" and not facts.get(EXACT_SUMS)


def probe_graph() -> bytes:
    """The content of `PROBE`, which is kept as a file because `onnx` is slow to import."""
    from onnx import TensorProto, helper, numpy_helper

    channels = PROBE_SHAPE[1]
    one, zero = np.float32(1), np.uint8(0)
    weights = np.full((16, channels, 1, 1), 127, np.int8), np.float32(1 / 127 / channels), np.int8(0)
    values = (one, zero, *weights, one, zero)
    constants = [numpy_helper.from_array(np.asarray(value), f"constant{n}") for n, value in enumerate(values)]
    node = helper.make_node("QLinearConv", ["bytes", *(constant.name for constant in constants)], ["means"])
    given = helper.make_tensor_value_info("bytes", TensorProto.UINT8, PROBE_SHAPE)
    result = helper.make_tensor_value_info("means", TensorProto.UINT8, None)
    graph = helper.make_graph([node], "probe", [given], [result], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()

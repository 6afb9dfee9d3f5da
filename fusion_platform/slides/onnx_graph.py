"""Builds an encoder's ONNX graph, node by node."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

PIXELS = "pixels"
"""The name of every graph's input."""


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        """Add a node, with arrays as constant inputs, and return the name of its output."""
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"value{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def shaped(self, name: str, *shape: int) -> str:
        return self.node("Reshape", name, np.array(shape, np.int64))

    def split(self, name: str, count: int, axis: int = 0) -> list[str]:
        """The names of `count` equal parts."""
        parts = [f"{name}.{number}" for number in range(count)]
        self.nodes.append(helper.make_node("Split", [name], parts, axis=axis, num_outputs=count))
        return parts

    def in_file(self, file: str, offset: int, array: np.ndarray) -> str:
        """Add a constant whose bytes lie in a file beside the graph, which itself can hold only 2 GB."""
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=f"constant{len(self.constants)}", dims=array.shape, data_type=kind)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": file, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.constants.append(tensor)
        return tensor.name

    def serialized(self, input_shape: list[int], features: str) -> bytes:
        graph = helper.make_graph(
            self.nodes,
            "encoder",
            [helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, input_shape)],
            [helper.make_tensor_value_info(features, TensorProto.FLOAT, None)],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString()

    def _constant(self, array: np.ndarray | np.generic) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"constant{len(self.constants)}"))
        return self.constants[-1].name

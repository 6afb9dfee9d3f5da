"""Writes a timm ResNet as two ONNX graphs, fp32 and int8, which then run without PyTorch.

The int8 graph is built here and not by ONNX Runtime's quantiser, so that its first layer can take raw pixels in 2 x 2
blocks: the fast int8 kernels need a multiple of four channels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from fusion_platform.slides import winograd
from fusion_platform.slides.onnx_graph import PIXELS, Graph
from fusion_platform.slides.onnx_runner import in_blocks

_PLAIN_BLOCK_PARTS = (BasicBlock, Bottleneck, nn.Sequential, nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.Identity)
# int8 ranges are widened by this: real tissue gives larger activations than the calibration tiles, and clipping hurts.
HEADROOM = 1.15
# The last stage's peaks vary most, and pooling averages its rounding errors away.
LAST_STAGE_HEADROOM = 1.8

WINOGRAD_CHANNELS = 128
"""With fewer input channels, Winograd's transforms cost as much time as they save."""


def is_exportable(network: Any) -> bool:
    """Whether it is a ResNet, ResNeXt or wide ResNet of the original design, with average pooling."""
    return (
        type(network) is ResNet
        and type(network.conv1) is nn.Conv2d
        and type(network.bn1) is nn.BatchNorm2d
        and type(network.act1) is nn.ReLU
        and type(network.maxpool) is nn.MaxPool2d
        and network.global_pool.pool_type == "avg"
        and all(type(part) in _PLAIN_BLOCK_PARTS for block in _blocks(network) for part in block.modules())
    )


@dataclass(frozen=True)
class _Value:
    """A tensor in the graph. In the int8 graph, its real value is `scale` * (byte - `zero`)."""

    name: str
    seen: torch.Tensor | None = None
    """What the calibration tiles give here, in fp32."""
    scale: float = 1.0
    zero: int = 0
    side: int = 0
    """Its height and width. Only the fp32 graph keeps track of it."""


class FloatGraph(Graph):
    """One tile of RGB bytes in, its features out."""

    def __init__(self, mean: np.ndarray, std: np.ndarray, size: int) -> None:
        """`mean` and `std` are on the scale of pixel values."""
        super().__init__()
        self.mean, self.std, self.size = mean, std, size
        self.headroom = HEADROOM
        self.input_shape = [1, size, size, 3]

    @torch.no_grad()
    def of(self, network: Any) -> bytes:
        """The network as a serialised ONNX model."""
        value = self.pool(self.stem(fuse_conv_bn_eval(network.conv1, network.bn1)))
        for block in _blocks(network):
            if block is network.layer4[0]:
                self.headroom = LAST_STAGE_HEADROOM
            shortcut = self.conv(value, fuse_conv_bn_eval(*block.downsample), relu=False) if block.downsample else value
            depth = 3 if isinstance(block, Bottleneck) else 2
            for number in range(1, depth + 1):
                layer = fuse_conv_bn_eval(getattr(block, f"conv{number}"), getattr(block, f"bn{number}"))
                value = self.conv(value, layer, relu=number < depth)
            value = self.add(value, shortcut)
        return self.serialized(self.input_shape, self.node("GlobalAveragePool", self.as_float(value)))

    def stem(self, layer: Any) -> _Value:
        planes = self.node("Cast", self.node("Transpose", PIXELS, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
        centred = self.node("Sub", planes, self.mean[:, None, None])
        normalized = self.node("Mul", centred, 1 / self.std[:, None, None])
        return self.conv(_Value(normalized, side=self.size), layer, relu=True)

    def conv(self, value: _Value, layer: Any, relu: bool) -> _Value:
        is_plain = (layer.kernel_size, layer.stride, layer.dilation, layer.groups) == ((3, 3), (1, 1), (1, 1), 1)
        if is_plain and layer.in_channels >= WINOGRAD_CHANNELS and value.side % 4 == 0:
            name = self._by_winograd(value, layer)
        else:
            name = self.node("Conv", value.name, layer.weight.numpy(), layer.bias.numpy(), **_geometry(layer))
        return _Value(self.node("Relu", name) if relu else name, side=-(-value.side // layer.stride[0]))

    def _by_winograd(self, value: _Value, layer: Any) -> str:
        inputs, outputs, shaped = layer.in_channels, layer.out_channels, self.shaped

        def transformed(matrix: np.ndarray, name: str | np.ndarray, channels: int) -> list[str]:
            """A matrix for each of a patch's 36 places."""
            return self.split(shaped(self.node("MatMul", matrix, name), -1, channels), len(matrix))

        pixels = shaped(self.node("Transpose", value.name, perm=[0, 2, 3, 1]), -1, inputs)
        padded = self.node("Concat", pixels, np.zeros((1, inputs), np.float32), axis=0)
        patches = shaped(self.node("Gather", padded, winograd.patch_pixels(value.side)), 36, -1)
        # Worked out when the graph is loaded, since they are four times the size of the weights.
        filters = transformed(winograd.OF_FILTER, layer.weight.numpy().transpose(2, 3, 1, 0).reshape(9, -1), outputs)
        factors: list[Any] = [*zip(transformed(winograd.OF_INPUT, patches, inputs), filters, strict=True)]
        factors[winograd.IN_EVERY_OUTPUT] += (layer.bias.numpy(),)
        products = shaped(self.node("Concat", *(self.node("Gemm", *each) for each in factors), axis=0), 36, -1)
        squares = shaped(self.node("MatMul", winograd.OF_PRODUCTS, products), -1, outputs)
        image = self.node("Gather", squares, winograd.output_rows(value.side))
        return self.node("Transpose", image, perm=[0, 3, 1, 2])

    def add(self, first: _Value, second: _Value) -> _Value:
        return _Value(self.node("Relu", self.node("Add", first.name, second.name)), side=first.side)

    def pool(self, value: _Value) -> _Value:
        name = self.node("MaxPool", value.name, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        seen = None if value.seen is None else functional.max_pool2d(value.seen, 3, 2, 1)
        return _Value(name, seen, value.scale, value.zero, -(-value.side // 2))

    def as_float(self, value: _Value) -> str:
        return value.name


class Int8Graph(FloatGraph):
    """Takes `in_blocks(tile)`. Unsigned activations, and signed weights with a scale for each output channel."""

    def __init__(self, mean: np.ndarray, std: np.ndarray, size: int, calibration: np.ndarray) -> None:
        super().__init__(mean, std, size)
        self.calibration = calibration
        self.input_shape = list(in_blocks(np.zeros((size, size, 3), np.uint8), mean).shape)

    def stem(self, layer: Any) -> _Value:
        # 7 x 7 at stride 2 over pixels is 4 x 4 at stride 1 over blocks. The normalisation goes into the weights.
        weight = layer.weight / torch.from_numpy(self.std)[:, None, None]
        blocked: Any = nn.Conv2d(12, len(weight), 4)
        blocked.bias.copy_(layer.bias - weight.sum(dim=(2, 3)) @ torch.from_numpy(self.mean))
        split = functional.pad(weight, (1, 0, 1, 0)).reshape(-1, 3, 4, 2, 4, 2)
        blocked.weight.copy_(split.permute(0, 3, 5, 1, 2, 4).reshape(-1, 12, 4, 4))
        seen = torch.from_numpy(np.concatenate([in_blocks(tile, self.mean) for tile in self.calibration]))
        planes = _Value(self.node("Transpose", PIXELS, perm=[0, 3, 1, 2]), seen.permute(0, 3, 1, 2).float())
        return self.conv(planes, blocked, relu=True)

    def conv(self, value: _Value, layer: Any, relu: bool) -> _Value:
        assert value.seen is not None
        result = _measured(layer(value.seen), relu, self.headroom)
        scales = layer.weight.abs().amax(dim=(1, 2, 3)).clamp(min=1e-7) / 127
        exact = layer.weight / scales[:, None, None, None]
        steps = _rounded(exact)
        # Rounding the weights shifts each channel's mean, which pooling would not cancel. The bias corrects for it.
        typical = value.seen.mean(dim=(0, 2, 3))[None, :, None, None]
        shift = functional.conv2d(typical, (steps - exact).sum(dim=(2, 3), keepdim=True), groups=layer.groups)
        bias = ((layer.bias / scales - shift.flatten()) / value.scale).round().clamp(-(2**30), 2**30)
        weights = (steps.to(torch.int8).numpy(), scales.numpy(), np.zeros(len(scales), np.int8))
        inputs = (*_coded(value), *weights, *_coded(result)[1:], bias.int().numpy())
        return _Value(self.node("QLinearConv", *inputs, **_geometry(layer)), result.seen, result.scale, result.zero)

    def add(self, first: _Value, second: _Value) -> _Value:
        assert first.seen is not None and second.seen is not None
        result = _measured(first.seen + second.seen, True, self.headroom)
        name = self.node("QLinearAdd", *_coded(first), *_coded(second), *_coded(result)[1:], domain="com.microsoft")
        return _Value(name, result.seen, result.scale, result.zero)

    def as_float(self, value: _Value) -> str:
        return self.node("DequantizeLinear", *_coded(value))


def _blocks(network: Any) -> list[Any]:
    return [*network.layer1, *network.layer2, *network.layer3, *network.layer4]


def _geometry(layer: Any) -> dict[str, Any]:
    return {"strides": layer.stride, "pads": layer.padding * 2, "dilations": layer.dilation, "group": layer.groups}


def _measured(seen: torch.Tensor, relu: bool, headroom: float) -> _Value:
    """The scale and zero point that span these activations. With a zero point of 0, clipping to bytes is the ReLU."""
    seen = seen.relu_() if relu else seen
    low, high = min(float(seen.min()), 0.0), max(float(seen.max()), 1e-6)
    return _Value("", seen, headroom * (high - low) / 255, round(-255 * low / (high - low)))


def _coded(value: _Value) -> tuple[str, np.float32, np.uint8]:
    return value.name, np.float32(value.scale), np.uint8(value.zero)


def _rounded(weight: torch.Tensor) -> torch.Tensor:
    """Round so that each kernel keeps its sum. Neighbouring inputs are similar, so its rounding errors then cancel."""
    kernels = weight.flatten(2)
    floor = kernels.floor()
    rank = (floor - kernels).argsort(dim=2, stable=True).argsort(dim=2)
    raised = rank < (kernels - floor).sum(dim=2, keepdim=True).round()
    return (floor + raised).clamp(-127, 127).reshape(weight.shape)

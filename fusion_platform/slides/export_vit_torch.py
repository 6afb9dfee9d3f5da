"""Writes a timm vision transformer as two ONNX graphs, fp32 and int8, which then run without PyTorch.

A few channels and tokens of a transformer are far larger than the rest, and plain int8 spends its 256 steps on those.
So before each linear layer the int8 graph evens out the channels (as SmoothQuant does) and mixes them with a Hadamard
matrix (as QuaRot does); the layer's weights undo both. The steps are then fitted to each tile as it is encoded, so
nothing is clipped, however much it differs from the calibration tiles.
"""

import json
from dataclasses import dataclass
from functools import partial
from math import gcd
from typing import Any, BinaryIO, Self

import numpy as np
import torch
from onnx import TensorProto
from scipy.linalg import hadamard
from timm.layers import GluMlp, Mlp
from timm.models.vision_transformer import Block, VisionTransformer
from torch import nn
from torch.nn import functional

from fusion_platform.slides.encoders import INT8_WEIGHTS, WEIGHTS, Encoder
from fusion_platform.slides.onnx_graph import PIXELS, Graph

ROUNDING = "evened int8 1"
"""Raise its number when a change here alters the int8 features."""
MIXED_CHANNELS = 32
"""Channels are mixed in groups of this many. Larger groups cost more time than their accuracy is worth."""
MANY_TOKENS = 512
"""With more, attention takes most of the time, and its scores are worked out in int8 too."""
_MICROSOFT = "com.microsoft"


def is_exportable(network: Any, size: int) -> bool:
    """Whether it is a ViT of the usual design, or DINOv2's."""
    return (
        type(network) is VisionTransformer
        and network.global_pool in ("token", "avg", "")
        and type(getattr(network.patch_embed, "proj", None)) is nn.Conv2d
        and network.patch_embed.proj.kernel_size == network.patch_embed.proj.stride
        and size % network.patch_embed.proj.stride[0] == 0
        and all(isinstance(norm, nn.LayerNorm | nn.Identity) for norm in (network.norm_pre, network.norm))
        and all(
            type(block) is Block
            and isinstance(block.norm1, nn.LayerNorm)
            and hasattr(block.attn, "qkv")
            and type(block.mlp) in (Mlp, GluMlp)
            and type(block.mlp.act).__name__ in ("GELU", "SiLU")
            for block in network.blocks
        )
    )


class FloatGraph(Graph):
    """One tile of RGB bytes in, its features out. It reads its weights from the encoder's own file of them."""

    def __init__(self, network: Any, encoder: Encoder) -> None:
        super().__init__()
        self.network, self.encoder = network, encoder
        self.tokens = 0
        """How many rows the value that is being worked on has."""
        with (encoder.folder / WEIGHTS).open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            self.offsets = {
                weight: file.tell() + header[name]["data_offsets"][0] for name, weight in network.named_parameters()
            }

    @torch.no_grad()
    def build(self) -> bytes:
        network, size = self.network, self.encoder.input_size
        tokens = self.norm(self.embedded(), network.norm_pre)
        for block in network.blocks:
            tokens = self.block(tokens, block, block is network.blocks[-1] and network.global_pool == "token")
        features = self.norm(self.pooled(self.norm(tokens, network.norm)), network.fc_norm)
        return self.serialized([1, size, size, 3], features)

    def embedded(self) -> str:
        """Tokens x channels: the class token and any registers, then a token for each patch."""
        network, layer = self.network, self.network.patch_embed.proj
        patch, side = layer.stride[0], self.encoder.input_size // layer.stride[0]
        squares = self.node("Transpose", self.shaped(PIXELS, side, patch, side, patch * 3), perm=[0, 2, 1, 3])
        pixels = self.node("Cast", self.shaped(squares, side * side, -1), to=TensorProto.FLOAT)
        mean, std = 255 * np.tile(np.array([self.encoder.mean, self.encoder.std], np.float32), patch * patch)
        weight = layer.weight.permute(2, 3, 1, 0).flatten(0, 2).numpy() / std[:, None]
        patches = self.node("MatMul", self.node("Sub", pixels, mean), weight)
        # A tile of the mean colour gives all that is added to the patches: the bias, positions and leading tokens.
        blank = torch.zeros(1, 3, side * patch, side * patch)
        added = network._pos_embed(network.patch_embed(blank))[0].numpy()
        self.tokens = len(added)
        return self.node("Add", self.node("Pad", patches, np.array([len(added) - side * side, 0, 0, 0])), added)

    def block(self, tokens: str, block: Any, only_class_token: bool) -> str:
        queries, keys, values = self.split(self.linear(tokens, block.attn.qkv, norm=block.norm1), 3, axis=1)
        if only_class_token:
            tokens, queries, self.tokens = self.rows(tokens, 0, 1), self.rows(queries, 0, 1), 1
        attended = self.attention(queries, keys, values, block.attn)
        tokens = self.node("Add", tokens, self.linear(attended, block.attn.proj, gain=block.ls1))
        hidden = self.activated(self.linear(tokens, block.mlp.fc1, norm=block.norm2), block.mlp)
        return self.node("Add", tokens, self.linear(hidden, block.mlp.fc2, gain=block.ls2))

    def attention(self, queries: str, keys: str, values: str, layer: Any) -> str:
        width, heads = layer.proj.in_features, layer.num_heads
        batched = (self.shaped(name, 1, -1, width) for name in (queries, keys, values))
        return self.shaped(self.node("Attention", *batched, q_num_heads=heads, kv_num_heads=heads), -1, width)

    def activated(self, hidden: str, mlp: Any) -> str:
        if isinstance(mlp.act, nn.SiLU):
            activation = partial(self.node, "QuickGelu", alpha=1.0, domain=_MICROSOFT)  # x * sigmoid(alpha * x)
        else:
            activation = partial(self.node, "Gelu", domain=_MICROSOFT)
        if type(mlp) is Mlp:
            return activation(hidden)
        gate, passed = self.split(hidden, 2, axis=1)[:: -1 if mlp.gate_last else 1]
        return self.node("Mul", activation(gate), passed)

    def linear(self, value: str, layer: Any, norm: Any = None, gain: Any = None) -> str:
        """The layer, with the LayerNorm before it or the LayerScale after it."""
        weight = self.in_file(WEIGHTS, self.offsets[layer.weight], layer.weight.numpy())
        product = self.node("Gemm", self.norm(value, norm), weight, _bias(layer).numpy(), transB=1)
        return self.node("Mul", product, gain.gamma.numpy()) if hasattr(gain, "gamma") else product

    def norm(self, value: str, layer: Any) -> str:
        if not isinstance(layer, nn.LayerNorm):
            return value
        return self.node("LayerNormalization", value, layer.weight.numpy(), _bias(layer).numpy(), epsilon=layer.eps)

    def pooled(self, tokens: str) -> str:
        """As `network_torch.features_of` pools them."""
        if self.network.global_pool == "token":
            return tokens
        mean = self.node("ReduceMean", self.rows(tokens, self.network.num_prefix_tokens, self.tokens), np.array([0]))
        return mean if self.network.global_pool else self.node("Concat", self.rows(tokens, 0, 1), mean, axis=1)

    def rows(self, value: str, start: int, end: int) -> str:
        return self.node("Slice", value, np.array([start]), np.array([end]), np.array([0]))


@dataclass(frozen=True)
class _Inputs:
    """What the calibration tiles bring to a linear layer, by channel."""

    mean: torch.Tensor
    spread: torch.Tensor


@dataclass(frozen=True)
class _Evened:
    """A linear layer that takes its input less `mean`, over `divisor`, and mixed in groups of channels."""

    weight: torch.Tensor
    bias: torch.Tensor
    mean: torch.Tensor
    divisor: torch.Tensor

    @classmethod
    def of(cls, weight: torch.Tensor, bias: torch.Tensor, inputs: _Inputs, group: int = MIXED_CHANNELS) -> Self:
        # This divisor leaves a channel as large in the input as in the weights, which makes their joint error least.
        divisor = (_floored(inputs.spread, 0.5) / _floored(weight.norm(dim=0), 0.1)).sqrt()
        return cls(_mixed(weight * divisor, group), bias + weight @ inputs.mean, inputs.mean, divisor)


class Int8Graph(FloatGraph):
    """Its linear layers are int8. Their weights are written to `file`, which must be INT8_WEIGHTS beside the graph."""

    def __init__(self, network: Any, encoder: Encoder, calibration: torch.Tensor, file: BinaryIO) -> None:
        super().__init__(network, encoder)
        self.inputs, self.file = _measured(network, calibration), file
        self.evened: dict[nn.Module, _Evened] = {}
        self.takes_values: nn.Module | None = None
        """The layer that follows attention. Its input arrives evened and mixed."""

    def block(self, tokens: str, block: Any, only_class_token: bool) -> str:
        qkv, proj, fc1, fc2 = block.attn.qkv, block.attn.proj, block.mlp.fc1, block.mlp.fc2
        # Attention only averages each head's values, so the layer that makes them can even and mix them at no cost.
        width, group = proj.in_features, gcd(block.attn.head_dim, 64)
        after = _Evened.of(*_with_gain(proj, block.ls1), self.inputs[proj], group)
        weight, bias = qkv.weight.clone(), _bias(qkv).clone()
        weight[-width:] = _mixed(weight[-width:].T / after.divisor, group).T
        bias[-width:] = _mixed((bias[-width:] - after.mean) / after.divisor, group)
        self.takes_values = proj
        self.evened = {
            qkv: _Evened.of(weight, bias, self.inputs[qkv]),
            proj: after,
            fc1: _Evened.of(fc1.weight, _bias(fc1), self.inputs[fc1]),
            fc2: _Evened.of(*_with_gain(fc2, block.ls2), self.inputs[fc2]),
        }
        return super().block(tokens, block, only_class_token)

    def linear(self, value: str, layer: Any, norm: Any = None, gain: Any = None) -> str:
        evened = self.evened[layer]
        weights, bias = self._stored(evened.weight), evened.bias.numpy()
        if norm:  # which leaves the tokens about equally large, so that one step serves them all
            affine = (norm.weight / evened.divisor).numpy(), ((_bias(norm) - evened.mean) / evened.divisor).numpy()
            mixed = self._mix(self.node("LayerNormalization", value, *affine, epsilon=norm.eps), layer.in_features)
            return self.node("DynamicQuantizeMatMul", mixed, *weights, np.int8(0), bias, domain=_MICROSOFT)
        if layer is not self.takes_values:
            centred = self.node("Sub", value, evened.mean.numpy())
            value = self._mix(self.node("Mul", centred, (1 / evened.divisor).numpy()), layer.in_features)
        step = self._step(value, 127, np.array([1]))  # one for each token
        coded = self.node("QuantizeLinear", value, self.shaped(step, -1), np.full(self.tokens, 128, np.uint8), axis=0)
        factors = coded, weights[0], np.float32(1), weights[1], np.uint8(128), np.int8(0)
        product = self.node("MatMulIntegerToFloat", *factors, domain=_MICROSOFT)
        return self.node("Add", self.node("Mul", product, step), bias)

    def attention(self, queries: str, keys: str, values: str, layer: Any) -> str:
        if self.tokens <= MANY_TOKENS:
            return super().attention(queries, keys, values, layer)
        keys = self.node("Sub", keys, self.node("ReduceMean", keys, np.array([0])))  # which softmax does not notice
        heads = []  # one at a time, so that the scores stay in the cache
        parts = (self.split(name, layer.num_heads, axis=1) for name in (queries, keys, values))
        for query, key, value in zip(*parts, strict=True):
            # Seven bits, since what prevents overflow on CPUs without VNNI works only on stored weights.
            step = self.shaped(self._step(key, 63, np.array([0, 1])), 1)
            coded = self.node("Transpose", self.node("QuantizeLinear", key, step, np.int8(0)))
            scale = self.node("Mul", step, np.float32(layer.scale))
            scores = self.node("DynamicQuantizeMatMul", query, coded, scale, domain=_MICROSOFT)
            heads.append(self.node("MatMul", self.node("Softmax", scores), value))
        return self.node("Concat", *heads, axis=1)

    def _mix(self, value: str, channels: int) -> str:
        if padding := -channels % MIXED_CHANNELS:
            value = self.node("Pad", value, np.array([0, 0, 0, padding]))
        mixing = _mixed(torch.eye(MIXED_CHANNELS), MIXED_CHANNELS).numpy()
        return self.shaped(self.node("MatMul", self.shaped(value, -1, MIXED_CHANNELS), mixing), self.tokens, -1)

    def _step(self, value: str, count: int, axes: np.ndarray) -> str:
        """The step of which `count` reach the largest magnitude along `axes`."""
        peaks = self.node("ReduceMax", self.node("Abs", value), axes)
        return self.node("Mul", self.node("Max", peaks, np.float32(1e-20)), np.float32(1 / count))

    def _stored(self, weight: torch.Tensor) -> tuple[str, np.ndarray]:
        """The name of the weights in int8, inputs x outputs, and each output's step."""
        steps = weight.abs().amax(dim=1).clamp(min=1e-20) / 127
        whole = (weight / steps[:, None]).round().to(torch.int8).T.contiguous().numpy()
        name = self.in_file(INT8_WEIGHTS, self.file.tell(), whole)
        self.file.write(whole.data)
        return name, steps.numpy()


def _mixed(values: torch.Tensor, group: int) -> torch.Tensor:
    """Each `group` channels of the last axis, padded with zeros, times an orthogonal Hadamard matrix."""
    groups = functional.pad(values, (0, -values.shape[-1] % group)).reshape(-1, group)
    return (groups @ torch.from_numpy(hadamard(group) / group**0.5).float()).reshape(*values.shape[:-1], -1)


def _with_gain(layer: Any, gain: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """The layer's weight and bias with the LayerScale that follows it, if there is one."""
    gamma = getattr(gain, "gamma", torch.ones(layer.out_features))
    return layer.weight * gamma[:, None], _bias(layer) * gamma


@torch.no_grad()
def _measured(network: Any, tiles: torch.Tensor) -> dict[nn.Module, _Inputs]:
    found = {}

    def record(layer: nn.Module, arguments: tuple[torch.Tensor]) -> None:
        found[layer] = _Inputs(arguments[0].mean(dim=(0, 1)), arguments[0].std(dim=(0, 1)))

    layers = [layer for layer in network.blocks.modules() if isinstance(layer, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    network(tiles)
    for hook in hooks:
        hook.remove()
    return found


def _floored(sizes: torch.Tensor, share: float) -> torch.Tensor:
    """No less than a share of their root mean square, since a channel that calibration leaves dead may fire on tissue.

    In some layers most channels are dead, so their median would not do.
    """
    return sizes.clamp(min=max(share * float(sizes.square().mean().sqrt()), 1e-12))


def _bias(layer: Any) -> torch.Tensor:
    return torch.zeros(len(layer.weight)) if layer.bias is None else layer.bias

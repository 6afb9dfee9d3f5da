"""Reads a ViT or DINOv2 in the transformers format as timm's network, so that transformers need not be installed."""

import re
from math import isqrt
from typing import Any

import torch
from torch.nn import functional

from fusion_platform.core.errors import FusionError

ARCHITECTURE = "vit_base_patch16_224"
"""Any plain ViT of timm's would do, since the options set its whole shape."""

_RENAMED = {
    r"^(vit|dinov2)\.": "",
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer": "blocks",
    r"^layernorm\.": "norm.",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
    r"intermediate\.dense|mlp\.weights_in": "mlp.fc1",
    r"output\.dense|mlp\.weights_out": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}
_UNUSED = ("pooler.", "classifier.", "embeddings.mask_token")


def timm_options(config: dict[str, Any], name: str) -> dict[str, Any]:
    """The arguments that make ARCHITECTURE the network that a config.json describes."""
    kind, width = config["model_type"], config["hidden_size"]
    if kind not in ("vit", "dinov2"):
        raise FusionError(f"{name} is a {kind} model. Of the transformers format, vit and dinov2 can be encoders.")
    options = {
        "patch_size": config["patch_size"],
        "embed_dim": width,
        "depth": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "qkv_bias": config.get("qkv_bias", True),
        "norm_eps": config["layer_norm_eps"],
        "act_layer": config["hidden_act"],
    }
    hidden = config["intermediate_size"] if kind == "vit" else int(width * config["mlp_ratio"])
    if kind == "dinov2":
        options["init_values"] = 1.0
    if config.get("use_swiglu_ffn"):
        hidden = 2 * ((int(hidden * 2 / 3) + 7) // 8 * 8)
        options |= {"mlp_layer": "SwiGLUPacked", "act_layer": "silu"}
    return options | {"mlp_ratio": (hidden + 0.5) / width}  # timm rounds the product down


def timm_weights(state: dict[str, torch.Tensor], side: int) -> dict[str, torch.Tensor]:
    """The weights under timm's names, for tiles of `side` x `side` patches."""
    weights = {}
    for key, value in state.items():
        for pattern, replacement in _RENAMED.items():
            key = re.sub(pattern, replacement, key)
        if not key.startswith(_UNUSED):
            weights[key] = value
    for key in [key for key in weights if ".attn.query." in key]:
        parts = [weights.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        weights[key.replace("query", "qkv")] = torch.cat(parts)
    if "pos_embed" in weights:
        weights["pos_embed"] = _resized(weights["pos_embed"].float(), side)
    return weights


def _resized(positions: torch.Tensor, side: int) -> torch.Tensor:
    """As transformers resizes them. timm would also smooth them, and so give other features."""
    grid = positions[:, 1:].unflatten(1, (isqrt(positions.shape[1] - 1), -1)).permute(0, 3, 1, 2)
    grid = functional.interpolate(grid, (side, side), mode="bicubic")
    return torch.cat([positions[:, :1], grid.flatten(2).transpose(1, 2)], dim=1)

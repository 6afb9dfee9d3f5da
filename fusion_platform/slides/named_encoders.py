"""The pathology encoders that are known by name, each as its publisher builds and feeds it. Fast to import.

The facts are from the publishers' model cards and from TRIDENT (Zhang et al., 2025). All take tiles at 0.5 um/px.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from fusion_platform.slides.recipe import Recipe

Colour = tuple[float, float, float]
INPUT_SIZE = 224
MPP = 0.5


@dataclass(frozen=True)
class NamedEncoder:
    name: str
    repository: str
    """On the Hugging Face hub, whose page for it also shows its licence."""
    architecture: str = ""
    """timm's name for it. Empty for the transformers format, whose own config.json describes the network."""
    options: dict[str, Any] = field(default_factory=dict)
    """For `timm.create_model`. An empty `global_pool` gives the class token and the mean patch token."""
    tile_size: int = 224
    resampling: str = "bilinear"
    crop: float = 1.0
    mean: Colour = (0.485, 0.456, 0.406)
    std: Colour = (0.229, 0.224, 0.225)
    aliases: tuple[str, ...] = ()


_SCALED = {"img_size": INPUT_SIZE, "init_values": 1e-5}
_SWIGLU = {**_SCALED, "mlp_layer": "SwiGLUPacked", "act_layer": "silu"}
_UNI2 = {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 2.66667 * 2, "no_embed_class": True}
_VIRCHOW = {**_SWIGLU, "mlp_ratio": 5.3375, "global_pool": ""}
_H_OPTIMUS: dict[str, Any] = {
    "architecture": "vit_giant_patch14_reg4_dinov2",
    "options": _SCALED,
    "mean": (0.707223, 0.578729, 0.703617),
    "std": (0.211883, 0.230117, 0.177517),
}

NAMED_ENCODERS = (
    NamedEncoder("uni", "MahmoodLab/UNI", "vit_large_patch16_224", _SCALED, tile_size=256, aliases=("uni_v1",)),
    NamedEncoder(
        "uni2-h",
        "MahmoodLab/UNI2-h",
        "vit_giant_patch14_224",
        {**_SWIGLU, **_UNI2, "reg_tokens": 8},
        tile_size=256,
        aliases=("uni2", "uni_v2"),
    ),
    NamedEncoder("virchow", "paige-ai/Virchow", "vit_huge_patch14_224", _VIRCHOW, resampling="bicubic"),
    NamedEncoder(
        "virchow2", "paige-ai/Virchow2", "vit_huge_patch14_224", {**_VIRCHOW, "reg_tokens": 4}, resampling="bicubic"
    ),
    NamedEncoder("h-optimus-0", "bioptimus/H-optimus-0", aliases=("h-optimus",), **_H_OPTIMUS),
    NamedEncoder("h-optimus-1", "bioptimus/H-optimus-1", **_H_OPTIMUS),
    NamedEncoder(
        "prov-gigapath",
        "prov-gigapath/prov-gigapath",
        "vit_giant_patch14_dinov2",
        {**_SCALED, "patch_size": 16, "mlp_ratio": 5.33334},
        tile_size=256,
        resampling="bicubic",
        crop=224 / 256,
        aliases=("gigapath",),
    ),
    NamedEncoder("phikon", "owkin/phikon"),
    NamedEncoder("phikon-v2", "owkin/phikon-v2"),
    NamedEncoder(
        "midnight",
        "kaiko-ai/midnight",
        options={"global_pool": ""},
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
        aliases=("midnight-12k",),
    ),
)


def named_encoder(name: str) -> NamedEncoder | None:
    """The encoder with this name, alias or repository, whatever the case and punctuation."""
    wanted = _plain(repository_of(name) or name)
    return next((e for e in NAMED_ENCODERS if wanted in map(_plain, (e.name, e.repository, *e.aliases))), None)


def encoder_built_on(architecture: str) -> NamedEncoder | None:
    """The first pathology encoder on this timm architecture. Those that share one also share their tile size."""
    return next((e for e in NAMED_ENCODERS if e.architecture and e.architecture == architecture), None)


def repository_of(name: str) -> str | None:
    """The hub's `owner/model` that an encoder's name stands for, with any `@revision`; None for any other name."""
    return re.sub(r"^hf[-_]hub:", "", name) if "/" in name else None


def own_tile_size(name: str) -> int:
    """The side of the tiles that an encoder gets unless the user says otherwise."""
    return named.tile_size if (named := named_encoder(name)) else Recipe.tile_size


def scale_warning(name: str, recipe: Recipe) -> str | None:
    """What to tell the user if a named encoder would see tissue at another scale than it is meant for."""
    named = named_encoder(name)
    if not named or 0.8 < recipe.tile_size * recipe.mpp / (named.tile_size * MPP) < 1.25:
        return None
    return (
        f"Warning: {named.name} is meant for tiles of {named.tile_size} px at {MPP} um/px, but gets {recipe.tile_size} "
        f"px at {recipe.mpp:g}. Unless you mean that, leave the tiles' size and scale unset."
    )


def shrinking_warning(input_size: int, recipe: Recipe) -> str | None:
    """For a user's own weights on tiles of the default size, which only the user can tell the right size for."""
    if recipe.tile_size < 1.5 * input_size:
        return None
    return (
        f"Warning: tiles of {recipe.tile_size} px are shrunk to the encoder's {input_size}, so it sees "
        f"{recipe.mpp * recipe.tile_size / input_size:.2f} um/px. State the tile size that its weights are meant for, "
        'or give a pathology encoder its name, such as "uni".'
    )


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())

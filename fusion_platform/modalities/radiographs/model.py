"""The fitted model of a modality of radiographs."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.modalities.radiographs.markings import MarkFinder, image_stem, is_mask_beside_image, read_seeds
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.radiographs.images import Radiograph, decode_mask, decode_radiograph
from fusion_platform.radiographs.outlines import Outlined, Seeds, outline

_KEYS = ("image", "mask", "bone_mask", "foreground", "background")


class RadiographModel(TableModel):
    """Raw input maps `image` to rows of pixels or a file's content, with a `mask` or `foreground` and `background`.

    A file's content is bytes or base64. Seeds are lists of `[x, y]`. `bone_mask` is optional.
    """

    size: int
    mm_per_pixel: float | None

    def read(
        self,
        path: Path,
        mask: Path | None = None,
        bone_mask: Path | None = None,
        seeds: Path | None = None,
        foreground: Any = None,
        background: Any = (),
    ) -> dict[str, Any]:
        """Without a mask or seeds, those beside the image are used."""
        if is_mask_beside_image(path) or path.stem.lower().endswith((".seeds", "_seeds", "-seeds")):
            return {}
        table = read_seeds(seeds) if seeds else {}
        try:
            if foreground is not None:
                table = {"": {"tumour": _seeds({"foreground": foreground, "background": background})}}
            marks = MarkFinder([path.name], {}, table).find(path.name, path, {"tumour": mask, "bone": bone_mask})
            tumour, bone = marks.read()
            return {image_stem(path): outline(decode_radiograph(path.read_bytes()), tumour, bone, *self._scale())}
        except FusionError as error:
            raise FusionError(f"{path}: {error}.") from None

    def prepare(self, inputs: Sequence[Any]) -> np.ndarray:
        return np.stack([self._outlined(given).features() for given in inputs])

    def example(self) -> dict[str, Any]:
        image = 100 + np.add.outer(np.arange(32), np.arange(32)) % 7
        image[10:22, 10:22] += 100
        spacing = {"spacing": 2 * self.mm_per_pixel} if self.mm_per_pixel else {}
        return {"image": image.tolist(), "foreground": [[13, 14], [19, 18]], "background": [[2, 2], [29, 29]]} | spacing

    def picture(self, raw: Any, class_number: int) -> bytes:
        return self._outlined(raw).overlay("PNG")

    def _scale(self) -> tuple[int, float | None]:
        return self.size, self.mm_per_pixel

    def _outlined(self, given: Any) -> Outlined:
        if isinstance(given, Outlined):
            return given
        if not isinstance(given, Mapping) or "image" not in given:
            raise FusionError("a radiograph needs `image`, with `mask` or with `foreground` and `background`")
        if unknown := set(given) - {*_KEYS, "spacing"}:
            raise FusionError(f"a radiograph takes {', '.join(_KEYS)} and spacing, not {some_of(map(str, unknown))}")
        image = _pixels_or_file(given, "image")
        radiograph = decode_radiograph(image) if isinstance(image, bytes) else Radiograph(image)
        if (spacing := given.get("spacing")) is not None:
            if not isinstance(spacing, int | float) or not 0 < spacing < np.inf:
                raise FusionError(f"`spacing` is the millimetres between pixels, not {spacing!r}")
            radiograph = replace(radiograph, spacing=(spacing, spacing))
        mask = _mask(given, "mask")
        return outline(radiograph, _seeds(given) if mask is None else mask, _mask(given, "bone_mask"), *self._scale())


def _pixels_or_file(given: Mapping[str, Any], key: str) -> np.ndarray | bytes:
    value = given[key]
    try:
        if isinstance(value, str | bytes):
            return value if isinstance(value, bytes) else base64.b64decode("".join(value.split()), validate=True)
        pixels = np.array(list(value), dtype=np.float32)
        if pixels.ndim == 2 and pixels.size and np.isfinite(pixels).all():
            return pixels
    except (ValueError, TypeError):
        pass
    raise FusionError(f"`{key}` must be rows of finite grey values, or an image file's content in base64")


def _mask(given: Mapping[str, Any], key: str) -> np.ndarray | None:
    if given.get(key) is None:
        return None
    mask = _pixels_or_file(given, key)
    return decode_mask(mask) if isinstance(mask, bytes) else mask > mask.max() / 2


def _seeds(given: Mapping[str, Any]) -> Seeds:
    try:
        return TypeAdapter(Seeds).validate_python({side: given.get(side, ()) for side in ("foreground", "background")})
    except ValidationError:
        raise FusionError("`foreground` and `background` must be lists of [x, y]") from None

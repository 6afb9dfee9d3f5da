"""Modalities whose samples are bags of tiles."""

import pkgutil
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, model_validator

from fusion_platform.slides.named_encoders import encoder_built_on, named_encoder
from fusion_platform.slides.recipe import COARSEST_MPP, DEFAULT_ENCODER, FINEST_MPP, Precision, Quality, Recipe, Stain
from fusion_platform.study.fields import Choice, Section, StudyPath
from fusion_platform.study.source import SourceSpec

Scale = Annotated[float, Field(ge=FINEST_MPP, le=COARSEST_MPP)]
Pixels = Annotated[int, Field(ge=64, le=2048)]
Share = Annotated[float, Field(ge=0, le=1)]


class BagSpec(SourceSpec):
    learner: Choice = Choice(method="mean")
    """How a sample's tiles become class probabilities: `mean`, `votes`, `attention`, `forest`, `histograms` or, for
    slides, `finetune`."""


class EmbeddingsSpec(BagSpec):
    """Tile features that another tool made, a file for each slide."""

    modality = "fusion_platform.modalities.tiles.embeddings:Embeddings"

    kind: Literal["embeddings"]
    """`.h5` files from CLAM, TRIDENT, STAMP or `fusion embed`, or arrays of tiles x dimensions in `.pt` or `.npy`."""

    slides: StudyPath | None = None
    """The folder of the slides that they were made from, under the same names, for `fusion view` to show."""


class EncoderSpec(Section):
    """A slide modality's `encoder`, where a name is not enough."""

    name: str = DEFAULT_ENCODER
    """A pathology encoder such as `uni` or `virchow2`, a timm model such as `resnet50.tv_in1k`, a repository on the
    Hugging Face hub such as `facebook/dinov2-small`, or `handcrafted`."""

    weights: StudyPath | None = None
    """A local `.safetensors` file or PyTorch state dict, used instead of the hub's weights. No code in it is run."""

    input_size: Pixels | None = None
    """Tiles are resized to this many pixels. Default: the model's own size; ResNet-18 takes the whole tile."""

    mean: tuple[Share, Share, Share] | None = None
    """The mean of red, green and blue that the model expects, from 0 to 1. Default: its publisher's."""

    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """The standard deviations that go with `mean`."""

    options: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """Arguments for `timm.create_model`, such as `{ init_values = 1e-5 }`. `mlp_layer` names a layer of timm."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class SlidesSpec(BagSpec):
    modality = "fusion_platform.modalities.tiles.slides:Slides"
    gdc_data = ("frozen_slides", "diagnostic_slides")

    kind: Literal["slides"]
    """Whole-slide images, or plain PNG, JPEG and TIFF images with a stated scale."""

    encoder: EncoderSpec = EncoderSpec()
    """What turns a tile into features: a name, or a table. Default: ImageNet's ResNet-18."""

    tile_size: Pixels = Recipe.tile_size
    """A tile's side, in pixels at `mpp`. A pathology encoder brings its own default."""

    mpp: Scale = Recipe.mpp
    """The tiles' scale in microns per pixel, whatever the scan's."""

    scales: Scale | dict[str, Scale] | None = None
    """The scans' own microns per pixel. One number serves the slides that record no plausible scale. A table gives
    it by file name, slide id or pattern, and replaces what those slides record."""

    quality: Quality = Recipe.quality
    """Which tiles are kept. `glass`: those with over 25% tissue, judged against the slide's own glass. `background`:
    all but those whose three channel means exceed 220. `tissue`: those with over 50% tissue and under 10% fold."""

    remove_pen: bool = Recipe.remove_pen
    """Drop the tiles that are over 10% pen. Turn it off for stains that are green or blue."""

    stain: Stain | None = Recipe.stain
    """`macenko` normalises each slide's stains."""

    precision: Precision = Recipe.precision
    """`auto` takes the quickest that this machine has, `int8` keeps to the CPU, and `fp32` takes no shortcut. The
    first two are checked against fp32 on each slide."""

    max_set_aside: Share = 0.1
    """The asset check fails when more than this share of the slides cannot be used."""

    @model_validator(mode="before")
    @classmethod
    def _tile_size_of_encoder(cls, value: Any) -> Any:
        encoder = value.get("encoder") if isinstance(value, dict) else None
        given = dict(encoder) if isinstance(encoder, dict | EncoderSpec) else {"name": encoder}
        if not isinstance(name := given.get("name"), str):
            return value
        # A pathology encoder can also be spelt out, as its architecture with its own weights and options.
        is_spelt_out = given.get("weights") and given.get("options")
        named = named_encoder(name) or (encoder_built_on(name) if is_spelt_out else None)
        return {"tile_size": named.tile_size, **value} if named else value

    def modality_type(self) -> Any:
        if self.learner.method == "finetune":  # which needs the pixels as well as the features
            return pkgutil.resolve_name("fusion_platform.modalities.tiles.fine_tuned:FineTunedSlides")
        return super().modality_type()

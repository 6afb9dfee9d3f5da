"""Checks that a bundle from elsewhere is only data, before anything acts on what it says."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.core.foreign_parts import load_foreign, values_in
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.modalities.tiles.slide_model import SlideModel
from fusion_platform.registry.model_file import MODALITY_NAME, CheckNames
from fusion_platform.serving.bundle import FORMAT_VERSION, Bundle, Intake
from fusion_platform.serving.fused_model import FusedModel
from fusion_platform.slides.encoders import HANDCRAFTED, INT8_WEIGHTS, WEIGHTS, Encoder
from fusion_platform.study.schema import KEY_PATTERN

OPERATORS = frozenset(
    {"Add", "Cast", "Concat", "Conv", "DequantizeLinear", "Gather", "Gemm", "GlobalAveragePool", "MatMul", "MaxPool"}
    | {"Mul", "QLinearAdd", "QLinearConv", "Relu", "Reshape", "Split", "Sub", "Transpose"}
    | {"Abs", "Attention", "DynamicQuantizeMatMul", "Gelu", "LayerNormalization", "MatMulIntegerToFloat", "Max", "Pad"}
    | {"QuantizeLinear", "QuickGelu", "ReduceMax", "ReduceMean", "Slice", "Softmax"}
)
"""Those that `slides.export_torch` and `export_vit_torch` write. None loops, calls out or reads a file."""
_LOADING_OPTIONS = {"cache_dir", "checkpoint_path", "pretrained", "pretrained_cfg", "pretrained_cfg_overlay"}
"""Those of `timm.create_model` that say where weights come from."""


class _About(BaseModel):
    """The facts in `about.json` that become paths, names in MLflow or messages."""

    model_config = ConfigDict(strict=True)

    cancer_type: Annotated[str, Field(pattern=f"^{KEY_PATTERN}$")]
    synthetic: bool
    blocked: CheckNames | None = None
    intakes: dict[Annotated[str, Field(pattern=f"^{MODALITY_NAME}$")], Intake]


def vetted(folder: Path) -> Bundle:
    """The bundle in the folder. Raises if loading or serving it could do more than compute with its numbers."""
    text = (folder / "about.json").read_bytes()
    if json.loads(text)["format"] > FORMAT_VERSION:
        raise FusionError("it was saved by a newer version of fusion_platform. Upgrade")
    about, model = _About.model_validate_json(text), load_foreign(folder / "parts.skops")["model"]
    if not isinstance(model, FusedModel) or list(model.modalities) != list(about.intakes):
        raise FusionError("its fitted parts are not the model that it describes")
    for name, part in model.modalities.items():
        if not isinstance(part, ModalityModel):
            raise FusionError(f"it has no model of {name}")
        if isinstance(part, SlideModel):
            _check_encoder(Encoder.open(folder / "files" / name))
    return Bundle.load(folder)


def _check_encoder(encoder: Encoder) -> None:
    """timm takes a name with a prefix for an address, and has options that load a file or name a function."""
    options = json.loads(encoder.options)
    words = [value for value in values_in([encoder.architecture, options]) if isinstance(value, str)]
    odd = {word for word in words if not re.fullmatch(r"[\w-]*", word)} | (_LOADING_OPTIONS & options.keys())
    if not re.search("Mlp|SwiGLU", options.get("mlp_layer", "Mlp")):
        odd.add(options["mlp_layer"])
    if odd:
        raise FusionError(f"its encoder's settings name something to load: {some_of(map(ascii, odd), 3)}")
    if encoder.name != HANDCRAFTED and not (encoder.folder / WEIGHTS).is_file():
        raise FusionError("it lacks its encoder's weights")
    for graph in encoder.folder.glob("*.onnx"):
        _check_graph(graph)


def _check_graph(path: Path) -> None:
    import onnx

    model: Any = onnx.load(path, load_external_data=False)
    graph = model.graph
    if unknown := {node.op_type for node in graph.node} - OPERATORS:
        raise FusionError(f"its encoder's graph has operators that ours lack: {some_of(map(ascii, unknown), 3)}")
    # A tensor, wherever it is, can name a file as its data.
    fields = {field.name for node in graph.node for setting in node.attribute for field, _ in setting.ListFields()}
    if (
        not all(map(_has_own_data, graph.initializer))
        or fields - {"name", "type", "i", "f", "s", "ints", "floats"}
        or any([graph.sparse_initializer, model.functions, model.training_info, model.metadata_props])
    ):
        raise FusionError("its encoder's graph refers to something outside itself")


def _has_own_data(tensor: Any) -> bool:
    """Whether its bytes are in the graph, or in one of the encoder's files of weights."""
    places = [entry.value for entry in tensor.external_data if entry.key not in ("offset", "length")]
    return places in ([WEIGHTS], [INT8_WEIGHTS]) if tensor.external_data else not tensor.data_location

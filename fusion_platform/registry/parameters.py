"""A run's settings as MLflow's parameters, by which its Compare page tells versions apart."""

import re
from collections.abc import Iterator
from typing import Any

from fusion_platform.core.keys import key_of
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.pipeline.training.compared_models import main_rule
from fusion_platform.registry.card import parts_in
from fusion_platform.serving.bundle import Bundle
from fusion_platform.study.fields import in_words

LONGEST_VALUE = 6000
_NAME = re.compile(r"[A-Za-z0-9_-]{1,60}")


def parameters(results: Results, bundle: Bundle) -> dict[str, str]:
    """Every setting of the study, defaults too, by its place in the file. Paths give only their file's name.

    Under `fitted` are the model's parts with their own settings, which a study file mostly leaves unsaid.
    """
    study = results.run.study
    fitted = {name: _parts(model) for name, model in bundle.model.modalities.items()}
    settings = study.model_dump(by_alias=True) | {"fitted": {"modalities": fitted, "fusion": _parts(bundle.model.rule)}}
    summary = {"modalities": ", ".join(study.modalities), "fusion": main_rule(results.run).method}
    return dict(_flat(settings)) | summary


def _parts(model: Any) -> dict[str, Any]:
    return {
        type(part).__name__: {
            name: value for name, value in part.get_params().items() if isinstance(value, str | int | float)
        }
        or True
        for part in parts_in(model)
    }


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        # A table whose keys are the user's own words, such as class names, stays one value: MLflow refuses most signs.
        if value and isinstance(value, dict) and all(_NAME.fullmatch(str(key)) for key in value):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            text = "" if value is None else in_words(value)
            yield f"{prefix}{name}", text if len(text) <= LONGEST_VALUE else f"{text[:200]}... (key {key_of(text)})"

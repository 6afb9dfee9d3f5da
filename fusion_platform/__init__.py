"""Fused cancer classifiers from slides, omics and clinical data."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from fusion_platform.core import telemetry
from fusion_platform.core.errors import FusionError

if TYPE_CHECKING:
    from fusion_platform.api.feature_store import FeatureStore
    from fusion_platform.api.studies import check, run
    from fusion_platform.registry.lookup import load_model

__version__ = "0.1.0"
__all__ = ["FeatureStore", "FusionError", "check", "load_model", "run"]

if sys.platform == "win32":  # which lacks the file locks and signals that the store and the workers rest on
    sys.exit(
        "fusion_platform does not run on Windows itself. Run `wsl --install`, and install it in that Linux (WSL 2)."
    )

# Dependencies read these switches when they are imported, so this has to come first.
telemetry.switch_off()

# These take seconds to import, which every command would pay.
_LAZY = {
    "load_model": "fusion_platform.registry.lookup",
    "FeatureStore": "fusion_platform.api.feature_store",
    "run": "fusion_platform.api.studies",
    "check": "fusion_platform.api.studies",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})  # so that a notebook completes them


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)

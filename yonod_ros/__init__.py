"""One detector for color, depth and a mix of both."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yonod_ros.core.errors import InputError
    from yonod_ros.core.frame import Frame, Modality
    from yonod_ros.core.result import Detection, Result
    from yonod_ros.core.settings import Settings
    from yonod_ros.pipeline.pipeline import Pipeline

__version__ = "0.1.0"
__all__ = ["Detection", "Frame", "InputError", "Modality", "Pipeline", "Result", "Settings"]

_MODULE_BY_NAME = {
    "Detection": "core.result",
    "Frame": "core.frame",
    "InputError": "core.errors",
    "Modality": "core.frame",
    "Pipeline": "pipeline.pipeline",
    "Result": "core.result",
    "Settings": "core.settings",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `yonod --help` does not wait for torch.
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)

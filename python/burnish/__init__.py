"""Burnish turns a trained network into an engine that is tuned for one device, and runs it."""

import importlib.util
from pathlib import Path
from types import ModuleType

from . import _core
from ._build import build, load
from ._compare import compare
from ._core import (
    Comparison,
    Dimension,
    Engine,
    Error,
    Frames,
    LayerPrecision,
    Network,
    PrecisionReport,
    Profile,
    PrunedLayer,
    PruneReport,
    StepTime,
    TensorError,
    TensorInfo,
    Value,
    devices,
    frame_mapping,
    load_operators,
    read_wts,
    registered_operators,
    write_wts,
)
from ._operators import CudaKernel, TensorSpec, register_operator
from ._prune import prune

__all__ = [
    "Comparison",
    "CudaKernel",
    "Dimension",
    "Engine",
    "Error",
    "Frames",
    "LayerPrecision",
    "Network",
    "PrecisionReport",
    "Profile",
    "PruneReport",
    "PrunedLayer",
    "StepTime",
    "TensorError",
    "TensorInfo",
    "TensorSpec",
    "Value",
    "build",
    "compare",
    "devices",
    "frame_mapping",
    "load",
    "load_operators",
    "prune",
    "read_wts",
    "register_operator",
    "registered_operators",
    "write_wts",
]
__version__ = _core.version


def __getattr__(name: str) -> ModuleType:
    """Imports `onnx_backend` on first use, since it needs the onnx package."""
    if name == "onnx_backend":
        return importlib.import_module(".onnx_backend", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _add_nvidia_wheels() -> None:
    """Tells the library where this environment's copies of NVRTC, cuDNN and cuBLAS are. Nothing is loaded yet."""
    spec = importlib.util.find_spec("nvidia")
    for root in (spec and spec.submodule_search_locations) or ():
        for folder in sorted(Path(root).glob("*/lib")):
            _core.add_library_directory(str(folder))


_add_nvidia_wheels()

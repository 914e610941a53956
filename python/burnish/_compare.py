"""Finding where an engine departs from its model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _core
from ._build import load, open_model
from ._core import Comparison, Engine, Network
from ._samples import Samples, open_samples

if TYPE_CHECKING:
    import onnx


def compare(
    model: str | os.PathLike[str] | onnx.ModelProto | Network,
    engine: Engine | str | os.PathLike[str],
    inputs: Samples | None = None,
    *,
    weights: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    preprocess: str | None = None,
    tolerance: float | None = None,
) -> Comparison:
    """Gives the error of each layer and output of `engine`, against `model` in FP32 on the same device.

    Args:
        model, weights: As they were given to `build`.
        engine: An engine, or the path of one.
        inputs, preprocess: Samples, as `build` takes for `calibration`. The default is one random input.
        tolerance: The relative L2 error allowed. The default is the one that the engine was built to, or else 0.15 for
            "int8" and "fp8", and 0.01 for the other precisions.
    """
    loaded = engine if isinstance(engine, Engine) else load(engine)
    return _core.compare(open_model(model, weights), loaded, open_samples(inputs, preprocess), tolerance)

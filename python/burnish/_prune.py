"""Removing channels or weights from an ONNX model."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from . import _core
from ._build import ProgressCallback, progress_callback
from ._core import Error, PruneReport
from ._samples import Samples, open_samples

if TYPE_CHECKING:
    import onnx


def prune(
    model: str | os.PathLike[str] | onnx.ModelProto,
    output: str | os.PathLike[str],
    *,
    calibration: Samples,
    share: float = 0.0,
    sparsity: str | None = None,
    preprocess: str | None = None,
    progress: bool | ProgressCallback = True,
) -> PruneReport:
    """Writes a pruned copy of `model` to `output`, as ONNX, and reports its arithmetic, size and error.

    Args:
        model: The path of an ONNX model, or an `onnx.ModelProto`.
        calibration, preprocess: Real inputs of one size, as `build` takes them. The weights that remain are fitted to
            them, but for a tenth that measures the error.
        share: The part of the arithmetic to remove by dropping whole channels: 0.3 for 30%.
        sparsity: "2:4" also zeroes two of every four neighbouring weights.
        progress: As for `build`.
    """
    if sparsity not in (None, "2:4"):
        raise Error(f"unknown sparsity {sparsity!r}; expected '2:4' or None")
    if not isinstance(model, str | os.PathLike) and not hasattr(model, "SerializeToString"):
        raise Error(
            f"cannot prune a {type(model).__name__}: give the path of an ONNX model or an onnx.ModelProto, "
            "which torch.onnx.export makes of a PyTorch module"
        )
    source = model if isinstance(model, str | os.PathLike) else model.SerializeToString()
    samples = open_samples(calibration, preprocess)
    return _core.prune(source, output, share, sparsity is not None, samples, progress_callback(progress))

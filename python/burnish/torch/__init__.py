"""Converts PyTorch modules into engines. Importing it makes `torch.compile(backend="burnish")` work."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._build import ProgressCallback, Shapes
from .._core import Frames
from .._samples import Calibration, Samples, open_samples
from . import _compile
from ._conversion import Conversion
from ._hybrid import Fallback
from ._module import ConvertedModule

__all__ = ["ConvertedModule", "Fallback", "convert"]


def convert(
    module: torch.nn.Module | str | os.PathLike[str],
    examples: Sequence[Any] | Mapping[str, Any] | torch.Tensor,
    *,
    device: str | torch.device | None = None,
    precision: str | None = None,
    calibration: Samples | None = None,
    tolerance: float | None = None,
    preprocess: str | None = None,
    calibration_method: str = "auto",
    calibration_cache: str | os.PathLike[str] | None = None,
    shapes: Shapes | None = None,
    frames: Frames | None = None,
    fallback: bool = False,
    keep_fp32: str | Sequence[str] = (),
    workspace: int | None = None,
    time_budget: float | None = None,
    progress: bool | ProgressCallback = True,
) -> ConvertedModule:
    """Gives a module that computes what `module` does in eval mode, on an engine. `module` is left as it was.

    Args:
        module: An `nn.Module`, a `ScriptModule`, or the path of a TorchScript file.
        examples: Arguments for `forward`, as a list or a dict by name. They may be nested tuples, lists and dicts.
        device: Where the engine runs. The default is where the examples are.
        shapes: For each input name, one shape or (min, opt, max). An input left out has the example's shape, with a
            dynamic batch axis if the module allows it.
        frames: The result takes 8-bit video frames for one input. The examples are still what `module` takes.
        fallback: Whether operators that Burnish lacks run in PyTorch, between engines, rather than being an error.
            The result's `fallbacks` lists them.

    The other options are those of `burnish.build`.
    """
    conversion = Conversion(module, examples, device=device, shapes=shapes, frames=frames, fallback=fallback)
    samples = Calibration(open_samples(calibration, preprocess), tolerance, calibration_method, calibration_cache)
    return conversion.build(
        precision=precision,
        calibration=samples,
        keep_fp32=keep_fp32,
        workspace=workspace,
        time_budget=time_budget,
        progress=progress,
    )


_compile.register()

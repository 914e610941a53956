"""Building and loading engines."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._core import Engine, Error, Frames, Network
from ._samples import Calibration, Samples, open_samples

if TYPE_CHECKING:
    import onnx

Shape = tuple[int, ...]
Shapes = Mapping[str, Sequence[int] | Sequence[Sequence[int]]]
ProgressCallback = Callable[[str, int, int], object]


class ShapeRange(NamedTuple):
    min: Shape
    opt: Shape
    max: Shape


def parse_shapes(shapes: Shapes | None) -> dict[str, ShapeRange]:
    if shapes is not None and not isinstance(shapes, Mapping):
        raise Error(f"shapes= must be a dict by input name, such as {{'x': (1, 3, 224, 224)}}, but is {shapes!r}")
    return {name: _parse_range(name, value) for name, value in (shapes or {}).items()}


def _parse_range(name: str, value: Any) -> ShapeRange:
    try:
        ends = value if len(value) and hasattr(value[0], "__len__") else [value] * 3
        parsed = ShapeRange(*(tuple(map(operator.index, shape)) for shape in ends))
        if all(0 <= low <= opt <= high < 2**63 for low, opt, high in zip(*parsed, strict=True)):
            return parsed
    except (TypeError, ValueError):
        pass
    raise Error(
        f"shapes['{name}'] is {value!r}; expected a shape such as (1, 3, 224, 224), "
        "or three of one rank with min <= opt <= max"
    )


def progress_callback(progress: bool | ProgressCallback | None) -> ProgressCallback | None:
    if callable(progress):
        return progress
    return _core.progress_bar() if progress else None


def as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def open_model(model: Any, weights: str | os.PathLike[str] | Mapping[str, Any] | None) -> Network:
    if isinstance(model, str | os.PathLike):
        if not isinstance(weights, Mapping):
            return Network.from_file(model, weights)
        network = Network.from_file(model)
    elif isinstance(model, Network):
        network = model
    elif hasattr(model, "SerializeToString"):
        network = Network.from_onnx(model.SerializeToString(), {})
    else:
        raise Error(
            f"cannot build from a {type(model).__name__}: give the path of a model, an onnx.ModelProto or a "
            "burnish.Network, or use burnish.torch.convert for a PyTorch module"
        )
    return network if weights is None else network.with_weights(weights)


def build(
    model: str | os.PathLike[str] | onnx.ModelProto | Network,
    weights: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    device: str = "auto",
    precision: str | None = None,
    calibration: Samples | None = None,
    tolerance: float | None = None,
    preprocess: str | None = None,
    calibration_method: str = "auto",
    calibration_cache: str | os.PathLike[str] | None = None,
    shapes: Shapes | None = None,
    frames: Frames | None = None,
    outputs: str | Sequence[str] = (),
    keep_fp32: str | Sequence[str] = (),
    workspace: int | None = None,
    time_budget: float | None = None,
    progress: bool | ProgressCallback = True,
) -> Engine:
    """Optimises a model for one device.

    Args:
        model: The path of a model, an `onnx.ModelProto` or a `burnish.Network`.
        weights: A `.caffemodel` for a Caffe model. For an ONNX model, a `.wts` file or a `state_dict` that replaces
            all of its weights by name.
        device: "cpu", "cuda" or "cuda:N". "auto" is the first GPU, or the CPU where there is none.
        precision: "fp32", "tf32", "fp16", "bf16", "int8" or "fp8", the narrowest type to compute in, or "auto" for the
            fastest mix that keeps to `tolerance`. None keeps the model's own. Inputs and outputs keep their types.
        calibration: Real inputs, which "int8", "fp8" and "auto" need: an array, an iterable of inputs such as a
            `DataLoader`, or a folder. With "fp16" they show which layers come near its range.
        tolerance: The relative L2 error allowed in each output, on those inputs. The default is 0.01 for "auto", and
            0.15 for "int8" and "fp8". `math.inf` sets no limit, and checks nothing.
        preprocess: The recipe for a folder of images: "torchvision", "caffe" or "yolo", and any settings.
        calibration_method: "minmax", "percentile", "entropy" or "mse". "auto" measures which errs least.
        calibration_cache: A file that keeps what calibration found. Once written, it stands in for `calibration`.
        shapes: For each input name, one shape or (min, opt, max). An input left out keeps its dynamic axes.
        frames: Compiles an image recipe into the engine, which then takes 8-bit video frames.
        outputs: Any named tensors, to give instead of the model's own outputs.
        keep_fp32: Globs for the layers that stay in FP32 under a narrower precision.
        workspace: The most scratch memory that one step may use, in bytes.
        time_budget: The seconds that the build may take. Tuning stops early to keep to it.
        progress: Whether to show progress on standard error, or a function to call with (stage, done, total).
    """
    ranges = parse_shapes(shapes)
    return _core.build(
        open_model(model, weights),
        device=str(device),
        precision=precision,
        shapes=ranges,
        bounds={},
        frames=frames,
        outputs=as_list(outputs),
        keep_fp32=as_list(keep_fp32),
        workspace=workspace,
        time_budget=time_budget,
        progress=progress_callback(progress),
        calibration=Calibration(
            open_samples(calibration, preprocess), tolerance, calibration_method, calibration_cache
        ),
    )


def load(
    path: str | os.PathLike[str],
    *,
    device: str = "auto",
    replan: bool = True,
    discard_plans: bool = False,
    progress: bool | ProgressCallback = True,
) -> Engine:
    """Opens a file that `Engine.save` wrote.

    If it holds no plan that suits `device`, one is made; with `replan=False` that is an error instead.
    Saved plans hold GPU code. For a file that you would not run as a program, `discard_plans` drops them unread.
    """
    return _core.load(path, str(device), replan, discard_plans, progress_callback(progress))

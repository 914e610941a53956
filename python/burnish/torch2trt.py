"""torch2trt's interface, on Burnish: `from burnish.torch2trt import torch2trt, TRTModule`."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._build import Shape, parse_shapes
from ._core import Error
from ._samples import Calibration, open_samples
from .torch import ConvertedModule
from .torch._axes import plan_axes
from .torch._conversion import Conversion
from .torch._hybrid import Hybrid

__all__ = ["TRTModule", "torch2trt", "trt"]

_DLA_OPTIONS = ("default_device_type", "dla_core", "gpu_fallback", "device_types")


class trt:
    """The names of `tensorrt` that calls of `torch2trt` use."""

    class Logger(enum.IntEnum):
        INTERNAL_ERROR = 0
        ERROR = 1
        WARNING = 2
        INFO = 3
        VERBOSE = 4

    class CalibrationAlgoType(enum.IntEnum):
        LEGACY_CALIBRATION = 0
        ENTROPY_CALIBRATION = 1
        ENTROPY_CALIBRATION_2 = 2
        MINMAX_CALIBRATION = 3


_METHODS: dict[int | None, str] = {
    None: "auto",
    trt.CalibrationAlgoType.LEGACY_CALIBRATION: "percentile",
    trt.CalibrationAlgoType.ENTROPY_CALIBRATION: "entropy",
    trt.CalibrationAlgoType.ENTROPY_CALIBRATION_2: "entropy",
    trt.CalibrationAlgoType.MINMAX_CALIBRATION: "minmax",
}


class TRTModule(ConvertedModule):
    """Is called like the original module. `TRTModule().load_state_dict(state)` restores one that was saved."""

    _is_profiling = False

    @property
    def input_names(self) -> list[str]:
        self._require_program()
        program = self._program
        return program.input_names if isinstance(program, Hybrid) else [info.name for info in program.inputs]

    @property
    def output_names(self) -> list[str]:
        return list(self._outputs.names)

    def enable_profiling(self) -> None:
        """From now on, each call prints the time of every step."""
        if not self._is_profiling:
            self._is_profiling = True
            self.register_forward_pre_hook(_print_times, with_kwargs=True)


def _print_times(module: TRTModule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    for step in module.profile(*args, **kwargs):
        print(f"{' + '.join(step.layers) or step.tactic}: {step.microseconds / 1e3:.6f}ms")


def torch2trt(
    module: torch.nn.Module,
    inputs: Sequence[Any],
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    log_level: int = trt.Logger.ERROR,
    fp16_mode: bool = False,
    max_workspace_size: int | None = None,
    strict_type_constraints: bool = False,
    keep_network: bool = True,
    int8_mode: bool = False,
    int8_calib_dataset: Any = None,
    int8_calib_algorithm: int | None = None,
    use_onnx: bool = False,
    *,
    min_shapes: Any = None,
    opt_shapes: Any = None,
    max_shapes: Any = None,
    max_batch_size: int | None = None,
    int8_calib_batch_size: int = 1,
    onnx_opset: int | None = None,
    fallback: bool = False,
    tolerance: float | None = None,
    **others: Any,
) -> TRTModule:
    """Converts `module`, called with `inputs`, for the device that they are on.

    Args:
        input_names, output_names: Names for the engine's tensors, in flattened order.
        log_level: `trt.Logger.INFO` and `VERBOSE` show progress.
        fp16_mode: Whether to compute in FP16. Inputs and outputs keep their types.
        int8_mode: Whether to compute in INT8, calibrated on `int8_calib_dataset`, or else on `inputs`.
        int8_calib_algorithm: A `trt.CalibrationAlgoType`. By default, the one that errs least.
        tolerance: The relative L2 error that `int8_mode` keeps to, 0.15 by default.
        max_workspace_size: The most scratch memory that one step may use, in bytes.
        min_shapes, opt_shapes, max_shapes: A shape for each tensor, nested like `inputs` or in one list.
        max_batch_size: Limits the batch axis, which otherwise has no limit.
        fallback: Whether operators that Burnish lacks run in PyTorch.

    `strict_type_constraints`, `keep_network`, `use_onnx`, `onnx_opset` and `int8_calib_batch_size` choose among
    TensorRT's ways to the same result, and have no effect.
    """
    if dla := [name for name in others if name in _DLA_OPTIONS]:
        raise Error(f"{', '.join(dla)}: Burnish does not run on the DLA; leave its options out")
    if others:
        raise Error(f"torch2trt has no option {', '.join(others)}")
    if int8_calib_dataset is not None and not int8_mode:
        raise Error("int8_calib_dataset is given, but int8_mode is not")

    conversion = Conversion(module, inputs, fallback=fallback, input_names=input_names, output_names=output_names)
    lows, opts, highs = [
        _shapes_by_name(option, shapes, inputs, list(conversion.tensors))
        for option, shapes in (("min_shapes", min_shapes), ("opt_shapes", opt_shapes), ("max_shapes", max_shapes))
    ]
    if lows or opts or highs or max_batch_size is not None:
        ranges = _ranges(conversion.tensors, lows, opts, highs, max_batch_size)
        conversion.axes = plan_axes(conversion.tensors, parse_shapes(ranges))
    samples = [list(conversion.tensors.values())] if int8_calib_dataset is None else int8_calib_dataset
    method = _METHODS.get(int8_calib_algorithm, str(int8_calib_algorithm))
    return conversion.build(
        TRTModule,
        precision="int8" if int8_mode else "fp16" if fp16_mode else None,
        calibration=Calibration(open_samples(samples), tolerance, method)
        if int8_mode
        else Calibration(None, tolerance),
        workspace=max_workspace_size or None,
        progress=int(log_level) >= trt.Logger.INFO,
    )


def _shapes_by_name(option: str, shapes: Any, inputs: Any, names: list[str]) -> dict[str, Shape]:
    if shapes is None:
        return {}
    leaves, structure = pytree.tree_flatten(list(inputs))
    try:
        nested = structure.flatten_up_to(list(shapes))
        flat = [shape for shape, leaf in zip(nested, leaves, strict=True) if isinstance(leaf, torch.Tensor)]
    except (TypeError, ValueError):
        flat = shapes
    for candidate in (flat, shapes):
        try:
            return {name: tuple(map(int, shape)) for name, shape in zip(names, candidate, strict=True)}
        except (TypeError, ValueError):
            continue
    raise Error(f"{option} is {shapes!r}; expected a shape for each of {names}, such as [(1, 3, 224, 224)]")


def _ranges(
    tensors: Mapping[str, torch.Tensor],
    lows: Mapping[str, Shape],
    opts: Mapping[str, Shape],
    highs: Mapping[str, Shape],
    max_batch_size: int | None,
) -> dict[str, tuple[Shape, Shape, Shape]]:
    """What is not given is the example's shape, moved as little as the rest needs."""
    batch = next((tensor.shape[:1] for tensor in tensors.values() if tensor.ndim), None)
    ranges = {}
    for name, tensor in tensors.items():
        example = tuple(tensor.shape)
        if any(len(given.get(name, example)) != len(example) for given in (lows, opts, highs)):
            raise Error(f"the shapes given for '{name}' must have {len(example)} axes, like its example")
        raised = tuple(map(max, example, lows.get(name, example)))
        opt = opts.get(name) or tuple(map(min, raised, highs.get(name, raised)))
        low = lows.get(name, tuple(map(min, example, opt)))
        high = highs.get(name, tuple(map(max, example, opt)))
        if max_batch_size is not None and example[:1] == batch:
            if max_batch_size < opt[0]:
                raise Error(f"max_batch_size is {max_batch_size}, but '{name}' has a batch of {opt[0]}")
            low, high = low if lows else (1, *low[1:]), (max_batch_size, *high[1:])
        ranges[name] = (low, opt, high)
    return ranges

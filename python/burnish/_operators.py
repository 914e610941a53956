"""Custom operators that are written in Python."""

import numbers
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._core import Dimension, Error

Attributes = dict[str, Any]
Described = Sequence[tuple[Any, tuple[Any, ...]]]


class TensorSpec(NamedTuple):
    """A tensor's type and shape. A size is an `int`, or a `Dimension` if it follows a dynamic axis."""

    dtype: Any
    shape: Sequence[Any]


class CudaKernel(NamedTuple):
    """One launch of a kernel that Burnish compiles with NVRTC."""

    #: CUDA C++ that includes no header. It may use `half`, `bfloat16`, and `int8_t` to `uint64_t`.
    source: str
    #: The `__global__` function or template in it. It takes a pointer to each input and output, and then `arguments`.
    name: str
    #: Sizes belong here, not in `source`, so that a new shape compiles nothing.
    arguments: Sequence[int | float] = ()
    #: In blocks, along up to three axes. None is enough for a thread for each element of the first output.
    grid: int | Sequence[int] | None = None
    threads: int = 256
    shared_bytes: int = 0


def register_operator(
    name: str,
    shapes: Callable[..., TensorSpec | Sequence[TensorSpec]],
    *,
    attributes: Mapping[str, int | float | str | Sequence[int] | Sequence[float]] | None = None,
    cpu: Callable[..., Any] | None = None,
    cuda_kernels: Callable[..., CudaKernel | Sequence[CudaKernel]] | None = None,
    cuda_enqueue: Callable[..., object] | None = None,
) -> None:
    """Makes an operator known to the whole process. Each function also gets every attribute by keyword.

    Args:
        name: "domain.Type" for ONNX, or "namespace.name" for PyTorch.
        shapes: Takes a `TensorSpec` for each input, and gives one for each output.
        attributes: Every attribute that a node may have, with its default, which also gives its type.
        cpu: Takes a NumPy array for each input, and gives one for each output.
        cuda_kernels: Takes a `TensorSpec` for each input and then each output, and gives the kernels to run.
        cuda_enqueue: The alternative: takes a DLPack tensor for each input and then each output, and `stream=`, a
            CUDA stream's handle. What it enqueues there is recorded and replayed, so it must not wait or allocate.
    """
    _core.register_operator(
        name,
        {key: _attribute(key, value) for key, value in (attributes or {}).items()},
        _adapt_shapes(shapes),
        cpu and _adapt_cpu(cpu),
        cuda_kernels and _adapt_kernels(cuda_kernels),
        cuda_enqueue and (lambda tensors, stream, settings: cuda_enqueue(*tensors, stream=stream, **settings)),
    )


def _number(value: Any) -> int | float:
    return operator.index(value) if isinstance(value, numbers.Integral) else float(value)


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return value
    try:
        return _number(value) if isinstance(value, numbers.Real) else [_number(item) for item in value]
    except (TypeError, ValueError):
        raise Error(f"attribute '{name}' is {value!r}, but must be a number, a string or a list of numbers") from None


def _each(result: Any, kind: type) -> Sequence[Any]:
    results = [result] if isinstance(result, kind) else result
    if not isinstance(results, list | tuple) or not all(isinstance(item, kind) for item in results):
        raise Error(f"expected a burnish.{kind.__name__} or a list of them, but got {result!r}")
    return results


def _adapt_shapes(rule: Callable[..., Any]) -> Callable[..., Any]:
    def shapes(inputs: Described, attributes: Attributes) -> Any:
        return [
            (
                spec.dtype if isinstance(spec.dtype, str) else np.dtype(spec.dtype).name,
                [size if isinstance(size, Dimension) else Dimension(operator.index(size)) for size in spec.shape],
            )
            for spec in _each(rule(*map(TensorSpec._make, inputs), **attributes), TensorSpec)
        ]

    return shapes


def _adapt_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    def cpu(inputs: Sequence[Any], outputs: Described, attributes: Attributes) -> Any:
        result = function(*inputs, **attributes)
        arrays = [np.asarray(item) for item in (result if isinstance(result, list | tuple) else [result])]
        if len(arrays) != len(outputs):
            raise Error(f"it gave {len(arrays)} outputs, but its shape rule gives {len(outputs)}")
        for index, (array, (dtype, shape)) in enumerate(zip(arrays, outputs, strict=True)):
            # NumPy widens floats readily, so any will do for another.
            same_type = array.dtype == dtype or ("float" in array.dtype.name and "float" in str(dtype))
            if array.shape != shape or not same_type:
                raise Error(f"output {index} is {array.dtype} {array.shape}, but its shape rule gives {dtype} {shape}")
        return arrays

    return cpu


def _adapt_kernels(function: Callable[..., Any]) -> Callable[..., Any]:
    def plain(kernel: CudaKernel) -> CudaKernel:
        grid = None
        if kernel.grid is not None:
            sizes = np.atleast_1d(kernel.grid).tolist()
            if len(sizes) > 3:
                raise Error(f"a grid has at most 3 axes, but this is {kernel.grid}")
            grid = [operator.index(size) for size in (*sizes, 1, 1, 1)][:3]
        return kernel._replace(arguments=[_number(argument) for argument in kernel.arguments], grid=grid)

    def kernels(inputs: Described, outputs: Described, attributes: Attributes) -> Any:
        specs = map(TensorSpec._make, (*inputs, *outputs))
        return [plain(kernel) for kernel in _each(function(*specs, **attributes), CudaKernel)]

    return kernels

"""Burnish behind ONNX's backend interface, `onnx.backend.base.Backend`. The module itself serves as the backend."""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.backend import base

from ._build import build
from ._core import Engine, Error, devices

__all__ = [
    "Backend",
    "BackendRep",
    "build_time_inputs",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

MAX_ENGINES = 8

# The inputs of each operator that hold shapes, axes and the like, which must be known when building.
_BUILD_TIME_INPUTS = {
    "AffineGrid": [1],
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "ConstantOfShape": [0],
    "CumProd": [1],
    "CumSum": [1],
    "DFT": [1, 2],
    "Dropout": [2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "If": [0],
    "MaxUnpool": [2],
    "MelWeightMatrix": [0, 1, 2, 3, 4],
    "NonMaxSuppression": [3],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "STFT": [1, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Unpack": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
} | {
    f"Reduce{kind}": [1]
    for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
}


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Each node after those of its subgraphs."""
    for node in graph.node:
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g)
        yield node


def _fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    constants = {tensor.name for tensor in graph.initializer}
    return [port for port in graph.input if port.name not in constants]


def build_time_inputs(model: onnx.ModelProto) -> list[str]:
    """The inputs whose values decide a shape, an axis or a branch, and so become constants of the engine."""
    graph = (onnx.inliner.inline_local_functions(model) if model.functions else model).graph
    needed: set[str] = set()
    for node in reversed(list(_all_nodes(graph))):
        positions = _BUILD_TIME_INPUTS.get(node.op_type, ())
        needed.update(name for i, name in enumerate(node.input) if i in positions)
        # An optional input or output that is left out has the empty name, which links nothing.
        if node.op_type not in ("Shape", "Size") and needed.intersection(filter(None, node.output)):
            needed.update(node.input)
            needed.update(port.name for attribute in node.attribute for port in attribute.g.output)
    return [port.name for port in _fed_inputs(graph) if port.name in needed]


def _to_array(value: Any) -> NDArray[Any]:
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _by_name(names: Sequence[str], inputs: Any) -> dict[str, Any]:
    if isinstance(inputs, Mapping):
        if inputs.keys() != set(names):
            raise Error(f"the inputs are {list(names)}, but {list(inputs)} were given")
        return dict(inputs)
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise Error(f"the inputs are {list(names)}, but the number of values given is {len(values)}")
    return dict(zip(names, values, strict=True))


def _serialized_constant(port: onnx.ValueInfoProto, value: Any) -> bytes:
    """The engine never sees this input, so it is checked against its declaration here."""
    tensor, declared = numpy_helper.from_array(_to_array(value), port.name), port.type.tensor_type
    sizes = declared.shape.dim
    fits = not declared.HasField("shape") or (
        len(sizes) == len(tensor.dims)
        and all(size.dim_value <= 0 or size.dim_value == given for size, given in zip(sizes, tensor.dims, strict=True))
    )
    if tensor.data_type != declared.elem_type or not fits:
        raise Error(
            f"input '{port.name}' is {onnx.TensorProto.DataType.Name(tensor.data_type)} of shape {list(tensor.dims)}, "
            f"but the model declares {helper.printable_value_info(port)}"
        )
    return tensor.SerializeToString()


def _build_with(model: onnx.ModelProto, options: Mapping[str, Any], *constants: bytes) -> Engine:
    model = copy.deepcopy(model)
    model.graph.initializer.extend(map(onnx.TensorProto.FromString, constants))
    return build(model, **options)


class BackendRep(base.BackendRep):
    """A prepared model. It keeps an engine for each of the latest `MAX_ENGINES` sets of build-time inputs' values."""

    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        ports, fixed = _fed_inputs(model.graph), build_time_inputs(model)
        self._names = [port.name for port in ports]
        self._fixed = {port.name: port for port in ports if port.name in fixed}
        if fixed:
            # Engines are built later, when the caller may have changed its model.
            snapshot = copy.deepcopy(model)
            self._engine = functools.lru_cache(MAX_ENGINES)(functools.partial(_build_with, snapshot, options))
        else:
            self._only_engine = build(model, **options)

    def engine_for(self, inputs: Any) -> Engine:
        """The engine that `run` uses for these inputs. It takes all but the build-time ones."""
        feeds = _by_name(self._names, inputs)
        if not self._fixed:
            return self._only_engine
        return self._engine(*(_serialized_constant(port, feeds[name]) for name, port in self._fixed.items()))

    def run(self, inputs: Any) -> tuple[Any, ...]:
        """Takes a list in the model's order, a dict by name, or one array. The result is indexed by place or name."""
        feeds = _by_name(self._names, inputs)
        engine = self.engine_for(feeds)
        results = engine.run({name: _to_array(value) for name, value in feeds.items() if name not in self._fixed})
        names = [port.name for port in engine.outputs]
        return base.namedtupledict("Outputs", names)(*(results[name] for name in names))


class Backend(base.Backend):
    """Devices are "CPU", "CUDA" or "CUDA:N". Other keyword arguments are those of `burnish.build`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether this machine has the device."""
        if re.fullmatch(r"CUDA(:[0-9]+)?", device):
            return f"cuda:{base.Device(device).device_id}" in devices()
        return device == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
        """Whether `prepare` succeeds. A model with build-time inputs may still be refused when it is run."""
        try:
            cls.prepare(model, device, **options)
        except Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        """Builds the engine, unless that has to wait for the values of build-time inputs."""
        if not cls.supports_device(device):
            raise Error(
                f'there is no device \'{device}\': expected "CPU", or "CUDA" or "CUDA:N" for a GPU that is present'
            )
        # ONNX's test runner passes on the tolerances that it will compare with.
        options = {key: value for key, value in options.items() if key not in ("rtol", "atol")}
        return BackendRep(model, {"device": device.lower(), "progress": False} | options)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        *,
        opset_version: int | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, by default in the newest opset. `outputs_info` is not needed, since types are inferred."""
        named = _by_name([name for name in node.input if name], inputs)
        feeds = {name: _to_array(value) for name, value in named.items()}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opsets = {node.domain: 1, "": opset_version or onnx.defs.onnx_opset_version()}
        model = helper.make_model(
            helper.make_graph([node], node.op_type, ports, outputs),
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        )
        return cls.run_model(model, feeds, device, **options)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

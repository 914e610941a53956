"""Exports `torch.library` operators as ONNX nodes, which the importer looks up among the registered ones."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import onnx_ir as ir
import torch
from torch._ops import OpOverload
from torch.onnx._internal.exporter import _core as onnx_exporter
from torch.onnx._internal.exporter import _registration

from .._core import Error, registered_operators


def registered() -> Iterator[OpOverload]:
    """PyTorch's operators that have the name of a custom one of Burnish's."""
    for name in registered_operators():
        namespace, _, short = name.partition(".")
        if namespace.isidentifier() and short.isidentifier():
            packet = getattr(getattr(torch.ops, namespace), short, None)
            if isinstance(packet, torch._ops.OpOverloadPacket):
                yield from (getattr(packet, overload) for overload in packet.overloads())


def unknown(graph: torch.fx.Graph, registry: _registration.ONNXRegistry) -> list[OpOverload]:
    """The operators that users defined and nothing translates. The exporter would stop at the first."""
    targets = dict.fromkeys(node.target for node in graph.nodes if isinstance(node.target, OpOverload))
    ours = ("aten", "prims", "onnx", "onnx_symbolic")
    return [target for target in targets if target.namespace not in ours and not registry.is_registered(target)]


def teach(registry: _registration.ONNXRegistry, operators: Iterable[OpOverload]) -> None:
    for operator in operators:
        if not any(known.is_custom for known in registry.get_decomps(operator)):
            registry.register_op(operator, _translation(operator))


def _translation(operator: OpOverload) -> Callable[..., Any]:
    """Tensors become the inputs, in order, and the other arguments attributes. Those that are None are left out."""
    schema = operator._schema
    name = schema.name.partition("::")[2]

    def translate(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip((argument.name for argument in schema.arguments), args, strict=False)) | kwargs
        inputs: list[ir.Value | None] = []
        attributes = []
        for argument in schema.arguments:
            value = given.get(argument.name, argument.default_value)
            if "Tensor" in str(argument.type):
                inputs += value if isinstance(value, list | tuple) else [value]
            elif value is not None:
                attributes.append(_attribute(schema.name, argument, value))
        if not schema.returns or any(str(result.type) != "Tensor" for result in schema.returns):
            raise Error(f"the custom operator {schema.name} must return a tensor, or a tuple of tensors")
        node = ir.Node(operator.namespace, name, inputs, attributes, num_outputs=len(schema.returns))
        onnx_exporter.current_tracer.nodes.append(node)
        return node.outputs[0] if len(node.outputs) == 1 else tuple(node.outputs)

    return translate


def _attribute(operator: str, argument: torch.Argument, value: Any) -> ir.Attr:
    is_list = isinstance(value, list | tuple)
    items = value if is_list else [value]
    if isinstance(value, str):
        return ir.AttrString(argument.name, value)
    if not all(isinstance(item, int | float) for item in items):
        raise Error(f"argument '{argument.name}' of {operator} must be a fixed number or string, or a list of numbers")
    if "float" in str(argument.type) or any(isinstance(item, float) for item in items):
        return ir.AttrFloat32s(argument.name, items) if is_list else ir.AttrFloat32(argument.name, value)
    whole = [int(item) for item in items]
    return ir.AttrInt64s(argument.name, whole) if is_list else ir.AttrInt64(argument.name, whole[0])

"""Exports an `nn.Module` through torch.export."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import NameFixPass
from onnxscript import version_converter
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.onnx._internal.exporter import _core as onnx_exporter
from torch.onnx._internal.exporter import _ir_passes, _registration

from .._core import Error
from . import _custom
from ._axes import Axes, DynamicAxis, Function, agree, samples
from ._guards import RangeFinder
from ._onnx import DOMAIN, OPSET, Exported, Symbol, hand_over, key_list, state_error
from ._signature import FlatModule
from ._translations import TRANSLATIONS
from ._vision import exportable_nms

_SCOPES = "pkg.torch.onnx.name_scopes"


@dataclass(frozen=True)
class Traced:
    """A module as a graph of operators that change nothing in place."""

    program: torch.export.ExportedProgram
    inputs: dict[str, Node]
    axes: Axes
    symbols: dict[DynamicAxis, Symbol]

    @functools.cached_property
    def weights(self) -> dict[Node, tuple[str, torch.Tensor]]:
        state = {**self.program.state_dict, **self.program.constants}
        pairs = zip(
            self.program.graph.find_nodes(op="placeholder"), self.program.graph_signature.input_specs, strict=True
        )
        return {
            node: (spec.target.removeprefix(FlatModule.PREFIX), state[spec.target])
            for node, spec in pairs
            if spec.target in state
        }

    @functools.cached_property
    def keys(self) -> dict[str, torch.Tensor]:
        """The module's `state_dict`."""
        return {name.removeprefix(FlatModule.PREFIX): tensor for name, tensor in self.program.state_dict.items()}

    @property
    def outputs(self) -> list[Node]:
        pairs = zip(self.program.graph.output_node().args[0], self.program.graph_signature.output_specs, strict=True)
        return [node for node, spec in pairs if spec.kind == OutputKind.USER_OUTPUT]

    @property
    def changes_inputs(self) -> bool:
        return bool(self.program.graph_signature.user_inputs_to_mutate)

    def describe_inputs(self) -> list[Any]:
        """The name, type and sizes of each, with a Symbol for a size that varies."""
        symbols = {(axis.input, axis.index): symbol for axis, symbol in self.symbols.items()}
        return [
            (name, self.inputs[name].meta["val"].dtype, [symbols.get((name, i), size) for i, size in enumerate(shape)])
            for name, shape in self.axes.shapes.items()
        ]


@contextlib.contextmanager
def _in_eval_mode(module: torch.nn.Module) -> Iterator[None]:
    """Afterwards every attribute is as it was, including any that `forward` sets, and so are the hooks."""
    saved = [(each, dict(vars(each))) for each in module.modules()]
    # Some libraries install hooks at the first call, and set an attribute so as not to do it twice.
    tables = [(table, table.copy()) for _, each in saved for name, table in each.items() if _is_hook_table(name, table)]
    try:
        # An override of train() may change weights, so it is not called.
        for each, _ in saved:
            each.training = False
        yield
    finally:
        for each, attributes in saved:
            vars(each).clear()
            vars(each).update(attributes)
        for table, entries in tables:
            table.clear()
            table.update(entries)


def _is_hook_table(name: str, value: Any) -> bool:
    return name.startswith("_forward_") and isinstance(value, dict)


def trace(flat: torch.nn.Module, examples: Mapping[str, torch.Tensor], axes: Axes) -> Traced:
    with _in_eval_mode(flat):
        return _trace(flat, examples, axes)


def _trace(flat: torch.nn.Module, examples: Mapping[str, torch.Tensor], axes: Axes) -> Traced:
    # Export takes a size of 0 or 1 for a constant.
    inputs = samples(examples, axes.shapes_at({axis: max(axis.opt, 2) for axis in axes.dynamic}))
    dynamic = tuple(
        {axis.index: torch.export.Dim.AUTO for axis in axes.dynamic if axis.input == name} for name in examples
    )
    if isinstance(flat, FlatModule):
        flat.forget_outputs()
    with exportable_nms():
        program = torch.export.export(flat, tuple(inputs), dynamic_shapes=(dynamic,), strict=False)
    # Decomposing may assume more about the sizes, so it comes before the search for their ranges.
    program = onnx_exporter._prepare_exported_program_for_export(program, registry=_registry())
    _refuse_state(program)

    placeholders = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    nodes = dict(zip(examples, (placeholders[name] for name in program.graph_signature.user_inputs), strict=True))
    run = _runner(program)
    symbols = RangeFinder(
        axes,
        {axis: nodes[axis.input].meta["val"].shape[axis.index] for axis in axes.dynamic},
        lambda shapes: agree(flat, run, samples(examples, shapes)),
    ).symbols()
    return Traced(program, nodes, axes, symbols)


def export(traced: Traced, flat: FlatModule) -> Exported:
    registry = _registry(traced.program.graph)
    model = onnx_exporter._exported_program_to_onnx_program(traced.program, registry=registry).model
    _finish(model, list(traced.inputs), flat.outputs().names, {key: FlatModule.PREFIX + key for key in traced.keys})
    examples = {name: node.meta["val"] for name, node in traced.inputs.items()}
    return hand_over(*_split_weights(model), examples, traced.axes, traced.symbols)


def export_part(
    traced: Traced, inputs: Sequence[Node], weights: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[Node]
) -> Exported:
    """`nodes`, in order, compute `outputs` from `inputs` and `weights`."""
    graph = torch.fx.Graph()
    copies = {}
    for node in (*inputs, *weights):
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = node.meta
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in outputs])

    model = ir.Model(ir.Graph([], [], nodes=[], name="part"), ir_version=10)
    onnx_exporter._translate_fx_graph(
        graph, model, graph_like=model.graph, owned_graphs={}, lower="at_conversion", registry=_registry()
    )
    _ir_passes.add_opset_imports(model)
    for node in reversed(weights):
        weight = model.graph.inputs.pop()
        weight.name, tensor = traced.weights[node]
        weight.const_value = onnx_exporter.TorchTensor(tensor, weight.name)
        model.graph.register_initializer(weight)
    keys = {name: name for name in model.graph.initializers if name in traced.keys}
    _finish(model, [node.name for node in inputs], [f"output.{node.name}" for node in outputs], keys)
    examples = {node.name: node.meta["val"] for node in inputs}
    return hand_over(*_split_weights(model), examples, *_axes_of(examples, traced))


def _axes_of(tensors: Mapping[str, torch.Tensor], traced: Traced) -> tuple[Axes, dict[DynamicAxis, Symbol]]:
    """For tensors from inside the graph. A size that is a formula of the module's own gets a symbol to itself."""
    roots = {traced.inputs[axis.input].meta["val"].shape[axis.index].node.expr: axis for axis in traced.symbols}
    known = {root: traced.symbols[axis] for root, axis in roots.items()}
    shapes, symbols = {}, {}
    for name, tensor in tensors.items():
        shape = []
        for index, size in enumerate(tensor.shape):
            if isinstance(size, torch.SymInt) and not (formula := size.node.expr).is_number:
                size = int(formula.subs({root: axis.opt for root, axis in roots.items()}))
                symbols[DynamicAxis(name, index, size)] = known.setdefault(formula, Symbol(f"{name}_{index}", 0, None))
            shape.append(int(size))
        shapes[name] = tuple(shape)
    return Axes(shapes, list(symbols)), symbols


def _refuse_state(program: torch.export.ExportedProgram) -> None:
    kinds = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)
    changed = [spec.target for spec in program.graph_signature.output_specs if spec.kind in kinds]
    if changed:
        raise state_error([name.removeprefix(FlatModule.PREFIX) for name in changed])


def _runner(program: torch.export.ExportedProgram) -> Function:
    """Runs the program's graph as ONNX would, with none of its checks on sizes."""
    signature = program.graph_signature
    state = {**program.state_dict, **program.constants}

    def run(*inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        given = iter(inputs)
        results = program.graph_module(
            *(
                next(given) if spec.kind == InputKind.USER_INPUT else state[spec.target]
                for spec in signature.input_specs
            )
        )
        pairs = zip(signature.output_specs, results, strict=True)
        return [result for spec, result in pairs if spec.kind == OutputKind.USER_OUTPUT]

    return run


def _registry(graph: torch.fx.Graph | None = None) -> _registration.ONNXRegistry:
    registry = _shared_registry()
    _custom.teach(registry, [*_custom.registered(), *(_custom.unknown(graph, registry) if graph else [])])
    return registry


@functools.cache
def _shared_registry() -> _registration.ONNXRegistry:
    registry = _registration.ONNXRegistry.from_torchlib(opset_version=OPSET)
    for operator, translate in (_adaptive_pools() | TRANSLATIONS).items():
        registry.register_op(operator, translate)
    return registry


def _adaptive_pools() -> dict[Any, Callable[..., Any]]:
    def emit(operator: str, x: ir.Value, output_size: Sequence[Any]) -> ir.Value:
        if not all(isinstance(size, int) for size in output_size):
            raise Error("adaptive pooling needs a fixed output size, but here it follows a dynamic axis")
        node = ir.Node(DOMAIN, operator, [x], [ir.AttrInt64s("output_size", output_size)])
        onnx_exporter.current_tracer.nodes.append(node)
        return node.outputs[0]

    def average(x: Any, output_size: Any) -> Any:
        return emit("AdaptiveAvgPool", x, output_size)

    def maximum(x: Any, output_size: Any) -> Any:
        # The importer lacks the second, and says so if the module uses the indices.
        return emit("AdaptiveMaxPool", x, output_size), emit("AdaptiveMaxPoolIndices", x, output_size)

    return {
        getattr(torch.ops.aten, f"adaptive_{kind}_pool{rank}d").default: translate
        for kind, translate in (("avg", average), ("max", maximum))
        for rank in (1, 2, 3)
    }


def _finish(model: ir.Model, input_names: Sequence[str], output_names: Sequence[str], keys: Mapping[str, str]) -> None:
    """Gives inputs, outputs, weights and layers the names that the module's author knows. `keys` has the present name
    for each key of the `state_dict`."""
    # The version stays the same, but this also inlines functions and drops what is unused.
    version_converter.convert_version(model, OPSET, fallback=True)
    graph = model.graph
    keyed = {key: graph.initializers.get(name) for key, name in keys.items()}
    for node in graph:
        # The importer names layers from this list of ever longer module paths.
        if scopes := node.metadata_props.get(_SCOPES):
            node.metadata_props[_SCOPES] = re.sub(r"'module(\.|(?='))", "'", scopes)
    for value, name in zip(graph.inputs, input_names, strict=True):
        value.name = name
    # A tensor may be returned twice, or be an input or a weight, so each output gets a value of its own.
    for index, name in enumerate(output_names):
        source = graph.outputs[index]
        graph.outputs[index] = ir.Value(name=name, type=source.type)
        graph.append(ir.Node("", "Identity", [source], outputs=[graph.outputs[index]], name=name))
    for weight in list(graph.initializers.values()):
        name = weight.name.removeprefix(FlatModule.PREFIX)
        if name not in graph.initializers:
            weight.name = name
    NameFixPass()(model)
    model.metadata_props.update(key_list({key: "" if value is None else value.name for key, value in keyed.items()}))


def _split_weights(model: ir.Model) -> tuple[onnx.ModelProto, dict[str, torch.Tensor]]:
    """Keeps the weights out of protobuf, which would copy them twice and holds at most 2 GB."""
    weights = {}
    for name, value in list(model.graph.initializers.items()):
        tensor = getattr(value.const_value, "raw", None)
        if isinstance(tensor, torch.Tensor):
            weights[name] = tensor
            del model.graph.initializers[name]
    return ir.to_proto(model), weights

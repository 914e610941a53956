"""Exports TorchScript through PyTorch's older ONNX exporter. That keeps no record of what it assumed about sizes, so
the result is run against the module at other sizes."""

import contextlib
import copy
import functools
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx
import torch

from .. import _core
from .._core import Error
from ._axes import Axes, DynamicAxis, agree, samples
from ._onnx import DOMAIN, OPSET, Exported, Symbol, first_success, hand_over, key_list, size_error, state_error
from ._signature import FlatModule


def require_torchscript() -> None:
    if not hasattr(torch.jit, "script"):
        raise Error(
            f"this needs TorchScript, which PyTorch {torch.__version__} no longer has; install 'torch==2.11.*', "
            "or give the nn.Module to burnish.torch.convert"
        )


def private_copy(
    source: torch.jit.ScriptModule | str | os.PathLike[str], device: str | torch.device = "cpu"
) -> torch.jit.ScriptModule:
    """A copy in eval mode, since running the module is the only way to learn whether that changes it."""
    require_torchscript()
    if isinstance(source, torch.jit.ScriptModule):
        return copy.deepcopy(source).eval()
    try:
        return torch.jit.load(source, map_location=device).eval()
    except (RuntimeError, ValueError) as error:
        raise Error(f"cannot read '{os.fspath(source)}' as TorchScript: {str(error).splitlines()[0]}") from error


def export(
    traced: torch.jit.ScriptModule, flat: FlatModule, examples: Mapping[str, torch.Tensor], axes: Axes
) -> Exported:
    for kind in ("aten::avg_pool2d", "aten::avg_pool3d"):
        if not all(node.inputsAt(6).node().mustBeNone() for node in traced.graph.findAllNodes(kind)):
            raise Error("the TorchScript exporter ignores a pool's divisor_override; convert the nn.Module instead")
    return first_success(lambda attempt: _export(traced, flat, examples, attempt), axes)


def flatten(flat: FlatModule, examples: Mapping[str, torch.Tensor], axes: Axes) -> torch.jit.ScriptModule:
    """One graph in eval mode, with flat inputs and outputs. Tracing a call to TorchScript keeps its control flow."""
    state = {name: buffer.clone() for name, buffer in flat.named_buffers()}
    traced = torch.jit.trace(flat.eval(), tuple(samples(examples, axes.shapes)), check_trace=False)
    torch._C._jit_pass_inline(traced.graph)
    _leave_training_mode(traced.graph)
    for name, buffer in traced.named_buffers():
        buffer.copy_(state[name])

    changed = [node.s("name") for node in traced.graph.findAllNodes("prim::SetAttr") if _is_unconditional(node)]
    interpret(traced, *samples(examples, axes.shapes))
    changed += [
        name.removeprefix(FlatModule.PREFIX)
        for name, buffer in traced.named_buffers()
        if not torch.allclose(buffer, state[name], rtol=0, atol=0, equal_nan=True)
    ]
    if changed:
        raise state_error(sorted(set(changed)))
    return traced


def interpret(module: torch.nn.Module, *arguments: Any) -> Any:
    """Runs TorchScript operator by operator. Its second call would otherwise spend seconds on compiling."""
    with torch.jit.optimized_execution(False):
        return module(*arguments)


class Exportable(torch.nn.Module):
    """torch.export refuses a ScriptModule and its parameters, but follows a call into one that is frozen."""

    def __init__(self, traced: torch.jit.ScriptModule) -> None:
        super().__init__()
        self.module = torch.jit.freeze(traced, optimize_numerics=False)

    def forward(self, *tensors: torch.Tensor) -> Any:
        return interpret(self.module, *tensors)


def _is_unconditional(node: Any) -> bool:
    return node.owningBlock().owningNode() is None


def _leave_training_mode(graph: Any) -> None:
    """A module that was traced in training mode has that mode as constants in its graph."""
    for node in list(graph.nodes()):
        inputs = list(node.inputs())
        if node.kind().startswith("aten::") and "dropout" in node.kind():
            _switch_off(graph, node, 2)
        elif node.kind() == "aten::batch_norm" and not inputs[3].node().mustBeNone():
            _switch_off(graph, node, 5)
        elif node.kind() == "aten::add_" and not node.hasUses():
            counter = inputs[0].node()
            if counter.kind() == "prim::GetAttr" and counter.s("name") == "num_batches_tracked":
                node.destroy()


def _switch_off(graph: Any, node: Any, position: int) -> None:
    with graph.insert_point_guard(node):
        node.replaceInput(position, graph.insertConstant(False))


def _export(
    traced: torch.jit.ScriptModule, flat: FlatModule, examples: Mapping[str, torch.Tensor], axes: Axes
) -> Exported:
    symbols = _symbols(axes.dynamic)
    file = io.BytesIO()
    with _adaptive_pools():
        torch.onnx.export(
            traced,
            tuple(samples(examples, axes.shapes)),
            file,
            dynamo=False,
            opset_version=OPSET,
            do_constant_folding=False,
            input_names=list(examples),
            output_names=flat.outputs().names,
            dynamic_axes={
                name: {axis.index: symbol.name for axis, symbol in symbols.items() if axis.input == name}
                for name in examples
            },
        )
    model = onnx.load_from_string(file.getvalue())
    for node in model.graph.node:
        node.name = node.name.removeprefix("/module")
    keys = {name.removeprefix(FlatModule.PREFIX): name for name in traced.state_dict()}
    onnx.helper.set_model_props(model, key_list(keys))
    exported = hand_over(model, {}, examples, axes, symbols)
    if axes.dynamic:
        _check_other_sizes(traced, exported, examples, axes)
    return exported


def _symbols(axes: Sequence[DynamicAxis]) -> dict[DynamicAxis, Symbol]:
    """Leading axes with the same range are one batch. Any other axis varies by itself."""
    batch = next(((axis.min, axis.max) for axis in axes if axis.index == 0), None)
    return {
        axis: Symbol(
            "batch" if axis.index == 0 and (axis.min, axis.max) == batch else f"{axis.input}_{axis.index}",
            axis.min,
            axis.max,
        )
        for axis in axes
    }


def _check_other_sizes(
    traced: torch.jit.ScriptModule, exported: Exported, examples: Mapping[str, torch.Tensor], axes: Axes
) -> None:
    engine = _core.build(exported.network, "cpu", "fp32", exported.shapes, exported.bounds, [], [], None, None)

    def run(*inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        return list(engine.run({name: tensor.cpu() for name, tensor in zip(examples, inputs, strict=True)}).values())

    for sizes in (
        {axis: axis.min for axis in axes.dynamic},
        {axis: axis.max or axis.opt + 1 for axis in axes.dynamic},
    ):
        shapes = axes.shapes_at(sizes)
        if shapes != axes.shapes and not agree(functools.partial(interpret, traced), run, samples(examples, shapes)):
            raise size_error(shapes)


@contextlib.contextmanager
def _adaptive_pools() -> Iterator[None]:
    def emit(graph: Any, operator: str, x: Any, output_size: Any) -> Any:
        sizes = torch.onnx.symbolic_helper._parse_arg(output_size, "is")
        result = graph.op(f"{DOMAIN}::{operator}", x, output_size_i=sizes)
        # The exporter needs the rank to translate what follows.
        if (shape := x.type().varyingSizes()) is not None:
            result.setType(x.type().with_sizes([*shape[: -len(sizes)], *sizes]))
        return result

    def average(graph: Any, x: Any, output_size: Any) -> Any:
        return emit(graph, "AdaptiveAvgPool", x, output_size)

    def maximum(graph: Any, x: Any, output_size: Any) -> Any:
        return emit(graph, "AdaptiveMaxPool", x, output_size), emit(graph, "AdaptiveMaxPoolIndices", x, output_size)

    with contextlib.ExitStack() as registered:
        for kind, translate in (("avg", average), ("max", maximum)):
            for rank in (1, 2, 3):
                name = f"aten::adaptive_{kind}_pool{rank}d"
                torch.onnx.register_custom_op_symbolic(name, translate, OPSET)
                registered.callback(torch.onnx.unregister_custom_op_symbolic, name, OPSET)
        yield

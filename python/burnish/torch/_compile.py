"""The backend for `torch.compile`.

Dynamo hands weights and sizes to a graph as arguments, and reuses the graph for every module of the same class. An
engine holds its weights, so each set of weights gets its own, which is built again when they change.
"""

import importlib.metadata
import operator
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._core import Error
from ._axes import Axes, DynamicAxis
from ._conversion import Conversion, check_options, log

_NAME = "burnish"
_OPTIONS = ("precision", "keep_fp32", "workspace", "time_budget", "progress")
_version_of = operator.attrgetter("_version")


def register() -> None:
    # Dynamo registers an installed entry point itself, and refuses a second registration.
    if not importlib.metadata.entry_points(group="torch_dynamo_backends", name=_NAME):
        torch._dynamo.register_backend(backend, name=_NAME)


def backend(
    graph: torch.fx.GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` may hold `convert`'s precision, keep_fp32, workspace, time_budget and progress."""
    options = dict(options or {})
    if unknown := [name for name in options if name not in _OPTIONS] + ([f"mode={mode}"] if mode else []):
        raise Error(f"the Burnish backend does not take {', '.join(unknown)}; its options are {', '.join(_OPTIONS)}")
    if options.get("precision") in ("int8", "fp8", "auto"):
        raise Error(f"precision '{options['precision']}' needs samples; use burnish.torch.convert with calibration=")
    check_options(options.get("precision"))
    return _CompiledGraph(graph, examples, options)


class _Bound(torch.nn.Module):
    """The graph as a module, which holds the weights and reads dynamic sizes from its inputs."""

    def __init__(self, compiled: "_CompiledGraph", arguments: Sequence[Any]) -> None:
        super().__init__()
        self._compiled = compiled
        self.graph = compiled.graph
        self._numbers = {position: arguments[position] for position in compiled.numbers}
        for position in compiled.weights:
            self.register_buffer(f"weight_{position}", arguments[position].detach())

    def forward(self, *inputs: torch.Tensor) -> Any:
        compiled = self._compiled
        arguments = self._numbers | dict(zip(compiled.inputs, inputs, strict=True))
        arguments |= {position: getattr(self, f"weight_{position}") for position in compiled.weights}
        arguments |= {position: arguments[source].shape[axis] for position, (source, axis) in compiled.sizes.items()}
        return self.graph(*(arguments[position] for position in range(len(arguments))))


class _Variants:
    """What has been built for one set of weights."""

    def __init__(self, stamp: Any, watchers: list[Any]) -> None:
        self.stamp = stamp
        self.watchers = watchers
        self.by_shapes: dict[Any, Callable[..., Any]] = {}


class _CompiledGraph:
    def __init__(self, graph: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any]) -> None:
        self.graph = graph
        self._options = options
        self._variants: dict[Any, _Variants] = {}
        self._is_refused = False

        tensors = [position for position, value in enumerate(examples) if isinstance(value, torch.Tensor)]
        self.weights = [position for position in tensors if _is_weight(examples[position])]
        self.inputs = [position for position in tensors if position not in self.weights]
        self._versioned = [position for position in self.weights if not examples[position].is_inference()]

        traced = [node.meta.get("example_value") for node in graph.graph.find_nodes(op="placeholder")]
        self._dynamic = {
            (position, axis): size.node.expr
            for position in self.inputs
            for axis, size in enumerate(getattr(traced[position], "shape", ()))
            if isinstance(size, torch.SymInt) and not size.node.expr.is_number
        }
        places = {expression: place for place, expression in self._dynamic.items()}
        #: For each argument that is the size of an input, that input and axis. Other numbers become constants.
        self.sizes = {
            position: places[value.node.expr]
            for position, value in enumerate(traced)
            if isinstance(value, torch.SymInt) and value.node.expr in places
        }
        self.numbers = [each for each in range(len(examples)) if each not in tensors and each not in self.sizes]

    def __call__(self, *arguments: Any) -> Any:
        if self._is_refused:
            return self.graph(*arguments)
        inputs = [arguments[position] for position in self.inputs]
        known = self._variants_for(arguments).by_shapes
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in known:
            try:
                known[shapes] = _first_to_accept(known.values(), inputs) or self._convert(arguments, inputs)
            except Error as error:
                log.warning("a whole graph of torch.compile runs in PyTorch: %s", error)
                self._is_refused = True
                return self.graph(*arguments)
        outputs = known[shapes](*inputs)
        if torch.is_grad_enabled() and (learner := next(filter(_needs_gradient, arguments), None)) is not None:
            return pytree.tree_map_only(torch.Tensor, lambda output: _NoBackward.apply(learner, [output]), outputs)
        return outputs

    def _variants_for(self, arguments: Sequence[Any]) -> _Variants:
        weights = [arguments[position] for position in self.weights]
        key = (*map(id, weights), *(arguments[position] for position in self.numbers))
        stamp = (
            *map(torch.Tensor.data_ptr, weights),
            *map(_version_of, map(arguments.__getitem__, self._versioned)),
        )
        variants = self._variants.get(key)
        if variants is None or variants.stamp != stamp:
            watchers = [weakref.ref(weight, lambda _: self._variants.pop(key, None)) for weight in weights]
            variants = self._variants[key] = _Variants(stamp, watchers)
        return variants

    def _convert(self, arguments: Sequence[Any], inputs: list[torch.Tensor]) -> Callable[..., Any]:
        conversion = Conversion(_Bound(self, arguments), inputs, fallback=True)
        names = dict(zip(self.inputs, conversion.tensors, strict=True))
        dynamic = [DynamicAxis(names[each], axis, arguments[each].shape[axis]) for each, axis in self._dynamic]
        conversion.axes = Axes(conversion.axes.shapes, dynamic)
        if conversion.traced.changes_inputs:
            raise Error("it writes into its inputs")
        return conversion.build(**self._options)


def _is_weight(tensor: torch.Tensor) -> bool:
    # Dynamo marks a module's buffers and other tensors as static.
    is_static = getattr(tensor, "_dynamo_static_input_type", None) is not None
    return isinstance(tensor, torch.nn.Parameter) or is_static


def _needs_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _first_to_accept(candidates: Any, inputs: Sequence[torch.Tensor]) -> Callable[..., Any] | None:
    for candidate in dict.fromkeys(candidates):
        try:
            candidate(*inputs)
        except Error:
            continue
        return candidate
    return None


class _NoBackward(torch.autograd.Function):
    """Makes training fail aloud, where it would otherwise go on with some of its gradients missing."""

    @staticmethod
    def forward(context: Any, learner: torch.Tensor, output: list[torch.Tensor]) -> torch.Tensor:
        return output[0]

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> None:
        raise Error('torch.compile(backend="burnish") is for inference, and computes no gradients')

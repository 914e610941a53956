"""Runs engines with PyTorch's operators between them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.node import map_aggregate

from .._core import Engine, Error, StepTime
from . import _plain
from ._plain import Ref

#: A graph is a dict: "inputs" has names, "outputs" has a Ref for each, and "steps" has (results, callee, args, kwargs).
#: A callee is an operator, with one result; the index of an engine; or a graph, whose result is a function to run it.
Graph = Mapping[str, Any]


class Fallback(NamedTuple):
    """An operator that runs in PyTorch."""

    layer: str
    operator: str
    reason: str

    def __str__(self) -> str:
        return f"'{self.layer}' ({self.operator}) runs in PyTorch: {self.reason}"


class _Interpreter:
    def __init__(self, graph: Graph) -> None:
        self._inputs, self._outputs = graph["inputs"], graph["outputs"]
        self._steps = []
        needed = _names_in(self._outputs)
        for results, callee, args, kwargs in reversed(graph["steps"]):
            last_used = _names_in((args, kwargs)) - needed
            needed |= last_used
            self._steps.append(
                (results, _Interpreter(callee) if isinstance(callee, dict) else callee, args, kwargs, last_used)
            )
        self._steps.reverse()

    def run(self, engines: Sequence[Callable[..., Any]], *inputs: Any) -> Any:
        values = dict(zip(self._inputs, inputs, strict=True))

        def look_up(item: Any) -> Any:
            return values[item.name] if type(item) is Ref else item

        result: Any
        for results, callee, args, kwargs, last_used in self._steps:
            if isinstance(callee, _Interpreter):
                result = functools.partial(callee.run, engines)
            else:
                function = engines[callee] if isinstance(callee, int) else callee
                result = function(*map_aggregate(args, look_up), **map_aggregate(kwargs, look_up))
            values.update(zip(results, result if len(results) > 1 else [result], strict=True))
            for name in last_used:
                del values[name]
        return map_aggregate(self._outputs, look_up)


def _names_in(arguments: Any) -> set[str]:
    items: list[Any] = []
    map_aggregate(arguments, items.append)
    return {item.name for item in items if type(item) is Ref}


class Hybrid:
    """Is called like an engine, with PyTorch tensors in order."""

    def __init__(
        self, description: Any, engines: list[Engine], weights: Sequence[torch.Tensor], device: torch.device
    ) -> None:
        """`description` is as `describe` gives it. Its graph takes the inputs and then `weights`."""
        self.description = description
        self.engines = engines
        self.device = torch.empty(0, device=device).device
        self.weights = [weight.detach().to(self.device, copy=True) for weight in weights]
        self.fallbacks = [Fallback(*each) for each in description["fallbacks"]]
        self._inputs = _plain.decode(description["inputs"], {})
        self._interpreter = _Interpreter(_plain.decode(description["graph"], {description["device"]: self.device}))

    @staticmethod
    def describe(graph: Graph, inputs: Sequence[Any], device: torch.device, fallbacks: Sequence[Fallback]) -> Any:
        """Gives JSON. An input is (name, dtype, sizes), and a size is a number or (symbol, min, max or None). `device`
        is the one that `graph` was traced on."""
        return {
            "graph": _plain.encode(graph),
            "inputs": _plain.encode(inputs),
            "device": str(device),
            "fallbacks": [list(each) for each in fallbacks],
        }

    @property
    def input_names(self) -> list[str]:
        return [name for name, _, _ in self._inputs]

    def __call__(self, *inputs: Any) -> Any:
        return self._run(self.engines, inputs)

    def profile(self, *inputs: Any) -> list[StepTime]:
        """The engines' steps only."""
        times: list[StepTime] = []

        def profiled(engine: Engine, *arguments: torch.Tensor) -> Any:
            times.extend(engine.profile(*arguments))
            return engine(*arguments)

        self._run([functools.partial(profiled, engine) for engine in self.engines], inputs)
        return times

    def refit(self, state: Mapping[str, torch.Tensor], *, replan: bool = True) -> "Hybrid":
        """Gives a new one, as `Engine.refit` does."""
        keys = set(self.description.get("keys", ()))
        if not keys:
            raise Error("this module cannot be refitted, as it was converted with no named weights; convert it again")
        own = dict(zip(self.description["weight_names"], self.weights, strict=True))
        needs = self.description["engine_keys"]
        problems = {
            "these are missing": (own.keys() & keys).union(*needs) - state.keys(),
            "these have another shape": {
                key for key in own.keys() & state.keys() if state[key].shape != own[key].shape
            },
            "the model has no place for": state.keys() - keys,
        }
        if lines := [f"{what}: {', '.join(map(repr, sorted(names)))}" for what, names in problems.items() if names]:
            raise Error("cannot refit the module: " + "; ".join(lines))
        engines = [
            engine.refit({name: state[name] for name in names}, replan=replan) if names else engine
            for engine, names in zip(self.engines, needs, strict=True)
        ]
        weights = [state.get(name, old).to(old.dtype) for name, old in own.items()]
        return Hybrid(self.description, engines, weights, self.device)

    def _run(self, engines: Sequence[Callable[..., Any]], inputs: Sequence[Any]) -> Any:
        self._check(inputs)
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            outputs = self._interpreter.run(engines, *(tensor.to(self.device) for tensor in inputs), *self.weights)
        home = next((tensor.device for tensor in inputs if tensor.is_cuda), inputs[0].device)
        return outputs[0].to(home) if len(outputs) == 1 else tuple(output.to(home) for output in outputs)

    def _check(self, inputs: Sequence[Any]) -> None:
        """The graph holds no check of its own on what export assumed."""
        symbols: dict[str, int] = {}

        def fits(size: int, allowed: Any) -> bool:
            if isinstance(allowed, int):
                return size == allowed
            symbol, low, high = allowed
            return low <= size <= (high or size) and symbols.setdefault(symbol, size) == size

        for (name, dtype, sizes), tensor in zip(self._inputs, inputs, strict=True):
            if not isinstance(tensor, torch.Tensor):
                raise Error(f"input '{name}' is a {type(tensor).__name__}, but must be a PyTorch tensor")
            if tensor.dtype != dtype:
                raise Error(f"input '{name}' is {tensor.dtype}, but must be {dtype}")
            if tensor.ndim != len(sizes) or not all(map(fits, tensor.shape, sizes)):
                allowed = (size if isinstance(size, int) else f"{size[0]}={size[1]}..{size[2] or ''}" for size in sizes)
                raise Error(
                    f"input '{name}' has the shape {list(tensor.shape)}, but must be [{', '.join(map(str, allowed))}]; "
                    "to let an axis vary, convert with shapes={name: (min, opt, max)}"
                )

    def __repr__(self) -> str:
        return "\n".join([*map(repr, self.engines), *map(str, self.fallbacks)])

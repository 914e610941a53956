"""Splits a traced module into engines and the operators that must stay in PyTorch.

What Burnish supports is found by asking it to build, so there is no second list of operators to keep in step.
"""

import bisect
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from .._core import Engine, Error
from . import _export
from ._hybrid import Fallback, Graph, Hybrid
from ._onnx import Exported, explained, without_advice
from ._plain import Ref
from ._signature import FlatModule

aten = torch.ops.aten


def _owner(node: Node) -> Node:
    """Picking one of an operator's results counts as part of that operator."""
    return _owner(node.args[0]) if node.target is operator.getitem else node


def _results(node: Node) -> list[Node]:
    return list(node.users) if isinstance(node.meta.get("val"), tuple | list) else [node]


def _is_size(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool | int | float)


def _layer(node: Node) -> str:
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return f"{paths[-1] if paths else ''}.{node.name}".removeprefix(FlatModule.PREFIX).lstrip(".")


class Splitter:
    def __init__(self, traced: _export.Traced, check: Callable[[Exported], None]) -> None:
        """`check` raises an Error if a part cannot be built."""
        self._traced = traced
        self._check = check
        self._graph = traced.program.graph
        self._graph.eliminate_dead_code()
        self._order = {node: index for index, node in enumerate(self._graph.nodes)}
        self._first_input = next(iter(traced.inputs.values()))
        self._device = self._first_input.meta["val"].device
        self._operators = [node for node in self._graph.nodes if node.op == "call_function" and _owner(node) is node]
        #: Why each operator that stays in PyTorch does.
        self._refused: dict[Node, str] = {}
        #: Sizes, and what follows from weights alone. These are computed anew wherever they are used, so that each
        #: engine can fold them.
        self._repeated: set[Node] = set()

        # A fault in the options must not pass for a fault of every operator.
        check(self._export([], [self._first_input])[0])
        self._judge_each()
        self._judge_together()

    def _judge_each(self) -> None:
        verdicts: dict[str, str | None] = {}
        for node in self._operators:
            sources = {_owner(source) for source in node.all_input_nodes}
            is_fixed = all(source in self._repeated or source in self._traced.weights for source in sources)
            reason = self._obstacle(node)
            if not reason and not _is_size(node):
                key = self._problem(node)
                if key not in verdicts:
                    verdicts[key] = self._refusal([node])
                reason = verdicts[key]
            if reason:
                self._refused[node] = reason
            elif _is_size(node) or (is_fixed and torch.Tag.nondeterministic_seeded not in node.target.tags):
                self._repeated.add(node)

    def _obstacle(self, node: Node) -> str | None:
        """What keeps an operator out of an engine, whether or not Burnish has it."""
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            return "it has control flow, or changes its arguments"
        values = pytree.tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
        for value in values:
            if isinstance(value, torch.Tensor) and value.is_complex():
                return "it works on complex numbers"
            if isinstance(value, torch.Tensor) and value.device != self._device:
                return f"it works on {value.device}"
            if isinstance(value, torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool):  # noqa: SIM102
                if has_free_unbacked_symbols(value):
                    return "a size or number in it depends on the data"
        if any(_is_size(source) and source not in self._repeated for source in node.all_input_nodes):
            return "it takes a number from an operator that runs in PyTorch"
        return None

    def _problem(self, node: Node) -> str:
        """Is equal for operators that are bound to get the same verdict, or nearly: parts are checked again whole."""

        def summary(each: Node) -> Any:
            return each.meta.get("val"), _owner(each) in self._repeated or each in self._traced.weights

        used = [result.args[1] for result in _results(node) if result is not node]
        return str((node.target, map_arg((node.args, node.kwargs), summary), used))

    def _judge_together(self) -> None:
        """Operators that pass alone may be refused in company, as when a size is no longer what one of them needs."""
        passed: list[list[Node]] = []
        while part := next((part for part in self._stages()[::2] if part and part not in passed), None):
            if not self._refusal(part):
                passed.append(part)
                continue
            culprit = bisect.bisect(range(1, len(part)), False, key=lambda end: bool(self._refusal(part[:end])))
            self._refused[part[culprit]] = self._refusal(part[: culprit + 1]) or "it cannot be built"

    def _refusal(self, members: Sequence[Node]) -> str | None:
        try:
            self._check(self._export(members, self._used_outside(members))[0])
        except Error as error:
            return " ".join(without_advice(error).removeprefix("cannot import the model:").split())
        return None

    def _stages(self) -> list[list[Node]]:
        """Engines and PyTorch take turns, from an engine. Each operator runs as early as it can, which makes the
        fewest engines."""
        stage_of: dict[Node, int] = {}
        stages: list[list[Node]] = []
        for node in self._operators:
            stage = max((stage_of.get(_owner(source), 0) for source in node.all_input_nodes), default=0)
            if node not in self._repeated:
                stage += stage % 2 != (node in self._refused)
                stages += [[] for _ in range(len(stages), stage + 1)]
                stages[stage].append(node)
            stage_of[node] = stage
        return stages

    def _used_outside(self, members: Sequence[Node]) -> list[Node]:
        inside = set(members)
        results = (result for member in members for result in _results(member))
        return [result for result in results if any(_owner(user) not in inside for user in result.users)]

    def _gather(self, members: Collection[Node], wanted: Iterable[Node]) -> tuple[list[Node], list[Node]]:
        """The nodes that compute `wanted`, of `members` and those that are repeated; and what else they need."""
        nodes: set[Node] = set()
        needs: set[Node] = set()
        pending = list(wanted)
        while pending:
            node = pending.pop()
            if _owner(node) not in members and _owner(node) not in self._repeated:
                needs.add(node)
            elif node not in nodes:
                nodes.add(node)
                pending += node.all_input_nodes
        return sorted(nodes, key=self._order.__getitem__), sorted(needs, key=self._order.__getitem__)

    def _export(self, members: Sequence[Node], outputs: Sequence[Node]) -> tuple[Exported, list[Node]]:
        nodes, needs = self._gather(set(members), outputs)
        weights = [node for node in needs if node in self._traced.weights]
        inputs = [node for node in needs if node not in self._traced.weights] or [self._first_input]
        with explained():
            return _export.export_part(self._traced, inputs, weights, nodes, outputs), inputs

    def _keys_among(self, nodes: Iterable[Node]) -> list[str]:
        names = (self._traced.weights[node][0] for node in nodes if node in self._traced.weights)
        return [name for name in names if name in self._traced.keys]

    def build(self, build: Callable[[Exported], Engine], device: torch.device) -> Hybrid:
        engines: list[Engine] = []
        engine_keys: list[list[str]] = []
        steps: list[Any] = []
        computed: set[Node] = set()

        def run_in_pytorch(members: Collection[Node], wanted: Iterable[Node]) -> None:
            nodes, needs = self._gather(members, wanted)
            for node in [each for each in needs if each.op == "get_attr"] + nodes:
                if node not in computed:
                    computed.add(node)
                    steps.append(_step(node))

        for stage, members in enumerate(self._stages()):
            outputs = self._used_outside(members)
            if stage % 2:
                run_in_pytorch(set(members), outputs)
            elif outputs:
                part, inputs = self._export(members, outputs)
                steps.append(([node.name for node in outputs], len(engines), _refs(tuple(inputs)), {}))
                engines.append(build(part))
                engine_keys.append(self._keys_among(self._gather(set(members), outputs)[1]))
        run_in_pytorch((), self._traced.outputs)

        # A result must not share the memory of a weight.
        results = [f"result {index}" for index in range(len(self._traced.outputs))]
        for result, node in zip(results, self._traced.outputs, strict=True):
            is_engines = _owner(node) not in self._refused and _owner(node) not in self._repeated
            copy = aten.alias.default if is_engines and node.op != "placeholder" else aten.clone.default
            steps.append(([result], copy, (Ref(node.name),), {}))
        used = {source for node in computed for source in node.all_input_nodes} | set(self._traced.outputs)
        weights = [node for node in self._traced.weights if node in used]
        graph = {
            "inputs": [node.name for node in (*self._traced.inputs.values(), *weights)],
            "steps": steps,
            "outputs": [Ref(result) for result in results],
        }
        fallbacks = [
            Fallback(_layer(node), str(_callee(node)), self._refused[node])
            for node in self._operators
            if node in self._refused and not _is_size(node)
        ]
        description = Hybrid.describe(graph, self._traced.describe_inputs(), self._device, fallbacks)
        description["keys"] = list(self._traced.keys)
        description["engine_keys"] = engine_keys
        description["weight_names"] = [self._traced.weights[node][0] for node in weights]
        return Hybrid(description, engines, [self._traced.weights[node][1] for node in weights], device)


def _refs(arguments: Any) -> Any:
    return map_arg(arguments, lambda node: Ref(node.name))


def _callee(node: Node) -> Any:
    """Looks through the wrapper that export puts around an operator that changes its arguments."""
    return node.args[0] if node.args and isinstance(node.args[0], torch._ops.OpOverload) else node.target


def _step(node: Node) -> Any:
    if node.op == "get_attr":
        return [node.name], _subgraph(getattr(node.graph.owning_module, node.target).graph), (), {}
    # Engines give contiguous tensors, whatever strides were traced.
    if node.target is aten.as_strided.default and not node.args[0].meta["val"].is_contiguous():
        raise Error(f"'{_layer(node)}' calls as_strided on a tensor that is not contiguous; call contiguous() first")
    is_view = node.target in (aten.view.default, aten._unsafe_view.default)
    return [node.name], aten.reshape.default if is_view else node.target, _refs(node.args), _refs(node.kwargs)


def _subgraph(graph: torch.fx.Graph) -> Graph:
    return {
        "inputs": [node.name for node in graph.find_nodes(op="placeholder")],
        "steps": [_step(node) for node in graph.nodes if node.op in ("call_function", "get_attr")],
        "outputs": _refs(graph.output_node().args[0]),
    }

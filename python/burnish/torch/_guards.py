"""Turns the conditions that torch.export assumed about sizes, which ONNX drops, into ranges that the engine enforces.

Many conditions are harmless, such as an operator's test for a size of 1. So where one fails, the exported program is
compared with the module, and the range ends there only if they differ.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import sympy
import torch
from torch.utils._sympy.printers import PythonPrinter

from .._core import Error
from ._axes import Axes, DynamicAxis
from ._onnx import Symbol, size_error

Point = dict[sympy.Symbol, int]

#: Conditions are evaluated at this many sizes on each side of the traced one, and then at doubling distances.
_DENSE_STEPS = 1 << 16
_UNBOUNDED = 1 << 40
#: The module is not run at a larger batch than this just to widen a range that nobody asked for.
_LARGEST_TRIAL = 256


class _Condition:
    def __init__(self, expression: sympy.Basic, leaders: Mapping[sympy.Symbol, sympy.Symbol]) -> None:
        own = list(expression.free_symbols)
        self.symbols = [leaders[symbol] for symbol in own]
        source = f"lambda {', '.join(map(str, own))}: {PythonPrinter().doprint(expression)}"
        self._function = eval(source, {"math": math, "torch": torch})

    def holds(self, point: Point) -> bool:
        try:
            return bool(self._function(*(point[symbol] for symbol in self.symbols)))
        except ArithmeticError:
            return False


def _conditions(environment: Any, leaders: Mapping[sympy.Symbol, sympy.Symbol]) -> list[_Condition]:
    """`leaders` gives for each symbol the one that stands for it, which may be itself."""
    symbols = set(leaders)
    expressions = [guard.expr for guard in environment.guards]
    expressions += [check.expr for checks in environment.deferred_runtime_asserts.values() for check in checks]
    for symbol in symbols:
        limits = environment.var_to_range[symbol]
        # Export assumes without a guard that no dynamic size is 0 or 1. Left to itself, SymPy would simplify that away.
        expressions += [sympy.Ge(symbol, low, evaluate=False) for low in {1, 2, limits.lower}]
        if limits.upper.is_Integer:
            expressions.append(sympy.Le(symbol, limits.upper))
    replaced = {environment.replace(expression) for expression in expressions}
    return [_Condition(each, leaders) for each in replaced if each.free_symbols and each.free_symbols <= symbols]


def _walk(start: int, end: int) -> Iterator[int]:
    """Sizes from just past `start` to `end`, in either direction."""
    direction, distance, offset = (1 if end > start else -1), abs(end - start), 0
    while offset < distance:
        offset = offset + 1 if offset < _DENSE_STEPS else min(2 * offset, distance)
        yield start + direction * offset


class RangeFinder:
    """Finds how far each dynamic axis of an exported program may vary."""

    def __init__(
        self, axes: Axes, sizes: Mapping[DynamicAxis, torch.SymInt | int], agrees: Callable[[dict[str, Any]], bool]
    ) -> None:
        """`sizes` are the program's own for each axis; `agrees` compares it with the module at given input shapes."""
        self._axes = axes
        self._agrees = agrees
        self._groups: dict[sympy.Symbol, list[DynamicAxis]] = {}
        self._traced: Point = {}
        self._trials: dict[tuple[int, ...], bool] = {}
        environment = None
        for axis, size in sizes.items():
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                environment = size.node.shape_env
                self._groups.setdefault(size.node.expr, []).append(axis)
                self._traced[size.node.expr] = size.node.hint
            elif axis.declared or not isinstance(size, int) or size != axis.opt:
                raise Error(
                    f"shapes= lets {axis} vary, but the module ties it to {size}, by a layer of fixed size, "
                    "a branch on the size, or int() of it"
                )
        self._conditions = _conditions(environment, {symbol: symbol for symbol in self._groups}) if environment else []
        leaders = self._tie_twins()
        self._conditions = _conditions(environment, leaders) if environment else []

    def _tie_twins(self) -> dict[sympy.Symbol, sympy.Symbol]:
        """A module may need two axes to be equal without export noticing, as when one input's size indexes another.
        So axes that are alike become one unless each can move alone. Gives the symbol that now stands for each."""
        alike: dict[Any, list[sympy.Symbol]] = {}
        for symbol, axes in self._groups.items():
            alike.setdefault((axes[0].index, axes[0].opt, self._limits(symbol)), []).append(symbol)

        def moves_alone(symbol: sympy.Symbol) -> bool:
            # Small sizes tell as much as large ones, and the module may be slow at those.
            small = {each: min(size, max(self._limits(each)[0], 3)) for each, size in self._traced.items()}
            point = small if all(condition.holds(small) for condition in self._conditions) else self._traced
            size = point[symbol]
            return self._try(point | {symbol: size - 1 if size > self._limits(symbol)[0] else size + 1})

        leaders = {symbol: symbol for symbol in self._groups}
        for twins in [each for each in alike.values() if len(each) > 1 and not all(map(moves_alone, each))]:
            for twin in twins[1:]:
                leaders[twin] = twins[0]
                self._groups[twins[0]] += self._groups.pop(twin)
                del self._traced[twin]
        return leaders

    def symbols(self) -> dict[DynamicAxis, Symbol]:
        ranges = {symbol: self._range(symbol) for symbol in self._groups}
        # The ranges were found one axis at a time, so try the axes together too.
        for corner in (
            {symbol: low for symbol, (low, _) in ranges.items()},
            {symbol: self._limits(symbol)[1] or self._traced[symbol] for symbol in ranges},
            {symbol: axes[0].opt for symbol, axes in self._groups.items()},
        ):
            if not all(condition.holds(corner) for condition in self._conditions) and not self._try(corner):
                raise size_error(self._shapes(corner))

        result: dict[DynamicAxis, Symbol] = {}
        for symbol, axes in self._groups.items():
            is_batch = axes[0].index == 0 and all(other.name != "batch" for other in result.values())
            name = "batch" if is_batch else f"{axes[0].input}_{axes[0].index}"
            result |= dict.fromkeys(axes, Symbol(name, *ranges[symbol]))
        return result

    def _limits(self, symbol: sympy.Symbol) -> tuple[int, int | None]:
        """The range that is wanted. Axes that the module makes equal share it."""
        declared = [axis for axis in self._groups[symbol] if axis.declared]
        if not declared:
            return 1, None
        return max(axis.min for axis in declared), min(axis.max or _UNBOUNDED for axis in declared)

    def _range(self, symbol: sympy.Symbol) -> tuple[int, int | None]:
        low, high = self._limits(symbol)
        reached = self._reach(symbol, high or _UNBOUNDED, must=high is not None)
        return self._reach(symbol, low, must=high is not None), None if reached == _UNBOUNDED else reached

    def _reach(self, symbol: sympy.Symbol, end: int, must: bool) -> int:
        """The furthest size towards `end` up to which the program is right. With `must`, falling short is an error."""
        pending = [condition for condition in self._conditions if symbol in condition.symbols]
        point = dict(self._traced)
        reached = point[symbol]
        for size in _walk(reached, end):
            point[symbol] = size
            holding = [condition for condition in pending if condition.holds(point)]
            if len(holding) < len(pending) and not ((must or size <= _LARGEST_TRIAL) and self._try(point)):
                if must:
                    raise size_error(self._shapes(point))
                break
            pending, reached = holding, size
        return reached

    def _try(self, point: Point) -> bool:
        key = tuple(point[symbol] for symbol in self._groups)
        if key not in self._trials:
            self._trials[key] = self._agrees(self._shapes(point))
        return self._trials[key]

    def _shapes(self, point: Point) -> dict[str, Any]:
        return self._axes.shapes_at({axis: point[symbol] for symbol, axes in self._groups.items() for axis in axes})

"""Wraps a converted module in TorchScript: one byte tensor holds its `state_dict`, and one operator runs it."""

import io
import math
import typing
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._core import Error
from ..torch import ConvertedModule
from ..torch._module import byte_tensor
from ..torch._signature import Outputs, Signature

#: The attribute of the byte tensor that holds what was loaded from it, and so lives exactly as long.
_LOADED = "_burnish_program"


def _run(state: torch.Tensor, inputs: list[torch.Tensor]) -> Sequence[torch.Tensor]:
    program = getattr(state, _LOADED, None)
    if program is None:
        module = ConvertedModule()
        module.load_state_dict(torch.load(io.BytesIO(state.cpu().numpy()), weights_only=True))
        program = module._program
        setattr(state, _LOADED, program)
    result = program(*inputs)
    return result if type(result) is tuple else (result,)


# This is the shortest way through the dispatcher: `torch.library.custom_op` would add several layers of Python.
_library = torch.library.Library("burnish", "FRAGMENT")
_library.define("run(Tensor state, Tensor[] inputs) -> Tensor[]")
_library.impl("run", _run, "CompositeExplicitAutograd")
_library.impl("run", torch.library.fallthrough_kernel, "Autograd")


class OptimizedModule(torch.nn.Module):
    """Gets its `forward` as TorchScript source."""


def as_torchscript(
    module: ConvertedModule, signature: Signature, outputs: Outputs, arguments: Sequence[Any]
) -> torch.jit.ScriptModule:
    """A module whose `forward` has the names and structure of `arguments`, which `module` was converted with."""
    file = io.BytesIO()
    torch.save(dict(module.state_dict()), file)
    # It is no buffer, so that `.cuda()` leaves it on the host. A class of its own gets a `forward` of its own.
    holder = type("OptimizedModule", (OptimizedModule,), {"__module__": "burnish"})()
    holder.state = byte_tensor(file.getbuffer())
    setattr(holder.state, _LOADED, module._program)

    source = _Source()
    text = source.forward(dict(zip(signature.positional_names(), arguments, strict=True)), outputs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        script = torch.jit.script(holder)
    script._c._define(script._concrete_type, text, source.names.get)
    return script


class _Source:
    def __init__(self) -> None:
        #: What the source may refer to.
        self.names: dict[str, Any] = {"math": math, "torch": torch, "Tensor": torch.Tensor, "NoneType": type(None)}

    def forward(self, arguments: Mapping[str, Any], outputs: Outputs) -> str:
        parameters = ", ".join(f"{name}: {self._type(value)}" for name, value in arguments.items())
        leaves = [pair for name, value in arguments.items() for pair in _leaves(name, value)]
        tensors = ", ".join(path for path, leaf in leaves if isinstance(leaf, torch.Tensor))
        lines = [
            f"assert {_equals(path, leaf)}, {f'{path} was {leaf!r} when optimising, and cannot change'!r}"
            for path, leaf in leaves
            if not isinstance(leaf, torch.Tensor) and leaf is not None
        ]
        lines.append(f"_outputs = torch.ops.burnish.run(self.state, [{tensors}])")
        results = [torch.empty(0) for _ in outputs.names]
        places = {id(result): f"_outputs[{index}]" for index, result in enumerate(results)}
        lines.append(f"return {self._expression(outputs.unflatten(results), places)}")
        return "\n    ".join([f"def forward(self, {parameters}):", *lines]) + "\n"

    def _type(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return "Tensor"
        if value is None:
            return "NoneType"
        if type(value) in (bool, int, float, str):
            return type(value).__name__
        if isinstance(value, tuple):
            return f"Tuple[{', '.join(map(self._type, value)) or '()'}]"
        if isinstance(value, list):
            return f"List[{self._common_type(value)}]"
        if isinstance(value, Mapping):
            return f"Dict[{self._common_type(list(value))}, {self._common_type(list(value.values()))}]"
        raise Error(f"TorchScript cannot take or give a {type(value).__name__}")

    def _common_type(self, items: Sequence[Any]) -> str:
        types = sorted(set(map(self._type, items))) or ["Tensor"]
        return types[0] if len(types) == 1 else f"Union[{', '.join(types)}]"

    def _expression(self, value: Any, places: Mapping[int, str]) -> str:
        if isinstance(value, torch.Tensor):
            return places[id(value)]
        kind = self._type(value)
        if isinstance(value, Mapping):
            items = ", ".join(f"{key!r}: {self._expression(item, places)}" for key, item in value.items())
            return f"torch.jit.annotate({kind}, {{{items}}})"
        if not isinstance(value, tuple | list):
            return _literal(value)
        items = "".join(f"{self._expression(item, places)}, " for item in value)
        if isinstance(value, list):
            return f"torch.jit.annotate({kind}, [{items}])"
        if pytree.is_namedtuple_instance(value) and all(isinstance(item, torch.Tensor) for item in value):
            name = f"_tuple_{len(self.names)}"
            fields = [(field, torch.Tensor) for field in value._fields]  # type: ignore[attr-defined]
            self.names[name] = typing.NamedTuple(type(value).__name__, fields)
            return f"{name}({items})"
        return f"({items})"


def _literal(value: Any) -> str:
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)


def _equals(path: str, value: Any) -> str:
    return f"math.isnan({path})" if isinstance(value, float) and math.isnan(value) else f"{path} == {_literal(value)}"


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each with the expression that reaches it, in the order of the engine's inputs."""
    if not isinstance(value, tuple | list | Mapping):
        yield path, value
        return
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from _leaves(f"{path}[{key!r}]", item)


def script_or_trace(module: torch.nn.Module, arguments: Sequence[Any]) -> torch.jit.ScriptModule:
    """Scripting comes first since it keeps branches on the data. It fails in many ways, on Python that it lacks."""
    try:
        return torch.jit.script(module)
    except Exception:
        return torch.jit.trace(module, tuple(arguments), strict=False, check_trace=False)

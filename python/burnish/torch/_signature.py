"""Maps a module's nested arguments and results to an engine's flat, named tensors, and back."""

import enum
import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._core import Error

_CONSTANT_TYPES = (type(None), bool, int, float, str, enum.Enum, torch.dtype, torch.device)


def _name(path: Iterable[Any]) -> str:
    """Spells a pytree path as "batch.images.0"."""
    return ".".join(str(key).strip("[].'") for key in path)


def _signature_of(module: torch.nn.Module) -> inspect.Signature:
    if not isinstance(module, torch.jit.ScriptModule):
        return inspect.signature(module.forward)
    return inspect.Signature(
        [
            inspect.Parameter(
                argument.name.replace(".", "_"),
                inspect.Parameter.KEYWORD_ONLY if argument.kwarg_only else inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=argument.default_value if argument.has_default_value() else inspect.Parameter.empty,
            )
            for argument in module.forward.schema.arguments[1:]
        ]
    )


class Signature:
    """How `forward` was called for converting. Its tensors are the engine's inputs; all else is a constant."""

    def __init__(self, module: torch.nn.Module, examples: Any) -> None:
        self._signature = _signature_of(module)
        if isinstance(examples, torch.Tensor):
            examples = [examples]
        if not isinstance(examples, Mapping | list | tuple):
            raise Error(f"the examples must be a list or a dict of arguments, but are a {type(examples).__name__}")
        args, kwargs = ((), dict(examples)) if isinstance(examples, Mapping) else (tuple(examples), {})

        leaves = self._leaves(args, kwargs)
        self._examples = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, torch.Tensor)}
        self._constants = {name: leaf for name, leaf in leaves.items() if name not in self._examples}
        self.names = list(self._examples)
        for name, leaf in self._constants.items():
            parameter = self._signature.parameters.get(name)
            if not isinstance(leaf, _CONSTANT_TYPES) and not (parameter and leaf is parameter.default):
                raise Error(
                    f"the example for '{name}' is a {type(leaf).__name__}; "
                    "use tensors, numbers, strings and None, in tuples, lists and dicts"
                )
        if not self.names:
            raise Error("the examples hold no tensor")

        self._structure = pytree.tree_structure(self._arguments(args, kwargs))
        self._leaf_names = list(leaves)
        self._positional_count = len(args)
        self._given_names = list(kwargs)
        self.is_positional = self._takes_inputs_in_order()

    def take_examples(self) -> dict[str, torch.Tensor]:
        """Gives the example tensors once, so that a converted module does not keep them alive."""
        examples, self._examples = self._examples, {}
        return examples

    def describe(self) -> dict[str, Any]:
        """What `flatten` needs, in plain values. A default of any other kind cannot be passed, so `...` will do."""

        def plain(value: Any) -> Any:
            return pytree.tree_map(lambda leaf: leaf if isinstance(leaf, _CONSTANT_TYPES) else ..., value)

        parameters = [
            (each.name, int(each.kind), [] if each.default is each.empty else [plain(each.default)])
            for each in self._signature.parameters.values()
        ]
        return {"parameters": parameters, "leaves": self._leaf_names, "constants": plain(self._constants)}

    @classmethod
    def restore(cls, description: Mapping[str, Any]) -> "Signature":
        self = cls.__new__(cls)
        self._signature = inspect.Signature(
            [
                inspect.Parameter(name, kind, default=default[0] if default else inspect.Parameter.empty)
                for name, kind, default in description["parameters"]
            ]
        )
        self._leaf_names, self._constants = description["leaves"], description["constants"]
        self.names = [name for name in self._leaf_names if name not in self._constants]
        self.is_positional = self._takes_inputs_in_order()
        return self

    def positional_names(self) -> list[str]:
        """A name for each of the examples that was given by position."""
        names: list[str] = []
        for name, parameter in self._signature.parameters.items():
            is_variadic = parameter.kind is parameter.VAR_POSITIONAL
            names += [f"{name}_{index}" for index in range(self._positional_count)] if is_variadic else [name]
        return names[: self._positional_count]

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The engine's inputs for a call, which must have the examples' structure and constants."""
        leaves = self._leaves(args, kwargs)
        if leaves.keys() != set(self._leaf_names):
            raise Error(f"the module was converted with the arguments {self._leaf_names}, but got {list(leaves)}")
        for name, constant in self._constants.items():
            leaf = leaves[name]
            if leaf is not constant and not (isinstance(leaf, _CONSTANT_TYPES) and leaf == constant):
                found = repr(leaf) if isinstance(leaf, _CONSTANT_TYPES) else f"a {type(leaf).__name__}"
                raise Error(f"'{name}' was {constant!r} when converting and cannot change, but is now {found}")
        return [leaves[name] for name in self.names]

    def unflatten(self, tensors: Sequence[torch.Tensor]) -> tuple[list[Any], dict[str, Any]]:
        """The examples' call, with other tensors."""
        leaves = self._constants | dict(zip(self.names, tensors, strict=True))
        arguments = pytree.tree_unflatten([leaves[name] for name in self._leaf_names], self._structure)
        args = []
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                args += arguments[name]
            elif len(args) < self._positional_count:
                args.append(arguments[name])
        return args, {name: arguments[name] for name in self._given_names}

    def _arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument by name, in the order of the parameters, with those of `**kwargs` as if they had their own."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Error(f"the arguments do not fit forward({', '.join(self._signature.parameters)}): {error}") from None
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            gathered = self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            arguments.update(value if gathered else {name: value})
        return arguments

    def _leaves(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        pairs = pytree.tree_leaves_with_path(self._arguments(args, kwargs))
        leaves = {_name(path): leaf for path, leaf in pairs}
        if len(leaves) != len(pairs):
            raise Error(f"two arguments have the same name among {[_name(path) for path, _ in pairs]}")
        return leaves

    def _takes_inputs_in_order(self) -> bool:
        """Whether `forward(*inputs)` is the examples' call, so that such a call can go straight to the engine."""
        markers = [object() for _ in self.names]
        try:
            return self.flatten(markers, {}) == markers
        except Error:
            return False


class Outputs:
    """The structure of `forward`'s result. Its tensors are the engine's outputs; all else is a constant."""

    def __init__(self, result: Any, input_names: Sequence[str]) -> None:
        leaves, self._structure = pytree.tree_flatten(result)
        self._positions = [index for index, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        self._constants = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        for constant in self._constants:
            if not isinstance(constant, _CONSTANT_TYPES):
                raise Error(
                    f"forward returns a {type(constant).__name__}; "
                    "it may return tensors and constants, in tuples, lists and dicts"
                )
        if not self._positions:
            raise Error("forward returns no tensor")

        self.is_tensor = self._structure.is_leaf()
        paths = [_name(path) for path, _ in pytree.tree_leaves_with_path(result)]
        self.names = [_output_name(paths[index], input_names) for index in self._positions]

    def describe(self) -> tuple[Any, ...]:
        return self._structure, self._positions, self._constants, self.names

    @classmethod
    def restore(cls, description: Sequence[Any]) -> "Outputs":
        self = cls.__new__(cls)
        self._structure, self._positions, self._constants, self.names = description
        self.is_tensor = self._structure.is_leaf()
        return self

    def flatten(self, result: Any) -> tuple[torch.Tensor, ...]:
        leaves = pytree.tree_leaves(result)
        return tuple(leaves[index] for index in self._positions)

    def unflatten(self, tensors: Sequence[Any]) -> Any:
        leaves = list(self._constants)
        for index, tensor in zip(self._positions, tensors, strict=True):
            leaves[index] = tensor
        return pytree.tree_unflatten(leaves, self._structure)

    def describes(self, result: Any) -> bool:
        """Whether `result` has this structure and these constants."""
        other = Outputs(result, ())
        return (other._structure, other._constants) == (self._structure, self._constants)


def _output_name(path: str, input_names: Sequence[str]) -> str:
    """A dict's key, "output.0" for a tuple's first item, or just "output"; but never an input's name."""
    name = path if path[:1].isalpha() else f"output.{path}".rstrip(".")
    return f"output.{name}" if name in input_names else name


def checked_names(given: Sequence[str] | None, own: list[str], kind: str) -> list[str]:
    if given is None:
        return own
    if isinstance(given, str) or not len(given) == len(set(given)) == len(own):
        raise Error(f"{kind}_names is {given!r}, but must have a different name for each of {own}")
    return list(given)


class FlatModule(torch.nn.Module):
    """A module that takes and gives flat tensors, which is all that the exporters are shown."""

    PREFIX = "module."

    def __init__(self, module: torch.nn.Module, signature: Signature, output_names: Sequence[str] | None) -> None:
        super().__init__()
        self._output_names = output_names
        self.module = module
        self.signature = signature
        # torch.export undoes what `forward` does to attributes, lists and dicts, but does not look inside this.
        self._seen = _Seen()

    def outputs(self) -> Outputs:
        assert self._seen.outputs, "the module has not been run"
        return self._seen.outputs

    def forget_outputs(self) -> None:
        """Takes the structure of the result anew from the next call."""
        self._seen.outputs = None

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        args, kwargs = self.signature.unflatten(tensors)
        result = self.module(*args, **kwargs)
        if self._seen.outputs is None:
            outputs = Outputs(result, self.signature.names)
            outputs.names = checked_names(self._output_names, outputs.names, "output")
            self._seen.outputs = outputs
        elif not self.outputs().describes(result):
            raise Error("the structure of forward's result changes from call to call")
        return self.outputs().flatten(result)


class _Seen:
    outputs: Outputs | None = None

"""The module that converting gives."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import torch

from .. import _core
from .._core import Engine, Error, StepTime
from . import _plain
from ._hybrid import Fallback, Hybrid
from ._signature import Outputs, Signature

Self = TypeVar("Self", bound="ConvertedModule")

_FORMAT = 1


class ConvertedModule(torch.nn.Module):
    """Is called like the original module, and runs `engine`. Its results carry no gradients.

    One that is made directly is empty, until `load_state_dict` gives it another's `state_dict()`. It then runs on
    `device`; by default that is where it was saved from, or the best here if this machine lacks that.
    `discard_plans` is as in `burnish.load`.
    """

    def __init__(self, *, device: str | torch.device | None = None, discard_plans: bool = False) -> None:
        super().__init__()
        self.engines: list[Engine] = []
        self.fallbacks: list[Fallback] = []
        self._wanted_device = None if device is None else str(device)
        self._discards_plans = discard_plans
        self._direct_count = -1
        self.eval()

    @classmethod
    def around(cls: type[Self], program: Engine | Hybrid, signature: Signature, outputs: Outputs) -> Self:
        module = cls()
        module._adopt(program, signature, outputs)
        return module

    def _adopt(self, program: Engine | Hybrid, signature: Signature, outputs: Outputs) -> None:
        if isinstance(program, Hybrid):
            self.engines, self.fallbacks = program.engines, program.fallbacks
        else:
            self.engines, self.fallbacks = [program], []
        self._program = program
        self._signature = signature
        self._outputs = outputs
        self._direct_count = len(signature.names) if signature.is_positional else -1
        self._gives_tensor = outputs.is_tensor

    @property
    def engine(self) -> Engine:
        if self._is_empty() or isinstance(self._program, Hybrid):
            raise Error("the module is empty or partly runs in PyTorch, so it has no one engine; see .engines")
        return self._program

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        inputs = args if len(args) == self._direct_count and not kwargs else self._flatten(args, kwargs)
        try:
            result = self._program(*inputs)
        except Error as error:
            if not self._differs_in_fixed_axis(inputs):
                raise
            raise Error(f"{error}; to let an axis vary, convert with shapes={{name: (min, opt, max)}}") from None
        if self._gives_tensor:
            return result
        return self._outputs.unflatten(result if isinstance(result, tuple) else [result])

    def profile(self, *args: Any, **kwargs: Any) -> list[StepTime]:
        """Gives the median time of each step of the engines, over several runs."""
        inputs = self._flatten(args, kwargs)
        return list(self._program.profile(*inputs))

    def refit(self, state_dict: Mapping[str, Any], *, replan: bool = True) -> None:
        """Takes the weights of a whole `state_dict` of the original module, and keeps the tuning. After an error,
        nothing has changed. With `replan=False`, weights that need other kernels are an error."""
        self._require_program()
        if not isinstance(state_dict, Mapping):
            raise Error(f"refit takes a state_dict, but was given a {type(state_dict).__name__}")
        state = {
            key: value.detach().cpu() if isinstance(value, torch.Tensor) else value
            for key, value in state_dict.items()
            if not key.endswith("_extra_state")
        }
        self._adopt(self._program.refit(state, replan=replan), self._signature, self._outputs)

    def _require_program(self) -> None:
        if self._is_empty():
            raise Error(f"this {type(self).__name__} is empty; call load_state_dict() first")

    def _is_empty(self) -> bool:
        return "_program" not in vars(self)

    def _flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        self._require_program()
        return self._signature.flatten(args, kwargs)

    def _slow_forward(self, *args: Any, **kwargs: Any) -> Any:
        """What `nn.Module` calls under `torch.jit.trace`, which would take the engine's results for constants."""
        raise Error("a converted module cannot be traced; save its state_dict(), or use burnish.taco for TorchScript")

    def _differs_in_fixed_axis(self, inputs: Sequence[Any]) -> bool:
        return not isinstance(self._program, Hybrid) and any(
            isinstance(expected, int) and size != expected
            for info, tensor in zip(self.engine.inputs, inputs, strict=True)
            for expected, size in zip(info.shape, getattr(tensor, "shape", ()), strict=False)
        )

    def extra_repr(self) -> str:
        return "" if self._is_empty() else repr(self._program)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Every value is a tensor, so that any way of storing a `state_dict` will do."""
        if self._is_empty():
            return
        hybrid = self._program if isinstance(self._program, Hybrid) else None
        weights = hybrid.weights if hybrid else []
        description = {
            "format": _FORMAT,
            "device": str(self._program.device),
            "signature": _plain.encode(self._signature.describe()),
            "outputs": _plain.encode(self._outputs.describe()),
            "hybrid": hybrid and hybrid.description,
            "engines": len(self.engines),
            "weights": len(weights),
        }
        destination[f"{prefix}description"] = byte_tensor(bytearray(json.dumps(description).encode()))
        for index, engine in enumerate(self.engines):
            destination[f"{prefix}engine_{index}"] = byte_tensor(_core.serialize(engine))
        for index, weight in enumerate(weights):
            destination[f"{prefix}weight_{index}"] = weight.cpu()

    def _load_from_state_dict(
        self,
        state: Mapping[str, Any],
        prefix: str,
        metadata: Any,
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        own = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
        if not own:
            missing.append(f"{prefix}description")
            return
        description = _read_description(own)
        device = self._wanted_device or description["device"]
        if device == "auto" or (self._wanted_device is None and device not in _core.devices()):
            device = _core.devices()[0]
        engines = [
            _core.deserialize(_take(own, f"engine_{index}").cpu().numpy(), device, self._discards_plans)
            for index in range(description["engines"])
        ]
        weights = [_take(own, f"weight_{index}") for index in range(description["weights"])]
        self._adopt(
            Hybrid(description["hybrid"], engines, weights, torch.device(device))
            if description["hybrid"]
            else engines[0],
            Signature.restore(_plain.decode(description["signature"], {})),
            Outputs.restore(_plain.decode(description["outputs"], {})),
        )
        unexpected += [prefix + key for key in own]

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets `copy.deepcopy` and `torch.save` take the whole module."""
        return type(self), (), dict(self.state_dict())

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.load_state_dict(state, strict=bool(state))


def byte_tensor(data: Any) -> torch.Tensor:
    return torch.frombuffer(data, dtype=torch.uint8)


def _take(state: dict[str, Any], key: str) -> torch.Tensor:
    if not isinstance(state.get(key), torch.Tensor):
        raise Error(f"the state_dict of the converted module lacks the tensor '{key}'")
    return state.pop(key)


def _read_description(state: dict[str, Any]) -> dict[str, Any]:
    if "engine" in state and "input_names" in state:
        raise Error(
            "this state_dict was saved by NVIDIA's torch2trt and holds a TensorRT plan, which only TensorRT can run; "
            "rebuild from the original model with burnish.torch2trt.torch2trt"
        )
    if "description" not in state:
        raise Error(
            f"this is not the state_dict of a converted module, for it has keys such as '{next(iter(state))}'; "
            "load it into the original model, and convert that"
        )
    try:
        description = json.loads(_take(state, "description").cpu().numpy().tobytes())
        version = description["format"]
    except (ValueError, TypeError, KeyError) as error:
        raise Error(f"the description in the converted module's state_dict is damaged: {error}") from error
    if version != _FORMAT:
        raise Error(f"the state_dict has format {version}, but this release reads {_FORMAT}; upgrade Burnish")
    return description

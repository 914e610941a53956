"""What both exporters share: the hand-over of an ONNX model to the importer, and the wording of failures."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import onnx
import torch

from .._build import Shape
from .._core import Error, Network
from ._axes import Axes, DynamicAxis

OPSET = 20
#: Adaptive pooling is exported as operators of ours, since ONNX's forms of it freeze the input's size.
DOMAIN = "burnish"
FALLBACK_ADVICE = "\nWith fallback=True, what Burnish lacks runs in PyTorch."

Result = TypeVar("Result")


class Symbol(NamedTuple):
    name: str
    min: int
    max: int | None


@dataclass(frozen=True)
class Exported:
    network: Network
    shapes: dict[str, tuple[Shape | None, Shape, Shape | None]]
    bounds: dict[str, tuple[int, int | None]]


def hand_over(
    model: onnx.ModelProto,
    weights: dict[str, torch.Tensor],
    examples: Mapping[str, torch.Tensor],
    axes: Axes,
    symbols: Mapping[DynamicAxis, Symbol],
) -> Exported:
    """Declares exactly the examples as the inputs, with `symbols` for their dynamic axes. Every other shape is left
    for the importer to work out."""
    graph = model.graph
    names = {(axis.input, axis.index): symbol.name for axis, symbol in symbols.items()}
    del graph.input[:]
    for name, shape in axes.shapes.items():
        sizes = [names.get((name, index), size) for index, size in enumerate(shape)]
        graph.input.append(onnx.helper.make_tensor_value_info(name, _element_type(name, examples[name]), sizes))
    for name, weight in weights.items():
        graph.initializer.add(name=name, data_type=_element_type(name, weight), dims=weight.shape)
    del graph.value_info[:]
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
    # An engine is made ready for a range, where bounds only limit what it takes.
    ranges, declared = axes.declared_ranges(), {axis.input for axis in axes.dynamic if axis.declared}
    return Exported(
        Network.from_onnx(model.SerializeToString(), {name: weight.detach().cpu() for name, weight in weights.items()}),
        {name: ranges[name] if name in declared else (None, shape, None) for name, shape in axes.shapes.items()},
        {symbol.name: (symbol.min, symbol.max) for symbol in symbols.values()},
    )


def key_list(names: Mapping[str, str]) -> dict[str, str]:
    """The metadata that tells the importer which tensor each key of the `state_dict` is, for refitting."""
    return {"burnish.state_dict": "".join(f"{key}\t{name}\n" for key, name in names.items())}


def _element_type(name: str, tensor: torch.Tensor) -> int:
    if tensor.is_complex():
        raise Error(f"'{name}' is complex; use torch.view_as_real")
    spelling = str(tensor.dtype).removeprefix("torch.").replace("_", "").upper()
    return onnx.TensorProto.DataType.Value({"FLOAT32": "FLOAT", "FLOAT64": "DOUBLE"}.get(spelling, spelling))


def identity_network() -> Network:
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "identity", [x], [y])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", OPSET)])
    return Network.from_onnx(model.SerializeToString(), {})


def first_success(attempt: Callable[[Axes], Result], axes: Axes) -> Result:
    """Exports with a dynamic batch if that works, and otherwise with only the axes that the user asked for."""
    *hopeful, last = axes.attempts()
    for wider in hopeful:
        try:
            return attempt(wider)
        except Exception:
            # A fault that is not about the batch axis comes back below.
            continue
    with explained():
        return attempt(last)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise _export_error(error) from error


def _export_error(error: BaseException) -> Error:
    """Names the root cause, without the pages of advice that PyTorch wraps around it."""
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, Error):
        return Error(str(error))
    if found := re.match(r"No ONNX function found for <\w+\(op='([^']*)'", str(error)):
        return Error(f"Burnish lacks the operator {found[1]}{FALLBACK_ADVICE}")
    paragraphs = re.sub(r"\x1b\[\d+m", "", str(error)).strip().split("\n\n")
    # The TorchScript interpreter puts its traceback first.
    reason = paragraphs[-1].splitlines()[-1] if "TorchScript interpreter" in paragraphs[0] else paragraphs[0]
    return Error(f"PyTorch cannot export the module: {type(error).__name__}: {reason}")


def without_advice(error: Error) -> str:
    """The importer's advice is about an option that converting lacks."""
    return str(error).partition("\nTo import only")[0].removesuffix(FALLBACK_ADVICE)


def state_error(names: list[str]) -> Error:
    return Error(
        f"forward changes {', '.join(map(repr, names))}, but an engine keeps no state between calls; "
        "pass the state in as an input and return the new value"
    )


def size_error(shapes: Mapping[str, Shape]) -> Error:
    return Error(
        f"shapes= allows {dict(shapes)}, but there the module fails or takes another path than the one exported; "
        "narrow the range, or remove what depends on the size (a branch on it, or int() of it)"
    )

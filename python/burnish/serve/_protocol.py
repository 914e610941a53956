"""The Open Inference Protocol's messages, with Triton's extensions for binary tensors and classification."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from .._core import Error
from ._model import Arrays, Description, Port

#: An engine has one version.
VERSION = "1"
DATATYPES = {
    np.dtype(bool): "BOOL",
    np.dtype(ml_dtypes.bfloat16): "BF16",
    **{np.dtype(f"float{bits}"): f"FP{bits}" for bits in (16, 32, 64)},
    **{np.dtype(f"{kind}{bits}"): f"{kind.upper()}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
# Ignoring one of these would give another answer, or order of answers, than the client asked for.
_UNSUPPORTED_PARAMETERS = ("priority", "sequence_id", "shared_memory_region")
_JSON_NAMES = {bool: "true or false", dict: "an object", int: "an integer", list: "a list", str: "a string"}


class RequestError(Error):
    """Becomes a response of this status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class Output(NamedTuple):
    name: str
    binary: bool
    #: If not 0, the best this many classes are sent in place of the tensor.
    classes: int = 0


class Request(NamedTuple):
    id: str | None
    inputs: Arrays
    outputs: list[Output]
    #: In seconds.
    timeout: float | None


def model_metadata(name: str, model: Description) -> dict[str, Any]:
    def describe(ports: Sequence[Port]) -> list[dict[str, Any]]:
        for port in ports:
            if port.dtype not in DATATYPES:
                raise Error(f"'{port.name}' of model '{name}' is {port.dtype}, for which the protocol has no type")
        return [{"name": port.name, "datatype": DATATYPES[port.dtype], "shape": port.shape} for port in ports]

    inputs, outputs = describe(model.inputs), describe(model.outputs)
    return {"name": name, "versions": [VERSION], "platform": "burnish", "inputs": inputs, "outputs": outputs}


def model_config(name: str, model: Description) -> dict[str, Any]:
    """In Triton's form, where a model that has a batch axis leaves it out of `dims`."""

    def describe(port: Port) -> dict[str, Any]:
        dims = port.shape[1:] if model.rows else port.shape
        return {"name": port.name, "data_type": f"TYPE_{DATATYPES[port.dtype]}", "dims": dims}

    return {
        "name": name,
        "platform": "burnish",
        "max_batch_size": model.rows[-1] if model.rows else 0,
        "input": [describe(port) | {"format": "FORMAT_NONE"} for port in model.inputs],
        "output": [describe(port) for port in model.outputs],
    }


def decode_request(body: bytes, json_size: int, model: Description) -> Request:
    """The first `json_size` bytes of `body` are JSON, and the rest are the binary tensors, in its order."""
    if json_size > len(body):
        raise RequestError(f"Inference-Header-Content-Length is {json_size}, but the body has {len(body)} bytes")
    try:
        message = json.loads(body[:json_size])
    except (ValueError, RecursionError) as error:
        raise RequestError(f"the request is not valid JSON: {error}") from error

    parameters = _parameters(message, "the request")
    inputs: Arrays = {}
    rest = memoryview(body)[json_size:]
    for item in _field(message, "inputs", list, "the request"):
        port = _find(model.inputs, _field(item, "name", str, "an input"), "input")
        if port.name in inputs:
            raise RequestError(f"input '{port.name}' is given twice")
        inputs[port.name], rest = _decode_tensor(item, port, rest)
    if missing := [port for port in model.inputs if port.name not in inputs]:
        raise RequestError(f"the request lacks the input {_names(missing)}")
    if rest:
        raise RequestError(f"the body has {len(rest)} bytes more than its tensors' binary_data_size add up to")

    binary = _field(parameters, "binary_data_output", bool, "the request", False)
    outputs = [_decode_output(item, model, binary) for item in _field(message, "outputs", list, "the request", [])]
    if len({output.name for output in outputs}) < len(outputs):
        raise RequestError("an output is asked for twice")
    microseconds = _count(parameters, "timeout", "the request")
    return Request(
        _field(message, "id", str, "the request", None),
        inputs,
        outputs or [Output(port.name, binary) for port in model.outputs],
        microseconds / 1e6 or None,
    )


def encode_response(name: str, request: Request, arrays: Arrays) -> tuple[bytes, int | None]:
    """The body, and the size of its JSON if binary tensors follow that."""
    items, blobs = [], []
    for output in request.outputs:
        array = _best_classes(arrays[output.name], output.classes) if output.classes else arrays[output.name]
        datatype = "BYTES" if output.classes else DATATYPES[array.dtype]
        item: dict[str, Any] = {"name": output.name, "datatype": datatype, "shape": array.shape}
        if output.binary:
            blobs.append(_pack_strings(array) if output.classes else array.tobytes())
            item["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            item["data"] = array.ravel().tolist()
        items.append(item)
    message = {"model_name": name, "model_version": VERSION, "outputs": items}
    text = json.dumps(message if request.id is None else message | {"id": request.id}, separators=(",", ":")).encode()
    return b"".join([text, *blobs]), len(text) if blobs else None


def _decode_tensor(item: dict[str, Any], port: Port, rest: memoryview) -> tuple[np.ndarray, memoryview]:
    """The tensor, and the binary data that it leaves. The engine is the judge of its shape."""
    what = f"input '{port.name}'"
    datatype, shape = _field(item, "datatype", str, what), _field(item, "shape", list, what)
    if datatype != DATATYPES[port.dtype]:
        raise RequestError(f"{what} must be {DATATYPES[port.dtype]}, but is {datatype}")
    if len(shape) != len(port.shape) or not all(type(size) is int and 0 <= size < 1 << 31 for size in shape):
        raise RequestError(f"{what} must have a shape like {list(port.shape)}, but has {shape[:16]}")
    count = math.prod(shape)

    parameters = _parameters(item, what)
    if "binary_data_size" in parameters:
        size, needed = _count(parameters, "binary_data_size", what), count * port.dtype.itemsize
        if "data" in item:
            raise RequestError(f"{what} has both 'data' and a binary_data_size")
        if size != needed:
            raise RequestError(f"{what} of shape {shape} takes {needed} bytes, but its binary_data_size is {size}")
        if size > len(rest):
            raise RequestError(f"{what} takes {size} bytes, but the body has only {len(rest)} left")
        values, rest = np.frombuffer(rest[:size], port.dtype), rest[size:]
        if port.dtype == bool:
            values = values.view(np.uint8) != 0
    else:
        values = _decode_values(_field(item, "data", list, what), port.dtype, what)
        if values.size != count:
            raise RequestError(f"{what} of shape {shape} takes {count} values, but has {values.size}")
    try:
        return values.reshape(shape), rest
    except ValueError as error:
        raise RequestError(f"{what} cannot have the shape {shape}: {error}") from error


def _decode_values(data: list[Any], dtype: np.dtype, what: str) -> np.ndarray:
    """Flat or nested. NumPy by itself would take "3" for a number, and cut 1.5 down to an integer."""
    while data and all(type(item) is list for item in data):
        data = [value for item in data for value in item]
    allowed: set[type] = {bool} if dtype.kind == "b" else {int} if dtype.kind in "iu" else {int, float}
    if not set(map(type, data)) <= allowed:
        stray = next(value for value in data if type(value) not in allowed)
        raise RequestError(f"{what} is {DATATYPES[dtype]}, but its data holds {json.dumps(stray)[:40]}")
    try:
        if dtype.kind in "iu" and data and not np.iinfo(dtype).min <= min(data) <= max(data) <= np.iinfo(dtype).max:
            raise OverflowError
        with np.errstate(over="raise"):
            return np.array(data, np.float64).astype(dtype) if float in allowed else np.array(data, dtype)
    except ArithmeticError as error:
        raise RequestError(f"{what} holds a value outside the range of {DATATYPES[dtype]}") from error


def _decode_output(item: Any, model: Description, binary: bool) -> Output:
    port = _find(model.outputs, _field(item, "name", str, "an output"), "output")
    what = f"output '{port.name}'"
    parameters = _parameters(item, what)
    binary = _field(parameters, "binary_data", bool, what, binary)
    return Output(port.name, binary, _count(parameters, "classification", what))


def _best_classes(scores: np.ndarray, count: int) -> np.ndarray:
    """ "SCORE:INDEX" for the best of each row. A row is everything after the first axis, if there are more."""
    rows = scores.reshape(len(scores), math.prod(scores.shape[1:])) if scores.ndim > 1 else scores.reshape(1, -1)
    rows = rows.astype(np.float64)
    best = np.argsort(-rows, kind="stable")[:, :count]
    texts = [[f"{row[index]:f}:{index}" for index in indices] for row, indices in zip(rows, best, strict=True)]
    return np.array(texts, object).reshape(best.shape if scores.ndim > 1 else -1)


def _pack_strings(texts: np.ndarray) -> bytes:
    return b"".join(len(text).to_bytes(4, "little") + text.encode() for text in texts.flat)


def _field(item: Any, key: str, kind: type, what: str, default: Any = ...) -> Any:
    if type(item) is not dict:
        raise RequestError(f"{what} must be a JSON object")
    if item.get(key) is None and default is not ...:
        return default
    if type(item.get(key)) is not kind:
        raise RequestError(f"{what} needs '{key}' to be {_JSON_NAMES[kind]}")
    return item[key]


def _count(parameters: dict[str, Any], key: str, what: str) -> int:
    value: int = _field(parameters, key, int, what, 0)
    if not 0 <= value < 1 << 63:
        raise RequestError(f"{what} needs '{key}' to be at least 0, and under 2**63")
    return value


def _parameters(item: Any, what: str) -> dict[str, Any]:
    parameters: dict[str, Any] = _field(item, "parameters", dict, what, {})
    for name in _UNSUPPORTED_PARAMETERS:
        if parameters.get(name):
            raise RequestError(f"{what} has the parameter '{name}', which this server does not support")
    return parameters


def _find(ports: Sequence[Port], name: str, kind: str) -> Port:
    for port in ports:
        if port.name == name:
            return port
    raise RequestError(f"the model has no {kind} '{name}'; it has {_names(ports)}")


def _names(ports: Sequence[Port]) -> str:
    return ", ".join(f"'{port.name}'" for port in ports)

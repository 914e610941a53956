import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import burnish

# The C++ tests check this table against the importer's registry.
MANUAL = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
OPERATORS = sorted(name for row in re.findall(r"^\|.*", MANUAL, re.M) for name in re.findall(r"`(.+?)`", row))


def assert_close(actual, expected, tolerance):
    """The same shape and type, and a relative L2 error within `tolerance`."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    expected = expected.astype(np.float64)
    error, size = np.linalg.norm(actual - expected), np.linalg.norm(expected)
    assert error <= tolerance * size, f"an error of {error:.3g} in a norm of {size:.3g}"


def floats(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(np.float32)


def one_node(operator, inputs, outputs=1, constants=(), open_shapes=None, opset=18, **attributes):
    """A model and its feeds. `inputs` may hold None; those numbered in `constants` become initializers."""
    arrays = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    weights = [numpy_helper.from_array(arrays.pop(f"x{i}"), f"x{i}") for i in constants if inputs[i] is not None]
    node = helper.make_node(operator, names, [f"y{i}" for i in range(outputs)], "the_node", **attributes)
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), (open_shapes or {}).get(name, x.shape)
        )
        for name, x in arrays.items()
    ]
    graph = helper.make_graph([node], "g", ports, [onnx.ValueInfoProto(name=name) for name in node.output], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), arrays


def run(model, feeds, device="cpu"):
    results = burnish.build(model, device=device, progress=False).run(feeds)
    return [results[port.name] for port in model.graph.output]


def assert_matches_onnxruntime(model, feeds, device="cpu"):
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    for actual, wanted in zip(run(model, feeds, device), expected, strict=True):
        assert_close(actual, wanted, 1e-5 if wanted.dtype.kind == "f" else 0)

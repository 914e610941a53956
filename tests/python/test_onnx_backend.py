"""The interface of burnish.onnx_backend. test_onnx_nodes.py runs ONNX's own cases through it."""

import numpy as np
import onnx
import pytest
from cli_support import run_python

import burnish
from burnish import onnx_backend

X = np.arange(12, dtype=np.float32)


def parse(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 20, "local" : 1]>' + text)


RESHAPE = parse("g (float[12] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }")


def test_the_module_is_an_attribute_of_the_package():
    run_python("import burnish; assert burnish.onnx_backend.supports_device('CPU') and not hasattr(burnish, 'other')")


def test_devices(device):
    assert onnx_backend.supports_device(device.upper())
    for absent in ("CUDA:999", "CUDA:x", "TPU"):
        assert not onnx_backend.supports_device(absent)
        with pytest.raises(burnish.Error, match=absent):
            onnx_backend.prepare(RESHAPE, absent)


def test_each_value_of_a_build_time_input_has_its_engine():
    prepared = onnx_backend.prepare(RESHAPE)
    for shape in ([3, 4], [2, 6], [3, 4]):
        np.testing.assert_array_equal(prepared.run({"shape": np.array(shape), "x": X})["y"], X.reshape(shape))
    first = prepared.engine_for([X, np.array([3, 4])])
    assert prepared.engine_for([X + 1, np.array([3, 4])]) is first
    others = [shape for size in (1, 2, 3, 4, 6, 12) for shape in ([size, -1], [-1, size])]
    for shape in others[: onnx_backend.MAX_ENGINES]:
        prepared.run([X, np.array(shape)])
    assert prepared.engine_for([X, np.array([3, 4])]) is not first


def test_build_time_inputs_are_found_inside_functions():
    model = parse("""g (float[12] x, int64[2] shape) => (float[a, b] y) { y = local.View(x, shape) }
        <domain: "local", opset_import: ["" : 20]> View (p, q) => (r) { r = Reshape(p, q) }""")
    assert onnx_backend.run_model(model, [X, np.array([2, 6])])[0].shape == (2, 6)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (X, "number of values given is 1"),
        ({"x": X, "size": X}, "size"),
        ([X, np.array([3.0, 4.0])], "'shape' is DOUBLE"),
        ([X, np.array([1, 3, 4])], r"'shape' is INT64 of shape \[3\]"),
    ],
)
def test_wrong_inputs_are_named(inputs, message):
    with pytest.raises(burnish.Error, match=message):
        onnx_backend.run_model(RESHAPE, inputs)


def test_run_node():
    clip = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    np.testing.assert_array_equal(onnx_backend.run_node(clip, [X, np.float32(5)]).y, np.minimum(X, 5))
    old = onnx.helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    assert onnx_backend.run_node(old, [X], opset_version=11)[0].shape == (1, 12)


def test_is_compatible():
    assert onnx_backend.is_compatible(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }"))
    assert not onnx_backend.is_compatible(parse("g (float[2] x) => (float[2] y) { y = local.Unknown(x) }"))

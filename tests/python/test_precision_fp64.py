"""Models that have FP64 in them, under a narrower precision."""

import json

import numpy as np
import onnx
import pytest
from cli_support import succeed
from precision_support import build, convnet, dtypes, error, images, layers

X = images(8).astype(np.float64)


def in_fp64(model):
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    for weight in model.graph.initializer:
        weight.CopyFrom(onnx.numpy_helper.from_array(np.float64(onnx.numpy_helper.to_array(weight)), weight.name))
    return model


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {graph}')


def wide_layers(engine, tmp_path):
    engine.save(tmp_path / "engine")
    report = json.loads(succeed("inspect", tmp_path / "engine", "--device", "cpu", "--json"))
    return {each["layer"]: each["reason"] for each in report["wide_layers"]}


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("fp16", 2e-3), ("bf16", 2e-2)])
def test_an_fp64_model_is_lowered_as_the_same_model_in_fp32_is(precision, bound, device, tmp_path):
    single, double = (build(model, precision, device) for model in (convnet(), in_fp64(convnet())))
    assert double.precision == single.precision
    assert dtypes(double) == dtypes(single)
    assert wide_layers(double, tmp_path).keys() == wide_layers(single, tmp_path).keys()
    y = np.asarray(double(X))
    assert y.dtype == np.float64
    assert 1e-9 < error(y, np.asarray(build(in_fp64(convnet()))(X))) < bound


def test_an_fp64_model_is_calibrated():
    engine = build(in_fp64(convnet()), "int8", calibration=images(32))
    assert layers(engine)["a"].dtype == "int8"
    assert error(np.asarray(engine(X)), np.asarray(build(in_fp64(convnet()))(X))) < 0.15


def test_an_fp64_model_keeps_fp64_unless_asked(tmp_path):
    engine = build(in_fp64(convnet()))
    assert {layer.dtype for layer in engine.precision_report.layers} == {"float64"}
    assert wide_layers(engine, tmp_path)["a"] == "it computes in float64"


def test_a_loop_and_a_branch_in_fp64_are_lowered(tmp_path):
    model = parse("""g (double[2] x, int64 n, bool c) => (double[2] y) <double[2] start = {1, 2}, bool t = {1}> {
        sum = Loop(n, t, start) <body = b (int64 i, bool go, double[2] s) => (bool on, double[2] next) {
            on = Identity(go)
            next = Add(s, x)
        }>
        y = If(c) <then_branch = p () => (double[2] a) { a = Neg(sum) },
                   else_branch = q () => (double[2] e) { e = Mul(sum, x) }>
    }""")
    engine = build(model, "fp32")
    x = np.array([1 + 2**-40, 3])
    np.testing.assert_array_equal(engine(x, np.array(3), np.array(True)), [-4, -11])
    np.testing.assert_array_equal(engine(x, np.array(3), np.array(False)), [4, 33])
    assert not wide_layers(engine, tmp_path)


@pytest.mark.parametrize("scale", ["1e300", "1e-300"])
@pytest.mark.parametrize("shape", ["[1]", "[2]"])
def test_a_constant_past_fp32_keeps_the_model_in_fp64_and_says_so(scale, shape, tmp_path):
    values = ", ".join([scale] * int(shape[1]))
    engine = build(
        parse(f"g (double[2] x) => (double[2] y) <double{shape} w = {{{values}}}> {{ y = Mul(x, w) }}"), "fp16"
    )
    np.testing.assert_array_equal(engine(np.array([1.0, 2.0])), [float(scale), 2 * float(scale)])
    assert wide_layers(engine, tmp_path) == {"y": "it computes in float64"}


def test_the_fp64_part_of_a_mixed_model_stays_and_is_reported(tmp_path):
    model = parse("""g (double[2] time, float[2] x) => (double[2] y, float[2] z) <double start = {1e12}> {
        y = Sub(time, start)
        z = Relu(x)
    }""")
    engine = build(model, "fp16")
    np.testing.assert_array_equal(engine(1e12 + np.array([1, 2]), np.ones(2, np.float32))[0], [1, 2])
    assert wide_layers(engine, tmp_path) == {"y": "it computes in float64"}


def test_integer_sums_in_an_fp64_model_stay_exact():
    model = parse("""g (uint8[1, 301, 1, 1] x) => (double[1, 1, 1, 1] y, int32[1, 1, 1, 1] sum) {
        sum = ConvInteger(x, x)
        y = Cast<to = 11>(sum)
    }""")
    assert np.asarray(build(model, "fp16")(np.full((1, 301, 1, 1), 255, np.uint8))[1]).item() == 301 * 255 * 255

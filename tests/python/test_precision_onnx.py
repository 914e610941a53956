"""Models that are already quantised, against ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from cli_support import succeed
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from precision_support import build, convnet, dtypes, error, images, layers, model_of, node

X = images(8, seed=2)


def by_onnxruntime(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": X})[0]


def stored_types(engine, path):
    """The type of each result, but for the last, in order."""
    engine.save(path)
    graph = json.loads(succeed("inspect", path, "--device", "cpu", "--json"))["after"]
    types = {value["id"]: value["dtype"] for value in graph["values"]}
    return [types[each["outputs"][0]] for each in graph["nodes"]][:-1]


def with_pairs_before_convolutions(zero, scale=0.04):
    """As PyTorch's and NVIDIA's tools export: float weights, and a pair of nodes on each input of a convolution."""
    rng = np.random.default_rng(0)
    weight_type = zero.dtype if zero.dtype.kind not in "iu" else np.int8
    weights, nodes, x = {"scale": np.float32(scale), "zero": zero}, [], "x"

    def pair(value, scale, zero, **axis):
        nodes.append(node("QuantizeLinear", [value, scale, zero], f"{value}.q", **axis))
        nodes.append(node("DequantizeLinear", [f"{value}.q", scale, zero], f"{value}.dq", **axis))
        return f"{value}.dq"

    for name, channels in (("a", 3), ("b", 32), ("y", 32)):
        filters = rng.standard_normal((32, channels, 3, 3), np.float32) / np.float32(2.5 * channels**0.5)
        weights[f"{name}.w"], weights[f"{name}.b"] = filters, rng.standard_normal(32, np.float32) / 10
        weights[f"{name}.s"], weights[f"{name}.z"] = np.abs(filters).max((1, 2, 3)) / 127, np.zeros(32, weight_type)
        inputs = [pair(x, "scale", "zero"), pair(f"{name}.w", f"{name}.s", f"{name}.z", axis=0), f"{name}.b"]
        nodes.append(node("Conv", inputs, name, pads=[1] * 4))
        if name != "y":
            nodes.append(node("Relu", [name], f"{name}.relu"))
            nodes.append(node("MaxPool", [f"{name}.relu"], x := f"{name}.pool", kernel_shape=[2, 2]))
    return model_of(nodes, weights, ["batch", 3, 12, 12])


@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(128), np.int8(-128), np.uint8(77), np.int8(-20)])
def test_pairs_only_before_convolutions_stay_8_bit_between_layers(zero, tmp_path):
    model = with_pairs_before_convolutions(zero)
    engine = build(model)
    assert dtypes(engine) == {"a": "int8", "b": "int8", "y": "int8"}
    assert set(stored_types(engine, tmp_path / "engine")) <= {"int8", "uint8"}
    assert error(engine(X), by_onnxruntime(model)) < 2e-3


def test_fp8_pairs_become_fp8_products(tmp_path):
    model = with_pairs_before_convolutions(np.zeros((), helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)))
    engine = build(model, "fp8")
    assert set(dtypes(engine).values()) == set(stored_types(engine, tmp_path / "engine")) == {"float8_e4m3fn"}
    assert error(engine(X), ReferenceEvaluator(model).run(None, {"x": X})[0]) < 5e-3


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": images(20)}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"quant_format": quantization.QuantFormat.QDQ},
        {"quant_format": quantization.QuantFormat.QDQ, "activation_type": quantization.QuantType.QUInt8},
        {
            "quant_format": quantization.QuantFormat.QOperator,
            "activation_type": quantization.QuantType.QUInt8,
            "op_types_to_quantize": ["Conv", "MaxPool"],
        },
    ],
)
def test_onnxruntimes_quantised_models_import_as_they_are(options, per_channel, tmp_path):
    source = onnx.shape_inference.infer_shapes(convnet())
    quantization.quantize_static(source, tmp_path / "quantised.onnx", Reader(), per_channel=per_channel, **options)
    model = onnx.load(tmp_path / "quantised.onnx")
    engine = build(model, "int8")
    assert list(dtypes(engine).values()) == ["int8"] * 4
    assert {layer.reason for layer in layers(engine).values()} == {"the model quantises it"}
    # The output is quantised too. A tie that is rounded the other way moves a few of its codes by one.
    expected = by_onnxruntime(model)
    difference, step = np.abs(engine(X) - expected), np.diff(np.unique(expected)).min()
    assert difference.max() < 1.01 * step and np.mean(difference > step / 2) < 0.02

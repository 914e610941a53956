"""Small models for the tests of precision."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import burnish


def model_of(nodes, weights, shape, outputs=("y",), opset=19):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs, [output], name=output, **attributes)


def convnet(width=32, spread=1.0, gain=1.0, seed=0):
    """A stem, a pool, a residual block of `a` and `b`, and `y`. The channels between `a` and `b` differ in size by up
    to `spread`, and are `gain` times too large; `b` undoes both."""
    rng = np.random.default_rng(seed)

    def filters(outputs, inputs, size):
        return rng.standard_normal((outputs, inputs, size, size), np.float32) * np.float32(1.4 / size / inputs**0.5)

    sizes = (gain * np.geomspace(1, spread, width)).astype(np.float32)
    weights = {
        "stem.w": filters(width, 3, 3),
        "a.w": filters(width, width, 3) * sizes[:, None, None, None],
        "a.b": rng.standard_normal(width, np.float32) * sizes / 10,
        "b.w": filters(width, width, 1) / sizes[:, None, None],
        "y.w": filters(16, width, 1),
    }
    nodes = [
        node("Conv", ["x", "stem.w"], "stem", pads=[1] * 4),
        node("Relu", ["stem"], "stem.relu"),
        node("MaxPool", ["stem.relu"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["pool", "a.w", "a.b"], "a", pads=[1] * 4),
        node("Relu", ["a"], "a.relu"),
        node("Conv", ["a.relu", "b.w"], "b"),
        node("Add", ["b", "pool"], "b.add"),
        node("Relu", ["b.add"], "b.relu"),
        node("Conv", ["b.relu", "y.w"], "y"),
    ]
    return model_of(nodes, weights, ["batch", 3, 12, 12])


def images(count, seed=1):
    return np.random.default_rng(seed).standard_normal((count, 3, 12, 12), np.float32)


def build(model, precision=None, device="cpu", **options):
    return burnish.build(model, device=device, precision=precision, progress=False, **options)


def error(found, expected):
    assert found.shape == expected.shape
    return np.linalg.norm(np.float64(found) - expected) / np.linalg.norm(np.float64(expected))


def layers(engine):
    return {layer.layer: layer for layer in engine.precision_report.layers}


def dtypes(engine):
    return {name: layer.dtype for name, layer in layers(engine).items()}

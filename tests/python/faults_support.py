import ctypes

import numpy as np
import torch
from onnx import helper, numpy_helper

import burnish

WEIGHTS = np.random.default_rng(0).standard_normal((16, 16), np.float32)


def layer():
    """Multiplies `x` [batch, 16] by WEIGHTS."""
    x, y = (helper.make_tensor_value_info(name, 1, ["batch", 16]) for name in "xy")
    nodes, weights = [helper.make_node("MatMul", ["x", "w"], ["y"])], [numpy_helper.from_array(WEIGHTS, "w")]
    graph = helper.make_graph(nodes, "layer", [x], [y], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 16), np.float32)


def assert_right(y, x):
    np.testing.assert_allclose(torch.as_tensor(y).cpu(), x @ WEIGHTS, rtol=1e-4, atol=1e-4)


def build(model, device="cpu", progress=False, **options):
    return burnish.build(model, device=device, progress=progress, **options)


def allocated_on_the_host():
    class Mallinfo(ctypes.Structure):
        _fields_ = (("counts", ctypes.c_size_t * 10),)

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Mallinfo
    counts = mallinfo().counts
    return counts[4] + counts[7]  # hblkhd and uordblks

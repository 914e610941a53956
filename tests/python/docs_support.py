"""Tiny stand-ins for the models, photos and weights that the manual's examples name."""

from pathlib import Path

import caffe_support as caffe
import numpy as np
import onnx
from cli_support import random, save_model
from onnx import helper
from PIL import Image
from torch import nn

import burnish

node = helper.make_node


def tiny_module():
    return nn.Sequential(nn.Conv2d(3, 8, 32, 32), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 7 * 7, 10))


def save_classifier(path, side, scale=1.0):
    """Has a layer that is wide enough to quantise and to prune. Gives the weights."""
    cell = side // 8
    shapes = {"stem": (32, 3, cell, cell), "body": (64, 32, 3, 3), "head": (64, 1000)}
    weights = {name: random(*shape) * np.float32(scale / np.prod(shape[1:]) ** 0.5) for name, shape in shapes.items()}
    nodes = [
        node("Conv", ["x", "stem"], ["cells"], strides=[cell, cell]),
        node("Relu", ["cells"], ["active"]),
        node("Conv", ["active", "body"], ["features"]),
        node("Relu", ["features"], ["found"]),
        node("ReduceMean", ["found"], ["pooled"], axes=[2, 3], keepdims=0),
        node("Gemm", ["pooled", "head"], ["scores"]),
    ]
    save_model(path, nodes, {"x": ["batch", 3, side, side]}, {"scores": ["batch", 1000]}, weights)
    return weights


def save_text(path, graph):
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph), path)


def save_models():
    save_classifier("resnet50.onnx", 224)
    save_classifier("model.onnx", 8)
    for name in ("model", "theirs"):
        burnish.build("model.onnx", progress=False).save(f"{name}.engine")
    burnish.write_wts("retrained.wts", save_classifier("retrained.onnx", 8, scale=2))
    save_text("stereo.onnx", "g (float[2] left, float[2] right) => (float[2] y) { y = Sub(left, right) }")
    save_text(
        "bert.onnx",
        """g (int64[b, n] input_ids, int64[b, n] attention_mask) => (int64[b, n] y) {
            y = Mul(input_ids, attention_mask)
        }""",
    )
    save_text(
        "detector.onnx",
        """g (float[1, 3, 640, 640] x) => (int64[4, n] detections) {
            cells = MaxPool<kernel_shape = [64, 64], strides = [64, 64]>(x)
            detections = NonZero(cells)
        }""",
    )
    nodes = [node("Conv", ["x", "w"], ["cells"], strides=[8, 8]), node("Reshape", ["cells", "rows"], ["anchors"])]
    weights = {"w": random(7, 3, 8, 8), "rows": np.array([1, 7, 64])}
    save_model("yolo.onnx", nodes, {"x": [1, 3, 64, 64]}, {"anchors": None}, weights)

    scores = caffe.layer("InnerProduct", "inner_product_param { num_output: 10 }", tops="prob")
    Path("deploy.prototxt").write_text(caffe.inputs(x=(1, 3, 8, 8)) + scores)
    Path("net.caffemodel").write_bytes(caffe.caffemodel({"prob": [random(10, 3 * 8 * 8), random(10)]}))


def save_inputs():
    generator = np.random.default_rng(0)
    for folder in ("photos", "arrays"):
        Path(folder).mkdir()
    for name in ("cat", *(f"photos/{index}" for index in range(20))):
        Image.fromarray(generator.integers(0, 256, (24, 32, 3), np.uint8)).save(f"{name}.jpg")
    for index in range(4):
        np.save(f"arrays/{index}.npy", generator.standard_normal((8, 3, 8, 8), np.float32))
    for name in "ab":
        np.save(f"{name}.npy", random(2))
    Path("classes.txt").write_text("".join(f"class {index}\n" for index in range(1000)))
    Path("tensorrt.cache").write_text("TRT-8601-EntropyCalibration2\nactive: 3d010a14\n")

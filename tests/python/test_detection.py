"""The suppression layer, and examples/cpp/detect.cpp, against torchvision's suppression."""

import os
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from cli_support import save_model
from onnx import helper
from PIL import Image
from torchvision.ops import batched_nms

import burnish


def suppressed(boxes, scores, threshold=0.25, overlap=0.45, candidates=1000, limit=300):
    """Rows of two corners, the score and the class."""
    best, classes = torch.from_numpy(scores).max(1)
    order = best.argsort(descending=True, stable=True)[:candidates]
    order = order[best[order] > threshold]
    kept = order[batched_nms(torch.from_numpy(boxes)[order], best[order], classes[order], overlap)][:limit]
    return np.column_stack([boxes[kept.numpy()], best[kept], classes[kept]]).astype(np.float32)


def test_the_layer_lists_each_images_detections():
    network = burnish.Network()
    boxes, scores = network.input("boxes", ["n", 60, 4]), network.input("scores", ["n", 60, 3])
    network.mark_output(network.non_max_suppression(boxes, scores, score_threshold=0.5, candidates=40, limit=25), "y")
    with pytest.raises(burnish.Error, match=r"boxes \[N, A, 4\] and scores"):
        network.non_max_suppression(scores, boxes)
    engine = burnish.build(network, device="cpu", progress=False)

    random = np.random.default_rng(0)
    corners, scores = random.random((4, 60, 2), np.float32), random.random((4, 60, 3), np.float32)
    boxes = np.concatenate([corners, corners + np.float32([0.1, 0.1, 2, 0.3])[:, None, None]], 2)
    scores[1] *= 0.5
    expected = [suppressed(*pair, 0.5, 0.45, 40, 25) for pair in zip(boxes, scores, strict=True)]
    assert (len(expected[0]), len(expected[1])) == (25, 0) and 0 < len(expected[2]) < 25
    rows = np.concatenate([np.insert(each, 0, image, 1) for image, each in enumerate(expected)])
    np.testing.assert_array_equal(engine(boxes, scores), rows)
    assert engine(boxes[1:2], scores[1:2]).shape == (0, 7)


def save_detector(path, has_objectness):
    """A seeded detector for 64x64, with an anchor for each 8x8 cell. Class c answers to more of colour c than grey."""
    random = np.random.default_rng(1)
    weight = np.concatenate([random.normal(0, 1, (4, 3)), 6 * np.eye(3) - 2])
    centres = np.stack(np.meshgrid(np.arange(4, 64, 8), np.arange(4, 64, 8))).reshape(2, 64)
    weights = {
        "w": np.tile(weight[:, :, None, None] / 64, (8, 8)),
        "b": np.array([0, 0, 0, 0, -2.5, -2.5, -2.5]),
        "spread": np.array([2, 2, 4, 4, 1, 1, 1])[:, None],
        "base": np.concatenate([centres - 1, np.full((2, 64), 30), np.zeros((3, 64))]),
        "certain": np.ones((1, 1, 64)),
    }
    weights = {name: value.astype(np.float32) for name, value in weights.items()}
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["cells"], strides=[8, 8]),
        helper.make_node("Sigmoid", ["cells"], ["bounded"]),
        helper.make_node("Reshape", ["bounded", "rows"], ["flat"]),
        helper.make_node("Mul", ["flat", "spread"], ["scaled"]),
        helper.make_node("Add", ["scaled", "base"], ["v8"]),
        helper.make_node("Split", ["v8", "parts"], ["boxes", "scores"], axis=1),
        helper.make_node("Concat", ["boxes", "certain", "scores"], ["joined"], axis=1),
        helper.make_node("Transpose", ["joined"], ["v5"], perm=[0, 2, 1]),
    ]
    weights |= {"rows": np.array([1, 7, 64]), "parts": np.array([4, 3])}
    return save_model(path, nodes, {"x": [1, 3, 64, 64]}, {"v5" if has_objectness else "v8": None}, weights)


@pytest.mark.parametrize("has_objectness", [False, True])
def test_the_example_finds_objects_and_an_empty_frame(device, has_objectness, tmp_path):
    if device != "cpu" and has_objectness:
        pytest.skip("one layout is enough on a GPU")
    empty = np.full((120, 192, 3), 90, np.uint8)
    scene = empty.copy()
    # The frame shrinks by 3, and starts 12 rows down, so these cover two neighbouring cells and one far away.
    scene[12:36, 24:48], scene[12:36, 48:72], scene[84:108, 144:168] = (255, 0, 0), (220, 0, 0), (0, 0, 240)
    for name, frame in {"scene.png": scene, "empty.png": empty}.items():
        Image.fromarray(frame).save(tmp_path / name)
    command = ["detect", save_detector(tmp_path / "m.onnx", has_objectness), "scene.png", "empty.png", "scene.png"]
    environment = os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {})
    lines = subprocess.check_output(command, text=True, cwd=tmp_path, env=environment).splitlines()
    assert (lines[0], lines[3], lines[4:]) == ("scene.png: 2 detections", "empty.png: 0 detections", lines[:3])

    image = np.pad(scene[1::3, 1::3], ((12, 12), (0, 0), (0, 0)), constant_values=114) / np.float32(255)
    plain = burnish.build(save_detector(tmp_path / "plain.onnx", False), device="cpu", progress=False)
    centres, sizes, scores = np.split(plain(image.transpose(2, 0, 1)[None])[0].T, [2, 4], 1)
    assert (scores > 0.25).sum() == 3
    expected = suppressed(np.hstack([centres - sizes / 2, centres + sizes / 2]), scores)
    found = np.float32([line.split()[5:] + line.split()[3:0:-2] for line in lines[1:3]])
    np.testing.assert_allclose(found[:, :4], np.clip(expected[:, :4] * 3 - [0, 36, 0, 36], 0, [192, 120] * 2), atol=0.3)
    np.testing.assert_allclose(found[:, 4:], expected[:, 4:], atol=0.005)


AFTER_SUPPRESSION = {
    "nothing": "y = Identity(kept)",
    "gathers": "found = Gather<axis = 1>(boxes, box) y = Concat<axis = 2>(found, found)",
    "arithmetic": "f = Cast<to = 1>(kept) h = Mul(f, overlap) y = Concat<axis = 1>(f, h)",
    "elements": """row = ReduceMax<keepdims = 0>(scores, second) i = Unsqueeze(box, first)
        y = GatherElements<axis = 1>(row, i)""",
    "a sum too": "y = Add(box, box) total = ReduceSum(y)",
    "a later count": "y = Slice(kept, first, seventy)",
    "transposed": "y = Transpose(kept)",
}


@pytest.mark.parametrize("body", AFTER_SUPPRESSION.values(), ids=AFTER_SUPPRESSION)
def test_the_cpu_computes_only_the_rows_that_suppression_keeps(body):
    """Calls that keep fewer and fewer, so that a stale row would show."""
    outputs = "float y, float total" if "total" in body else "float y"
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
        g (float[1, 700, 4] boxes, float[1, 3, 700] scores) => ({outputs})
        <int64[1] most = {{500}}, float[1] overlap = {{0.5}}, float[1] least = {{0.25}}, int64 two = {{2}},
         int64[1] first = {{0}}, int64[1] second = {{1}}, int64[1] seventy = {{70}}> {{
            kept = NonMaxSuppression(boxes, scores, most, overlap, least)
            box = Gather<axis = 1>(kept, two) {body} }}""")
    for output in model.graph.output:
        output.ClearField("type")
    engine = burnish.build(model, device="cpu", progress=False)
    session, random = onnxruntime.InferenceSession(model.SerializeToString()), np.random.default_rng(0)
    for top in (1, 0.3, 0.252, 0.1):
        feeds = {
            "boxes": random.random((1, 700, 4), np.float32),
            "scores": random.random((1, 3, 700), np.float32) * top,
        }
        for actual, expected in zip(engine.run(feeds).values(), session.run(None, feeds), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
    skips = not any(word in body for word in ("ReduceSum", "Slice", "Transpose"))
    assert ("select boxes" in [step.tactic for step in engine.profile(**feeds)]) == skips

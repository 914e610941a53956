"""Engines that take video frames, against the host's preprocessing, which test_cli_images.py checks in turn."""

import numpy as np
import pytest
import torch
from cli_support import refuse, run, save_identity, save_model, succeed
from onnx import helper
from PIL import Image

import burnish
import burnish.torch
from burnish import Frames


def noise(*shape):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape, np.uint8)


def build(model, frames, device="cpu", **options):
    return burnish.build(model, frames=frames, device=device, progress=False, **options)


def on_host(model, image, recipe):
    photo = model.with_name("photo.png")
    Image.fromarray(image).save(photo)
    preset, *settings = recipe.split()
    options = [word for setting in settings for word in f"--{setting}".split("=")]
    return run(model, "--device", "cpu", "--input", photo, "--preprocess", preset, *options)["y"]


def assert_within_rounding(actual, expected, level):
    """The host rounds to a whole level after each axis, and again for grey."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    error = np.abs(actual.astype(float) - expected) / level
    assert error.max() < 1.5
    assert error.mean() < 0.35


@pytest.mark.parametrize(
    ("recipe", "shape", "dtype", "level"),
    [
        ("yolo", ["n", 3, 32, 48], np.float32, 1 / 255),
        ("yolo", ["n", 32, 48, 3], np.float16, 1 / 255),
        ("yolo letterbox=40x50 crop=31x20", [1, 3, "h", "w"], np.float32, 1 / 255),
        ("yolo scale=1", [1, 1, 24, 24], np.float32, 1),
        ("torchvision", [3, 28, 21], np.float32, 1 / 255 / 0.224),
        ("torchvision resize=20", [1, 3, "h", "w"], np.float32, 1 / 255 / 0.224),
        ("caffe resize=40x36", [1, 3, 33, 33], np.float32, 1),
        ("caffe", [1, 3, "h", "w"], np.float32, 1),
        ("caffe mean=128", [1, 20, 20, 3], np.int8, 1),
    ],
)
def test_recipes_match_the_host_at_fixed_and_changing_sizes(recipe, shape, dtype, level, tmp_path):
    model = save_identity(tmp_path / "model.onnx", shape, dtype)
    build(model, Frames(recipe)).save(tmp_path / "model.engine")
    changing = burnish.load(tmp_path / "model.engine", device="cpu")
    for size in [(90, 160), (131, 64), (13, 96), (7, 5)]:
        frame = noise(*size, 3)
        expected = on_host(model, frame, recipe)
        for engine in (changing, build(model, Frames(recipe, size))):
            assert_within_rounding(engine(frame[None]), expected, level)


@pytest.mark.parametrize(("recipe", "layout", "level"), [("yolo", "bgr", 1 / 255), ("torchvision", "rgba", 1 / 57)])
def test_pitched_batches_from_either_memory(device, recipe, layout, level, tmp_path):
    model = save_identity(tmp_path / "model.onnx", ["n", 3, 32, 32])
    engine = build(model, Frames(recipe, (54, 96), format=layout), device, shapes={"x": (2, 3, 32, 32)})
    assert (engine.inputs[0].dtype, engine.inputs[0].shape) == (np.uint8, (2, 54, 96, len(layout)))
    surface = noise(2, 60, 128, len(layout))
    colours = [layout.index(colour) for colour in "rgb"]
    for top, left in [(0, 0), (6, 1)]:
        window = np.s_[:, top : top + 54, left : left + 96]
        expected = np.concatenate([on_host(model, frame[..., colours], recipe) for frame in surface[window]])
        assert_within_rounding(engine(surface[window]), expected, level)
        assert_within_rounding(engine(torch.from_numpy(surface).to(device)[window]).cpu().numpy(), expected, level)


def test_one_pitched_frame_from_the_host(device, tmp_path):
    engine = build(save_identity(tmp_path / "model.onnx", [1, 30, 40, 3]), Frames("bgr", (30, 40)), device)
    frame = noise(1, 30, 64, 3)[:, :, :40]
    np.testing.assert_array_equal(engine(frame), frame[..., ::-1])


def test_positions_map_back_to_the_frame(tmp_path):
    model = save_identity(tmp_path / "model.onnx", [1, 3, 640, 640])
    engine = build(model, Frames("yolo"))
    assert burnish.frame_mapping(engine, 1080, 1920) == (3, 3, 0, -420)
    assert burnish.frame_mapping(engine, 320, 160) == (0.5, 0.5, -80, 0)
    with pytest.raises(burnish.Error, match="not built to take frames"):
        burnish.frame_mapping(build(model, None), 1, 1)


def test_the_command_line_builds_such_an_engine_and_gives_it_photos(tmp_path):
    model, engine = save_identity(tmp_path / "model.onnx", ["n", 3, 32, 32]), tmp_path / "frames.engine"
    options = ("build", model, "-o", engine, "--device", "cpu", "--frames")
    assert "need an image recipe" in refuse(*options, "any")
    assert "--frames takes" in refuse(*options, "big", code=2)
    summary = succeed(*options, "8x8:40x60:50x70", "--preprocess", "yolo", "--frame-format", "bgra")
    assert "uint8 [n, frame_height=8..50, frame_width=8..70, 4]" in summary

    expected = on_host(model, noise(45, 70, 3), "yolo")
    given = ("--device", "cpu", "--input", tmp_path / "photo.png")
    assert_within_rounding(run(engine, *given)["y"], expected, 1 / 255)
    assert "applies its own recipe" in refuse("run", engine, *given, "--preprocess", "caffe", code=2)
    assert "build again from the model" in refuse("build", engine, "-o", engine, "--device", "cpu", "--frames", "any")


def test_a_pytorch_module_takes_frames(tmp_path):
    module = torch.nn.Conv2d(3, 4, 3, padding=1)
    frames = Frames("yolo", format="bgr")
    fast = burnish.torch.convert(module, [torch.ones(1, 3, 16, 16)], frames=frames, progress=False)
    batch = noise(3, 27, 48, 3)
    images = build(save_identity(tmp_path / "model.onnx", ["n", 3, 16, 16]), frames)(batch)
    torch.testing.assert_close(fast(torch.from_numpy(batch)), module(torch.from_numpy(images)))


@pytest.mark.parametrize(
    ("frames", "shapes", "message"),
    [
        (Frames("yolo"), None, "which input takes the frames: one of 'x', 'z'"),
        (Frames("yolo", input="z"), None, "input 'z'.*cannot take an image"),
        (Frames("yolo", input="x", format="nv12"), None, "one of rgb, bgr, rgba, bgra, not 'nv12'"),
        (Frames("yolo", (0, 4), input="x"), None, "1 <= min"),
        (Frames("yolo", (4, 4, 3), input="x"), None, "a height and a width"),
        (Frames("yolo crop=6", input="x"), None, r"it is \[1, 3, 8, w\], but the recipe makes \[3, 6, 6\]"),
        (Frames("resize=6", input="x"), None, "leaves some frames too small"),
        (Frames("resize=6x6", input="x"), None, "too small for the 8x6"),
        (Frames("yolo", input="x"), {"x": [(1, 3, 8, 4), (1, 3, 8, 8), (1, 3, 8, 9)]}, "only its batch"),
    ],
)
def test_mistakes(frames, shapes, message, tmp_path):
    inputs = {"x": [1, 3, 8, "w"], "z": [1]}
    model = save_model(tmp_path / "model.onnx", [helper.make_node("Add", ["x", "z"], ["y"])], inputs, {"y": None})
    with pytest.raises(burnish.Error, match=message):
        build(model, frames, shapes=shapes)

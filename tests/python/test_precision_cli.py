"""Calibrating and comparing from the command line."""

import json
import os
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli_support import call, refuse, save_array, succeed
from PIL import Image
from precision_support import build, convnet, dtypes, error, images

import burnish

ON_CPU = ("--device", "cpu")
TRTEXEC = ("trtexec", "--onnx=net.onnx", "--device=cpu", "--duration=0", "--warmUp=0")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(convnet(), "net.onnx")
    Path("photos").mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (10, 14, 14, 3), np.uint8)):
        Image.fromarray(pixels).save(f"photos/{index}.png")
    Path("arrays").mkdir()
    np.save("arrays/many.npy", images(20))


def test_build_calibrates_on_a_folder_of_images_and_compare_checks_it():
    options = ("--precision", "int8", "--calibrate", "photos", *ON_CPU)
    assert "needs a recipe" in refuse("build", "net.onnx", "-o", "e", *options)
    report = succeed("build", "net.onnx", "-o", "e", *options, "--preprocess", "torchvision")
    assert "3 of 4 layers" in report and "2 held out" in report

    from_python = build("net.onnx", "int8", calibration="photos", preprocess="torchvision")
    np.testing.assert_array_equal(burnish.load("e", device="cpu")(images(2)), from_python(images(2)))

    comparison = json.loads(succeed("compare", "net.onnx", "e", "--input", "photos", "--json", *ON_CPU))
    assert comparison["passed"] and comparison["first_fault"] is None and len(comparison["layers"]) == 5
    failed = call("compare", "net.onnx", "e", "--input", "photos", "--tolerance", "1e-4", *ON_CPU)
    assert failed.returncode == 1 and "drifts past it is 'stem'" in failed.stdout
    assert "give the model first" in refuse("compare", "e", "net.onnx", code=2)


def test_other_commands_take_the_options_too():
    options = ("--precision", "auto", "--calibrate", "arrays", "--tolerance", "inf", "--iterations", 1, *ON_CPU)
    assert json.loads(succeed("bench", "net.onnx", "--json", *options))["precision"] == "auto"
    assert "needs samples" in refuse("bench", "net.onnx", "--precision", "int8", *ON_CPU)
    assert "--calibrate" in refuse("bench", "net.onnx", "--preprocess", "yolo", code=2)


def test_trtexec_only_times_int8_without_scales():
    result = call(*TRTEXEC, "--int8")
    assert result.returncode == 0 and "scales come from noise" in result.stderr
    assert "3 of 4 layers" in result.stderr


def test_trtexec_reads_our_cache():
    succeed(
        "build",
        "net.onnx",
        "-o",
        "first",
        "--precision",
        "int8",
        "--calibrate",
        "arrays",
        "--calibration-cache",
        "cache",
        *ON_CPU,
    )
    succeed(*TRTEXEC, "--best", "--calib=cache", "--saveEngine=second")
    first, second = (burnish.load(name, device="cpu")(images(2)) for name in ("first", "second"))
    np.testing.assert_array_equal(second, first)


def test_trtexec_reads_tensorrts_table():
    peaks = {name: np.abs(build("net.onnx", outputs=name)(images(20))).max() for name in ("pool", "a.relu")}
    lines = [f"{name}: {struct.pack('>f', peak / 127).hex()}\n" for name, peak in peaks.items()]
    Path("table").write_text("TRT-8601-EntropyCalibration2\n" + "".join(lines))

    succeed(*TRTEXEC, "--int8", "--calib=table", "--saveEngine=e")

    engine = burnish.load("e", device="cpu")
    assert [dtypes(engine)[name] for name in "aby"] == ["int8", "int8", "float32"]
    assert 1e-3 < error(engine(images(4, seed=2)), build("net.onnx")(images(4, seed=2))) < 0.03

    Path("table").write_bytes(("\ufeffTRT-8601-EntropyCalibration2\n" + "".join(lines)).replace("\n", " \r").encode())
    np.testing.assert_array_equal(build("net.onnx", "int8", calibration_cache="table")(images(4)), engine(images(4)))
    Path("table").write_text("TRT-8601-EntropyCalibration2\npool: 0.0078\n")
    with pytest.raises(burnish.Error, match=r"the line 'pool: 0\.0078' is not a name and a scale"):
        build("net.onnx", "int8", calibration_cache="table")


def test_a_processor_without_vnni_computes_the_same_function():
    build("net.onnx", "int8", calibration="arrays").save("e")
    np.save("x.npy", x := images(4, seed=2))
    result = call(
        "run", "e", "--input", "x.npy", "--output", "y.npy", *ON_CPU, env=os.environ | {"DNNL_MAX_CPU_ISA": "AVX2"}
    )
    assert "has no int8 arithmetic" in result.stderr
    assert error(np.load("y.npy"), burnish.load("e", device="cpu")(x)) < 1e-3


def test_an_engine_that_takes_frames_is_calibrated_and_compared_on_them():
    frames = ("--frames", "20x24", "--frame-format", "bgra", "--preprocess", "torchvision")
    assert "3 of 4 layers" in succeed(
        "build", "net.onnx", "-o", "e", "--precision", "int8", "--calibrate", "photos", *frames, *ON_CPU
    )
    assert "Passed" in succeed(
        "compare",
        "net.onnx",
        "e",
        *ON_CPU,
        "--input",
        save_array("frame.npy", np.random.default_rng(0).integers(0, 256, (1, 20, 24, 4), np.uint8)),
    )

"""`burnish trtexec`."""

import json
import os
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from caffe_support import inputs, layer, save
from cli_support import call, random, refuse, run_example, save_array, save_classifier, save_model, succeed
from onnx.helper import make_node

BRIEFLY = ["--warmUp=0", "--duration=0"]
ON_CPU = ["trtexec", "--device=cpu", *BRIEFLY]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save_classifier("net.onnx")


def statistics(text, field):
    (line,) = re.findall(f"^{field}: (.*)", text, re.MULTILINE)
    return {name: float(value) for name, value in re.findall(r"(\S+) = (\S+) ms", line)}


def dumped(text):
    return np.array(text.partition("Output Tensors:\n")[2].splitlines()[1].split(), np.float32)


def test_builds_times_and_exports(model, device):
    x = random(4, 3, 8, 8)
    x.tofile("x.bin")
    flags = "--shapes=x:4x3x8x8 --iterations=12 --loadInputs=x:x.bin --dumpOutput --exportTimes=t --exportProfile=p"
    text = succeed("trtexec", f"--onnx={model}", f"--device={device}", "--noTF32", *BRIEFLY, *flags.split())

    (expected,) = onnxruntime.InferenceSession(model).run(None, {"x": x})
    np.testing.assert_allclose(dumped(text), expected.ravel(), atol=1e-4)
    calls = json.loads(Path("t").read_text())
    assert len(calls) == 12 and all((each["h2dMs"] > 0) == (device == "cuda") for each in calls)
    for field, key in [("Latency", "latencyMs"), ("GPU Compute Time", "computeMs"), ("H2D Latency", "h2dMs")]:
        times, printed = sorted(each[key] for each in calls), statistics(text, field)
        assert [printed["min"], printed["median"], printed["max"]] == [times[0], times[5], times[-1]]
    throughput = float(re.search(r"Throughput: (\S+) qps", text)[1])
    assert throughput == pytest.approx(12e3 / (calls[-1]["endD2hMs"] - calls[0]["startH2dMs"]), rel=1e-4)
    count, *steps = json.loads(Path("p").read_text())
    assert count["count"] >= 5 and sum(step["percentage"] for step in steps) == pytest.approx(100)
    assert "conv + relu" in [step["name"] for step in steps]


def test_without_host_copies(model, device):
    text = succeed("trtexec", f"--onnx={model}", f"--device={device}", "--noDataTransfers", *BRIEFLY)
    assert statistics(text, "Latency") == statistics(text, "GPU Compute Time")


def test_a_range_of_shapes(model):
    ranges = ["--minShapes=x:1x3x8x8", "--optShapes=x:2x3x8x8", "--maxShapes=x:4x3x8x8", "--workspace=64"]
    assert "Throughput" not in succeed(*ON_CPU, f"--onnx={model}", *ranges, "--saveEngine=e", "--skipInference")
    assert "Input x: 2x3x8x8" in succeed(*ON_CPU, "--loadEngine=e")
    assert "Input x: 3x3x8x8" in succeed(*ON_CPU, "--loadEngine=e", "--shapes=x:3x3x8x8")
    for shapes, cause in [("x:5x3x8x8", "'x'"), ("y:1x3x8x8", "no input 'y'")]:
        result = call(*ON_CPU, "--loadEngine=e", f"--shapes={shapes}")
        assert result.returncode == 1 and cause in result.stderr
    assert "use --loadEngine" in refuse(*ON_CPU, "--onnx=e", code=2)


def test_names_with_colons_and_arrays_as_inputs():
    shapes = {"a:0": ["n"], "b:0": ["n"]}
    save_model("add.onnx", [make_node("Add", list(shapes), ["sum"])], shapes, {"sum": ["n"]})
    save_array("a.npy", np.float32([1, 2, 3]))
    np.float32([10, 20, 30]).tofile("b.bin")
    command = [*ON_CPU, "--onnx=add.onnx", "--memPoolSize=workspace:1G", "--loadInputs='a:0':a.npy,b:0:b.bin"]
    assert dumped(succeed(*command, "--shapes='a:0':3,b:0:3", "--dumpOutput")).tolist() == [11, 22, 33]
    assert "is float32 4, but a.npy holds float32 3" in call(*command, "--shapes=a:0:4,b:0:4").stderr
    Path("b.bin").write_bytes(b"short")
    assert "12 bytes, but b.bin has 5" in call(*command, "--shapes=a:0:3,b:0:3").stderr


def test_best_means_fp16_and_idle_flags_get_a_line_each(model):
    result = call(*ON_CPU, f"--onnx={model}", "--best", "--useCudaGraph", "--avgRuns=5", "--saveEngine=e")
    assert result.returncode == 0 and "--best means FP16" in result.stderr
    assert result.stderr.count("has no meaning") == 2
    assert "float16" in succeed("inspect", "e", "--device", "cpu", "--json")
    assert "--fp16 is ignored" in call(*ON_CPU, "--loadEngine=e", "--fp16").stderr


@pytest.mark.parametrize(
    ("flags", "cause", "code"),
    [
        ("--int8 --saveEngine=e", "needs --calib or a quantised model", 1),
        ("--int8 --fp8", "one of --int8 and --fp8", 2),
        ("--fp16 --calib=table", "--calib needs", 2),
        ("--useDLACore=0", "DLA", 2),
        ("--fast", "--fast is not known", 2),
        ("--loadEngine=e", "one of --onnx", 2),
        ("--model=w", "--deploy", 2),
        ("--saveEngine out", "--saveEngine=FILE", 2),
        ("--saveEngine=net.onnx", "would replace the model", 2),
        ("--fp16=0", "takes no value", 2),
        ("--iterations=-1", "'-1'", 2),
        ("--shapes=1x3x8x8", "no name", 2),
        ("--shapes=x:1x3x", "1x3x", 2),
        ("--minShapes=x:1x3x8x8 --optShapes=x:1x3x8x8", "all three", 2),
        ("--memPoolSize=workspace:lots", "lots", 2),
    ],
)
def test_refusals(model, flags, cause, code):
    assert cause in refuse("trtexec", f"--onnx={model}", *flags.split(), code=code)


def build_with_cache(cache, device="cpu"):
    flags = ["--onnx=net.onnx", f"--device={device}", "--skipInference", "--timingCacheFile=timings", "--verbose"]
    return call("trtexec", *flags, env=os.environ | {"BURNISH_CACHE_DIR": cache})


def test_the_timing_file_carries_the_cache():
    entries = {"0" * 32: b"one\n 2\n\0", "f" * 32: b""}
    Path("here/timings").mkdir(parents=True)
    for name, content in entries.items():
        Path("here/timings", name).write_bytes(content)
    assert "wrote 2 timings" in build_with_cache("here").stderr
    assert "read 2 timings" in build_with_cache("there").stderr
    assert {path.name: path.read_bytes() for path in Path("there/timings").iterdir()} == entries


@pytest.mark.parametrize(
    ("content", "message", "code"),
    [
        (b"another program's", "left alone", 0),
        (b"burnish timings 1\n" + b"0" * 32 + b" 4\ncut", "damaged", 1),
        (b"burnish timings 1\n../" + b"0" * 29 + b" 1\nx", "damaged", 1),
    ],
)
def test_other_timing_files_are_kept(content, message, code):
    Path("timings").write_bytes(content)
    result = build_with_cache("cache")
    assert result.returncode == code and message in result.stderr
    assert Path("timings").read_bytes() == content


@pytest.mark.gpu
def test_carried_timings_spare_the_tuning():
    assert "timed '" in build_with_cache("here", "cuda").stderr
    again = build_with_cache("there", "cuda")
    assert again.returncode == 0 and "timed '" not in again.stderr


def test_help():
    assert "--saveEngine=FILE" in succeed("trtexec", "--help") and "trtexec" in succeed("--help")


def test_the_example(model):
    text = run_example("trtexec.sh", model, "net.engine", "--shapes=x:2x3x8x8", *BRIEFLY)
    assert all(word in text for word in ("Engine built", "Engine loaded", "Throughput:", "conv, relu"))


def save_caffe(weights=None):
    product = layer("InnerProduct", "inner_product_param { num_output: 2 }", tops="fc")
    save(Path(), inputs(x=(10, 5)) + product + layer("ReLU", "", "fc"), weights)


def test_caffe_with_its_weights():
    x, matrix, bias = random(3, 5), random(2, 5), random(2)
    save_caffe({"fc": [matrix, bias]})
    x.tofile("x.bin")
    caffe = ["--deploy=net.prototxt", "--model=net.caffemodel"]
    feed = ["--shapes=x:3x5", "--loadInputs=x:x.bin", "--dumpOutput"]
    expected = (x @ matrix.T + bias).ravel()
    assert expected.min() < 0 < expected.max()

    result = call(*ON_CPU, *caffe, *feed, "--saveEngine=e")
    assert result.returncode == 0 and "random" not in result.stderr, result.stderr
    np.testing.assert_allclose(dumped(result.stdout), expected.clip(0), atol=1e-4)
    np.testing.assert_allclose(dumped(succeed(*ON_CPU, "--loadEngine=e", *feed)), expected.clip(0), atol=1e-4)
    np.testing.assert_allclose(dumped(succeed(*ON_CPU, *caffe, *feed, "--output=fc")), expected, atol=1e-4)
    assert "would replace the model" in refuse(*ON_CPU, *caffe, "--saveEngine=net.caffemodel", code=2)


def test_caffe_without_weights_is_timed_but_not_saved():
    save_caffe()
    result = call(*ON_CPU, "--deploy=net.prototxt", "--output=y")
    assert result.returncode == 0 and result.stderr.count("random ones") == 1, result.stderr
    assert "Input x: 1x5" in result.stdout and "Throughput" in result.stdout
    assert "--model" in refuse(*ON_CPU, "--deploy=net.prototxt", "--saveEngine=e")
    assert not Path("e").exists()
    assert "absent.caffemodel" in refuse(*ON_CPU, "--deploy=net.prototxt", "--model=absent.caffemodel")

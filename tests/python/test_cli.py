"""The commands, their options and their errors."""

import json
import os
import resource
import signal

import numpy as np
import onnxruntime
import pytest
from cli_support import call, random, refuse, run, save_array, save_classifier, save_identity, save_model, succeed
from onnx.helper import make_node


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_classifier(tmp_path_factory.mktemp("model") / "net.onnx")


@pytest.fixture(scope="module")
def engine(model):
    path = model.with_suffix(".engine")
    succeed("build", model, "-o", path, "--device", "cpu")
    return path


@pytest.fixture
def x():
    return save_array("x.npy", random(2, 3, 8, 8))


def assert_matches(scores, model, x, tolerance=1e-5):
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"x": np.load(x)})
    assert (scores.shape, scores.dtype) == (expected.shape, expected.dtype)
    assert np.linalg.norm(scores - expected) <= tolerance * np.linalg.norm(expected)


def test_runs_a_model(model, x, device):
    assert_matches(run(model, "--input", x, "--device", device)["scores"], model, x)


def test_builds_an_engine_that_is_told_by_its_content(model, x, device):
    summary = succeed("build", model, "-o", "really_an_engine.onnx", "--device", device)
    assert "input  x: float32 [batch" in summary
    outputs = run("really_an_engine.onnx", "--input", f"x={x}", "--device", device, "--no-replan")
    assert_matches(outputs["scores"], model, x)


def test_builds_from_an_engine(model, engine, x, device):
    succeed("build", engine, "-o", "both.engine", "--device", device)
    for each in {"cpu", device}:
        assert_matches(run("both.engine", "--input", x, "--device", each, "--no-replan")["scores"], model, x)


def test_half_precision_keeps_the_types_outside(model, x, device):
    outputs = run(model, "--input", x, "--device", device, "--precision", "fp16", "--keep-fp32", "classify")
    assert_matches(outputs["scores"], model, x, tolerance=1e-2)


def test_shape_range(model, x):
    succeed("build", "--shape", "x=1x3x8x8:2x3x8x8:4x3x8x8", "--workspace", "16M", model, "-o", "net.engine")
    assert_matches(run("net.engine", "--input", x)["scores"], model, x)
    message = refuse("run", "net.engine", "--input", save_array("five.npy", random(5, 3, 8, 8)))
    assert "'x'" in message and "4" in message and "5" in message


def test_chosen_outputs(model, x):
    outputs = run(model, "--input", x, "--outputs", "active,features")
    assert list(outputs) == ["active", "features"]
    np.testing.assert_array_equal(outputs["active"], np.maximum(outputs["features"], 0))


def test_inputs_go_by_name_and_then_by_order():
    model = save_model("sub.onnx", [make_node("Sub", ["a", "b:0"], ["y"])], {"a": [1], "b:0": [1]}, {"y": [1]})
    five, two = save_array("five.npy", np.float32([5])), save_array("k=2.npy", np.float32([2]))
    assert run(model, "--input", five, two)["y"] == 3
    assert run(model, "--input", f"b:0={five}", "--input", f"a={two}")["y"] == -3
    assert run(model, "--input", five, f"a={two}")["y"] == -3
    assert "'b:0'" in refuse("run", model, "--input", five, code=2)
    assert "no input is left" in refuse("run", model, "--input", five, two, five, code=2)
    assert "twice" in refuse("run", model, "--input", f"a={five}", f"a={two}", code=2)
    assert "'a', 'b:0'" in refuse("run", model, "--input", f"c={five}", two)


def test_output_folder_has_safe_and_distinct_names(tmp_path):
    names = {"a/b": "Relu", "a_b": "Neg", "../up": "Abs"}
    nodes = [make_node(kind, ["x"], [name]) for name, kind in names.items()]
    model = save_model("m.onnx", nodes, {"x": [2]}, {name: [2] for name in names})
    x = save_array("x.npy", np.float32([-1, 2]))
    succeed("run", model, "--input", x, "--output", "new/out")
    saved = {path.name: np.load(path).tolist() for path in (tmp_path / "new/out").iterdir()}
    assert saved == {"a_b_2.npy": [0, 2], "a_b.npy": [1, -2], "_._up.npy": [1, 2]}
    assert list(run(model, "--input", x)) == list(names)
    assert "3 outputs" in refuse("run", model, "--input", x, "--output", "y.npy", code=2)


def test_prints_a_summary_by_default():
    x = save_array("x.npy", np.arange(12, dtype=np.float32).reshape(3, 4) / 2)
    printed = succeed("run", save_identity("m.onnx", [3, 4]), "--input", x)
    assert printed == "y: float32 [3, 4] 0 0.5 1 1.5 2 2.5 3 3.5 4 4.5 ...\n"


def best_classes(scores, *arguments):
    x = save_array("x.npy", np.float32(scores))
    printed = succeed("run", save_identity("m.onnx", np.shape(scores)), "--input", x, *arguments)
    return [" ".join(line.split()) for line in printed.splitlines()]


def test_top_classes():
    scores = [[1, 3, 2], [5, 4, np.nan]]
    assert best_classes(scores, "--top", 2) == ["y[0]:", "1 3", "2 2", "y[1]:", "2 nan", "0 5"]
    assert best_classes([[[[1]], [[2]]]], "--top", 9) == ["y:", "1 2", "0 1"]


@pytest.mark.parametrize(
    "text",
    [
        "cat\nsea lion\ncafé\n",
        "cat\nsea lion\ncafé",
        "cat\r\nsea lion\r\ncafé\r\n",
        "cat\rsea lion\rcafé\r",
        "\ufeffcat\nsea lion\ncafé\n",
        "# Classes\n\ncat \n\n\tsea lion\ncafé\n\n\n",
    ],
)
def test_labels_as_people_save_them(tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    assert best_classes([[3, 1, 2]], "--labels", "labels.txt") == ["y:", "0 3 cat", "2 2 café", "1 1 sea lion"]


def test_blank_and_hash_can_be_classes(tmp_path):
    (tmp_path / "labels.txt").write_text("\n#\na\n")
    assert best_classes([[3, 2, 1]], "--labels", "labels.txt") == ["y:", "0 3", "1 2 #", "2 1 a"]


def test_labels_that_do_not_fit(engine, x, tmp_path):
    (tmp_path / "two.txt").write_text("a\nb\n")
    (tmp_path / "wide.txt").write_text("a\nb\n", encoding="utf-16")
    command = ["run", engine, "--device", "cpu", "--input", x, "--labels"]
    assert "two.txt has 2 lines, but no output has that many classes: 'scores' is [2, 6]" in refuse(*command, "two.txt")
    assert "UTF-8" in refuse(*command, "wide.txt")
    assert "'absent.txt': No such file" in refuse(*command, "absent.txt")


def test_bench_json(model, device):
    arguments = ["--device", device, "--shape", "x=4x3x8x8", "--warmup", 0, "--iterations", 7, "--steps", "--json"]
    report = json.loads(succeed("bench", model, *arguments))
    assert report["device"].startswith(device) and report["calls"] == 7 and report["build_seconds"] > 0
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": [4, 3, 8, 8]}]
    latencies = [report["latency_us"][name] for name in ("min", "p50", "p90", "p99", "max")]
    assert latencies == sorted(latencies) and latencies[0] > 0
    assert report["throughput"]["items_per_second"] == pytest.approx(4 * report["throughput"]["calls_per_second"])
    memory = report["memory_bytes"]
    assert memory["weights"] > 0 and memory["arena"] >= memory["largest_live_set"] > 0
    assert any({"conv", "relu"} <= set(step["layers"]) for step in report["steps"])


def test_bench_times_an_engine_at_any_shape_that_it_takes(engine):
    command = ["bench", engine, "--device", "cpu", "--warmup", 0, "--duration", 0]
    tuned = succeed(*command, "--steps")
    assert all(word in tuned for word in ("[1, 3, 8, 8]", "load", "p99", "over 10 calls", "arena", "classify"))
    other = succeed(*command, "--shape", "3x3x8x8")
    assert "[3, 3, 8, 8]" in other and "arena" not in other


def test_bench_asks_for_a_size_that_it_cannot_know():
    assert "--shape x=" in refuse("bench", save_identity("m.onnx", [1, "length"]), code=2)


def test_devices(device):
    lines = succeed("devices").splitlines()
    assert lines[-1].startswith("cpu") and all("fp32" in line for line in lines)
    assert any(line.startswith(device) for line in lines)


@pytest.mark.parametrize("command", ["", "build", "run", "bench", "profile", "inspect", "devices"])
def test_help(command):
    assert f"Usage: burnish {command}" in succeed(*command.split(), "--help")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "a command is needed"),
        ("polish", "polish"),
        ("build MODEL", "--output"),
        ("build -o out", "MODEL"),
        ("build MODEL -o out --fast", "--fast"),
        ("build MODEL -o out --device gpu", "gpu"),
        ("build MODEL -o out --precision half", "half"),
        ("build MODEL -o out --shape x=1,3,8,8", "1,3,8,8"),
        ("build MODEL -o out --shape x=-1x3x8x8", "-1x3x8x8"),
        ("build MODEL -o out --shape x=1x3x8x8:2x3x8x8", "MIN:OPT:MAX"),
        ("build MODEL -o out --workspace plenty", "--workspace"),
        ("build MODEL -o out --workspace -1", "--workspace"),
        ("build MODEL -o out --no-replan", "is a model"),
        ("build MODEL -o MODEL", "would replace the model"),
        ("run MODEL", "--input x=FILE"),
        ("run --input x.npy MODEL --top 1", "put it before --input"),
        ("run MODEL --top 0", "--top"),
        ("bench MODEL --iterations 0", "--iterations"),
    ],
)
def test_wrong_usage(model, arguments, cause):
    assert cause in refuse(*(model if word == "MODEL" else word for word in arguments.split()), code=2)
    assert os.listdir() == []


def test_an_empty_argument_is_not_taken_for_none(model, x):
    assert "'--output' is empty" in refuse("run", model, "--input", x, "--output", "", code=2)


def flip_a_byte(data, at):
    return data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]


@pytest.mark.parametrize("command", [["build", "-o", "out.engine"], ["run", "--input", "x.npy"], ["bench"]])
@pytest.mark.usefixtures("x")
def test_each_kind_of_bad_file_has_its_own_error(model, engine, tmp_path, command):
    onnx_bytes, engine_bytes = model.read_bytes(), engine.read_bytes()
    messages = [refuse(command[0], "bad", *command[1:])]
    assert "No such file" in messages[0]
    for content in [
        b"",
        onnx_bytes[: len(onnx_bytes) // 2],
        engine_bytes[: len(engine_bytes) // 2],
        flip_a_byte(engine_bytes, len(engine_bytes) // 2),
    ]:
        (tmp_path / "bad").write_bytes(content)
        messages.append(refuse(command[0], "bad", *command[1:]))
    assert len(set(messages)) == len(messages)
    assert all("bad" in message and message.count("\n") == 1 for message in messages)


@pytest.mark.parametrize("content", [b"<!DOCTYPE html>\n<title>404</title>\n", bytes(range(256)) * 4])
def test_a_file_that_is_no_model(tmp_path, content):
    (tmp_path / "net.onnx").write_bytes(content)
    message = refuse("bench", "net.onnx")
    assert "net.onnx" in message and message.count("\n") == 1


@pytest.mark.parametrize("source", ["model", "engine"])
@pytest.mark.parametrize(
    ("array", "found", "expected"),
    [
        (np.zeros((1, 4, 8, 8), np.float32), "1x4x8x8", "batch"),
        (np.zeros((3, 8, 8), np.float32), "3x8x8", "batch"),
        (np.zeros((1, 3, 8, 8), np.float64), "float64", "float32"),
        (np.zeros((1, 3, 8, 8), np.int32), "int32", "float32"),
    ],
)
def test_wrong_input(request, source, array, found, expected):
    message = refuse("run", request.getfixturevalue(source), "--input", save_array("x.npy", array), "--output", "y.npz")
    assert "'x'" in message and found in message and expected in message and message.count("\n") == 1
    assert os.listdir() == ["x.npy"]


def test_shape_that_the_model_does_not_take(model):
    assert "3x8x8" in refuse("build", model, "-o", "out", "--shape", "x=3x8x8")
    assert "the inputs are 'x'" in refuse("build", model, "-o", "out", "--shape", "image=1x3x8x8")


def test_unsupported_operators_are_listed_and_the_old_engine_survives(tmp_path):
    nodes = [
        make_node("Relu", ["x"], ["a"]),
        make_node("Shimmer", ["a"], ["b"], name="first", domain="com.example"),
        make_node("Gleam", ["b"], ["y"], name="second", domain="com.example"),
    ]
    model = save_model("m.onnx", nodes, {"x": [2]}, {"y": [2]})
    (tmp_path / "out.engine").write_text("old")
    message = refuse("build", model, "-o", "out.engine")
    assert all(word in message for word in ("Shimmer", "first", "Gleam", "second"))
    assert (tmp_path / "out.engine").read_text() == "old"
    assert sorted(os.listdir()) == ["m.onnx", "out.engine"]
    succeed("build", model, "-o", "out.engine", "--outputs", "a")


@pytest.mark.parametrize("source", ["model", "engine"])
def test_cuda_without_a_gpu(request, source):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    message = refuse("build", request.getfixturevalue(source), "-o", "out", "--device", "cuda", env=hidden)
    assert "cuda" in message and message.count("\n") == 1
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("absent/out", "No such file"),
        ("file/out", "Not a directory"),
        (".", "a folder"),
        ("pipe", "not a regular file"),
    ],
)
def test_unwritable_output_is_found_before_any_work(tmp_path, target, cause):
    (tmp_path / "file").touch()
    os.mkfifo("pipe")
    result = call("build", "never_opened.onnx", "-o", target)
    assert result.returncode == 1
    assert result.stderr.startswith(f"burnish: error: cannot write '{target}': ") and cause in result.stderr


def test_a_kill_during_a_save_leaves_the_old_file(model, engine, tmp_path):
    old, target = engine.read_bytes(), tmp_path / "old.engine"
    target.write_bytes(old)

    def die_halfway():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) // 2,) * 2)

    result = call("build", model, "-o", target, "--device", "cpu", preexec_fn=die_halfway)
    assert result.returncode == -signal.SIGXFSZ
    assert target.read_bytes() == old
    assert not list(tmp_path.glob(".burnish-*"))

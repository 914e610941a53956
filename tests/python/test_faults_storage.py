"""A full disk, caches that are damaged, unwritable or shared, and a full GPU."""

import contextlib
import functools
import os
import resource
import subprocess
from pathlib import Path

import cli_support as cli
import numpy as np
import onnx
import pytest
import torch
from faults_support import WEIGHTS, assert_right, build, layer, rows
from onnx import helper

import burnish


@contextlib.contextmanager
def full_disk(room):
    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, earlier[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds a model, its engine, an input and its weights, and is the working folder."""
    monkeypatch.chdir(tmp_path)
    onnx.save(layer(), "model.onnx")
    build(layer()).save("model.engine")
    np.save("x.npy", rows(3))
    burnish.write_wts("model.wts", {"w": WEIGHTS})
    Path("out").mkdir()
    return tmp_path


@contextlib.contextmanager
def left_whole(path):
    old = "burnish-calibration 1 old"  # a calibration cache replaces only another
    Path(path).write_text(old)
    yield
    assert Path(path).read_text() == old
    assert os.listdir(Path(path).parent) == [Path(path).name]


@pytest.mark.parametrize(
    "write",
    [
        lambda path: burnish.load("model.engine", device="cpu").save(path),
        lambda path: burnish.write_wts(path, {"w": WEIGHTS}),
        lambda path: burnish.prune("model.onnx", path, calibration=rows(3), sparsity="2:4", progress=False),
        lambda path: build(
            "model.onnx", precision="int8", calibration=rows(3), calibration_cache=path, tolerance=np.inf
        ),
    ],
    ids=["engine", "wts", "pruned model", "calibration cache"],
)
def test_a_full_disk_leaves_the_old_file(folder, write):
    # The samples wait in a temporary file, which has to fit.
    refusal = pytest.raises(burnish.Error, match="cannot write 'out/file': File too large")
    with left_whole("out/file"), refusal, full_disk(rows(3).nbytes):
        write("out/file")


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("build model.onnx --device cpu -o out/file", "out/file"),
        ("refit model.engine --device cpu --weights model.wts -o out/file", "out/file"),
        ("run model.engine --device cpu --input x.npy --output out/y.npy", "out/y.npy"),
        ("run model.engine --device cpu --input x.npy --output out/y.npz", "out/y.npz"),
        ("run model.engine --device cpu --input x.npy --output out", "out/y.npy"),
        ("inspect model.engine --device cpu --html out/file", "out/file"),
        ("profile model.engine --device cpu --trace out/file", "out/file"),
    ],
)
def test_a_full_disk_leaves_the_command_lines_old_file(folder, command, path):
    with left_whole(path), full_disk(32):
        # Like Python, it then ignores the signal for a file that is too large, and gets the error.
        result = cli.call(*command.split(), restore_signals=False)
    assert result.returncode == 1
    assert f"burnish: error: cannot write '{path}': File too large" in result.stderr


@pytest.mark.gpu
def test_shared_damaged_and_unwritable_caches_do_no_harm(folder, monkeypatch):
    def assert_builds(cache):
        monkeypatch.setenv("BURNISH_CACHE_DIR", cache)
        stages = set()
        assert_right(build(layer(), "cuda", lambda stage, *_: stages.add(stage))(rows(1)), rows(1))
        return "timing kernels" in stages

    monkeypatch.setenv("BURNISH_CACHE_DIR", "cache")
    builds = [
        subprocess.Popen(["burnish", "build", "model.onnx", "--device", "cuda", "-o", "new.engine"]) for _ in "ab"
    ]
    assert [process.wait() for process in builds] == [0, 0]
    assert_right(burnish.load("new.engine", device="cuda", replan=False)(rows(1)), rows(1))
    assert not assert_builds("cache")

    for index, entry in enumerate(sorted(Path("cache").glob("*/*"))):
        data = entry.read_bytes()
        entry.write_bytes([b"", data[: len(data) // 2], data[:-1] + bytes([data[-1] ^ 1])][index % 3])
    assert assert_builds("cache")
    assert not assert_builds("cache")
    # Permissions would not stop root.
    assert assert_builds("/proc/burnish")


@pytest.mark.gpu
def test_running_out_of_gpu_memory_is_an_error_that_passes(tmp_path):
    """This fills the GPU, so nothing else should be using it."""
    size, out_of_memory = 1 << 14, functools.partial(pytest.raises, burnish.Error, match="the GPU is out of memory")
    # The differences take 1 GiB, and the input and output little.
    nodes = [
        helper.make_node("Sub", ["x", "w"], ["differences"]),
        helper.make_node("CumSum", ["differences", "axis"], ["sums"]),
        helper.make_node("ReduceMax", ["sums"], ["y"], axes=[1]),
    ]
    weights = {"w": np.ones((1, size), np.float32), "axis": np.array(1)}
    model = cli.save_model(tmp_path / "model.onnx", nodes, {"x": [size, 1]}, {"y": None}, weights)
    engine = build(model, "cuda")
    engine.save(tmp_path / "model.engine")
    x, stream = torch.full((size, 1), 2.0, device="cuda"), torch.cuda.Stream()

    def assert_runs(engine):
        assert torch.equal(engine(x), torch.full_like(x, size))

    assert_runs(engine)
    torch.cuda.empty_cache()
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - (256 << 20), dtype=torch.uint8, device="cuda")
    try:
        with out_of_memory():
            build(model, "cuda")
        with out_of_memory(), pytest.MonkeyPatch.context() as patch:
            patch.setenv("BURNISH_TUNE_BREADTH", "2")  # so that the timings are not in the cache
            build(model, "cuda")
        with out_of_memory():
            burnish.load(tmp_path / "model.engine", device="cuda")
        with out_of_memory(), torch.cuda.stream(stream):  # which needs an arena of its own
            engine(x)
        assert_runs(engine)
    finally:
        del ballast
        torch.cuda.empty_cache()
    with torch.cuda.stream(stream):
        assert_runs(engine)
    assert_runs(build(model, "cuda"))
    assert_runs(burnish.load(tmp_path / "model.engine", device="cuda"))

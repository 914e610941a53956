"""Threads, Ctrl-C and long runs. test_faults_storage.py has full disks, caches and GPU memory."""

import _thread
import contextlib
import fcntl
import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from faults_support import allocated_on_the_host, assert_right, build, layer, rows

import burnish
from burnish.torch import convert


@pytest.fixture(scope="module")
def engine(device):
    return build(layer(), device)


def press_ctrl_c_soon():
    threading.Timer(0.2, _thread.interrupt_main).start()


@pytest.fixture
def ctrl_c():
    """Expects what it guards to be stopped by a Ctrl-C that comes once that is under way."""

    @contextlib.contextmanager
    def soon():
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c_soon()
            yield

    # A process that a shell starts in the background ignores the signal.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield soon
    signal.signal(signal.SIGINT, earlier)


def test_eight_threads_each_get_their_own_answers(engine, device):
    start = threading.Barrier(8)

    def work(thread):
        has_own_stream = device == "cuda" and thread >= 3
        with torch.cuda.stream(torch.cuda.Stream()) if has_own_stream else contextlib.nullcontext():
            start.wait()
            # Pairs of threads meet each shape together, and there are more than an engine keeps plans for.
            inputs = [
                rows(1 if call % 2 else 33 + thread // 2 * 20 + call // 2, thread) + call % 5 for call in range(40)
            ]
            outputs = [engine(torch.from_numpy(x).to(device) if thread % 4 else x) for x in inputs]
            for x, y in zip(inputs, outputs, strict=True):
                assert_right(y, x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def lets_others_run(action):
    """With no forced switches, another thread can only run if `action` releases the GIL."""
    go, seen = threading.Event(), []
    other = threading.Thread(target=lambda: seen.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(100_000):
            if seen:
                return True
            action()
        return False
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_the_gil_is_released(engine, tmp_path):
    x, path = rows(1), str(tmp_path / "layer.engine")
    network = burnish.Network.from_onnx(layer().SerializeToString(), {})
    assert not lets_others_run(lambda: engine.device)
    assert lets_others_run(lambda: engine(x))
    assert lets_others_run(lambda: engine.save(path))
    assert lets_others_run(lambda: burnish.load(path, device=engine.device, progress=False))
    assert lets_others_run(lambda: build(network))


def endless():
    """A model whose loop takes centuries."""
    return onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
        g (float[1, 8] x) => (float[1, 8] y) <int64 steps = {4000000000000000000}, bool yes = {1}> {
            y = Loop(steps, yes, x) <body = b (int64 i, bool on, float[1, 8] v) => (bool still, float[1, 8] next) {
                still = Identity(on) next = Sin(v) }> }""")


def test_ctrl_c_stops_running_comparing_and_calibrating(ctrl_c, tmp_path):
    engine, x = build(endless()), rows(1)[:, :8]
    with ctrl_c():
        engine(x)
    with ctrl_c():
        engine(torch.from_numpy(x))
    with ctrl_c():
        burnish.compare(endless(), engine)
    with ctrl_c():
        build(endless(), precision="int8", calibration=[x, x + 1, x + 2], calibration_cache=tmp_path / "cache")
    assert not list(tmp_path.iterdir())


def test_ctrl_c_ends_the_command_line(tmp_path):
    onnx.save(endless(), tmp_path / "endless.onnx")
    np.save(tmp_path / "samples.npy", rows(4)[:, :8])
    command = "burnish build endless.onnx -o new.engine --device cpu --precision int8 --calibrate samples.npy"
    with subprocess.Popen(
        command.split(),
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline().startswith(b"Optimising")
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert sorted(os.listdir(tmp_path)) == ["endless.onnx", "samples.npy"]


@pytest.mark.gpu
@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_a_wait_for_another_builds_timing(tmp_path, monkeypatch):
    def press_once_compiled(stage, done, total):
        if stage == "compiling kernels" and done == total and not pressed:
            pressed.append(True)
            press_ctrl_c_soon()

    pressed = []
    monkeypatch.setenv("BURNISH_CACHE_DIR", str(tmp_path))
    with (tmp_path / "gpu.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(KeyboardInterrupt):
            build(layer(), "cuda", progress=press_once_compiled)
    assert_right(build(layer(), "cuda")(rows(1)), rows(1))


def assert_flat_over_100000_calls(call, device):
    """The GPU's figure counts other processes too."""

    def after(calls):
        for index in range(calls):
            call(index)
        gc.collect()
        if device == "cuda":
            torch.cuda.synchronize()
        on_gpu = -torch.cuda.mem_get_info()[0] if device == "cuda" else 0
        return np.array([allocated_on_the_host(), sys.getallocatedblocks(), on_gpu])

    # The driver's queues take a while to reach their size.
    warm = after(10_000)
    host_bytes, objects, gpu_bytes = after(100_000) - warm
    assert host_bytes < 8 * 100_000, "the smallest allocation takes 32 bytes"
    assert objects < 1000
    assert gpu_bytes <= 4 << 20


def test_memory_is_flat_through_numpy(engine, device):
    inputs = rows(1), rows(40)
    assert_flat_over_100000_calls(lambda index: engine(inputs[index % 2]), device)


def test_memory_is_flat_through_pytorch(device):
    x = torch.ones(1, 16, device=device)
    fast = convert(torch.nn.Softmax(-1), [x], progress=False)
    assert_flat_over_100000_calls(lambda _: fast(x), device)

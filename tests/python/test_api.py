import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from cli_support import random, run_python

import burnish

WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3) / 10 - 0.5


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18, "mine" : 1]> {graph}')


def layer_model():
    model = parse("g (float[N, 4] x) => (float[N, 3] y) { product = MatMul(x, w) y = Relu(product) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "w"))
    return model


def layer_reference(x):
    return np.maximum(x @ WEIGHT, 0)


def assert_close(found, expected):
    np.testing.assert_allclose(found.cpu() if isinstance(found, torch.Tensor) else found, expected, 1e-5, 1e-6)


@pytest.fixture(scope="module")
def layer(device):
    return burnish.build(layer_model(), device=device)


@pytest.fixture(scope="module")
def pair(device):
    text = "g (float[N] a, float[N] b) => (float[N] sum, float[N] gap) { sum = Add(a, b) gap = Sub(a, b) }"
    return burnish.build(parse(text), device=device)


def test_importing_loads_neither_torch_nor_onnx():
    run_python("import sys, burnish; assert not {'torch', 'onnx'} & set(sys.modules)")


def test_describes_itself(layer, device):
    assert [(item.name, item.dtype, item.shape) for item in layer.inputs] == [("x", np.float32, ("N", 4))]
    assert [(item.name, item.dtype, item.shape) for item in layer.outputs] == [("y", np.float32, ("N", 3))]
    assert layer.device.startswith(device)
    assert layer.device in burnish.devices()
    assert layer.precision == "fp32"


@pytest.mark.parametrize("rows", [1, 5])
def test_numpy_in_gives_numpy_out(layer, rows):
    x = random(rows, 4)
    y = layer(x)
    assert type(y) is np.ndarray
    assert y.flags.writeable
    assert_close(y, layer_reference(x))


@pytest.mark.parametrize(
    "x", [random(4, 6).T, random(6, 8)[::2, 1::2], random(3, 4)[::-1, ::-1], np.broadcast_to(random(4), (3, 4))]
)
def test_any_strides(layer, x):
    assert_close(layer(x), layer_reference(x))


def test_torch_in_gives_torch_out_on_its_own_device(layer, device):
    x = random(4, 7)
    for where in {"cpu", device}:
        tensor = torch.from_numpy(x).to(where).requires_grad_().T[2:]
        y = layer(tensor)
        assert type(y) is torch.Tensor
        assert y.device == tensor.device
        assert_close(y, layer_reference(x.T[2:]))


def test_other_dlpack_tensors_give_their_own_kind(layer):
    class Foreign:
        def __init__(self, array):
            self.array = np.from_dlpack(array)
            self.__dlpack__, self.__dlpack_device__ = self.array.__dlpack__, self.array.__dlpack_device__

    class Array:
        from_dlpack = Foreign

        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

        def __array_namespace__(self):
            return self

    x = random(2, 4)
    y = layer(Array())
    assert isinstance(y, Foreign)
    assert_close(y.array, layer_reference(x))


def test_results_are_fresh(layer, device):
    inputs = [random(rows, 4) + step for step, rows in enumerate([2, 2, 2, 3, 3, 2])]
    for convert in (np.asarray, lambda x: torch.from_numpy(x).to(device)):
        results = [layer(convert(x)) for x in inputs]
        for x, y in zip(inputs, results, strict=True):
            assert_close(y, layer_reference(x))


def test_results_follow_inference_mode(layer, device):
    x = torch.ones(2, 4, device=device)
    for mode in (True, False, False, True):
        with torch.inference_mode(mode):
            assert layer(x).is_inference() == mode


def test_inputs_and_outputs_by_name(pair):
    a, b = random(3), random(3) + 1
    for total, gap in (pair(a, b), pair(a, b=b), pair(b=b, a=a), pair.run({"b": b, "a": a}).values()):
        assert_close(total, a + b)
        assert_close(gap, a - b)
    assert type(pair(a, b)) is tuple
    assert list(pair.run({"a": a, "b": b})) == ["sum", "gap"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda engine, x: engine(x), "'b' is missing"),
        (lambda engine, x: engine(x, x, x), "3 inputs were given.*'a', 'b'"),
        (lambda engine, x: engine(x, a=x), "'a' was given twice"),
        (lambda engine, x: engine(x, c=x), "'c'"),
        (lambda engine, x: engine.run([x, x]), "dict"),
        (lambda engine, x: engine(x, [1.0, 2.0]), "'b'.*list"),
        (lambda engine, x: engine(x, None), "'b'.*None"),
        (lambda engine, x: engine(x, x.astype(np.int32)), "'b'.*int32"),
        (lambda engine, x: engine(x, x.astype(np.complex64)), "'b'.*type"),
        (lambda engine, x: engine(x, x.astype(">f4")), "'b'.*byte order"),
        (lambda engine, x: engine(x, x[:1]), "'b'"),
        (lambda engine, x: engine(x[None], x), "'a'"),
        (lambda engine, x: engine(x, torch.ones(2).to_sparse()), "'b'.*PyTorch"),
        (lambda engine, x: engine(x, torch.ones(2, device="meta")), "'b'"),
        (lambda engine, x: engine(x, torch.ones(2, dtype=torch.complex64).conj().imag), "'b'.*resolve_neg"),
    ],
)
def test_bad_calls(pair, call, message):
    with pytest.raises(burnish.Error, match=message):
        call(pair, random(2))


def test_shapes(device):
    ranged = burnish.build(layer_model(), device=device, shapes={"x": ((1, 4), (2, 4), (8, 4))})
    assert_close(ranged(random(8, 4)), layer_reference(random(8, 4)))
    with pytest.raises(burnish.Error, match=r"'x'.*8"):
        ranged(random(9, 4))
    assert burnish.build(layer_model(), device=device, shapes={"x": (2, 4)}).inputs[0].shape == (2, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": (1, 4)}, "dict by input name"),
        ({"shapes": {"x": "1x4"}}, "expected a shape"),
        ({"shapes": {"x": ((4, 4), (2, 4), (8, 4))}}, "min <= opt <= max"),
        ({"shapes": {"z": (1, 4)}}, "'z'"),
        ({"precision": "fp17"}, "fp17"),
        ({"device": "tpu"}, "tpu"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(burnish.Error, match=message):
        burnish.build(layer_model(), **options)


def test_bad_models(tmp_path):
    with pytest.raises(burnish.Error, match=r"absent\.onnx"):
        burnish.build(tmp_path / "absent.onnx")
    with pytest.raises(burnish.Error, match=r"burnish\.torch\.convert"):
        burnish.build(torch.nn.ReLU())
    with pytest.raises(burnish.Error, match=r"(?s)First.*Second"):
        burnish.build(parse("g (float[1] x) => (float[1] y) { t = mine.First(x) y = mine.Second(t) }"))


def test_any_tensor_can_be_an_output(device):
    engine = burnish.build(layer_model(), device=device, outputs="product")
    assert_close(engine(random(2, 4)), random(2, 4) @ WEIGHT)


def test_from_file_to_file(tmp_path, device):
    onnx.save(layer_model(), tmp_path / "model.onnx")
    burnish.build(str(tmp_path / "model.onnx"), device=device).save(tmp_path / "model.engine")
    for where in {"cpu", device}:
        loaded = burnish.load(tmp_path / "model.engine", device=where)
        assert_close(loaded(random(2, 4)), layer_reference(random(2, 4)))
    with pytest.raises(burnish.Error, match="ONNX"):
        burnish.load(tmp_path / "model.onnx")


def test_progress_is_reported_and_can_cancel(device):
    reports = []
    burnish.build(layer_model(), device=device, progress=lambda *report: reports.append(report))
    assert reports
    assert all(stage and 0 <= done <= total for stage, done, total in reports)
    # A process that a shell starts in the background ignores the signal.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            burnish.build(layer_model(), device=device, progress=lambda *_: signal.raise_signal(signal.SIGINT))
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_spent_time_budget_still_builds_and_caches_no_choice(device, tmp_path, monkeypatch):
    monkeypatch.setenv("BURNISH_CACHE_DIR", str(tmp_path))
    x = random(2, 4)
    assert_close(burnish.build(layer_model(), device=device, time_budget=0)(x), layer_reference(x))
    assert not list(tmp_path.glob("timings/*"))
    with pytest.raises(burnish.Error, match="time budget must be a number of seconds from 0 up, not -1"):
        burnish.build(layer_model(), device=device, time_budget=-1)


def test_threads_share_an_engine(layer, device):
    def work(seed):
        x = random(seed % 3 + 1, 4) + seed
        for _ in range(50):
            assert_close(layer(torch.from_numpy(x).to(device)), layer_reference(x))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.gpu
def test_runs_on_the_current_stream():
    engine = burnish.build(layer_model(), device="cuda")
    x, source = torch.zeros(2, 4, device="cuda"), torch.from_numpy(random(2, 4)).cuda()
    engine(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert_close(engine(x.copy_(source)), layer_reference(random(2, 4)))


@pytest.mark.gpu
def test_runs_under_graph_capture():
    engine = burnish.build(layer_model(), device="cuda")
    x = torch.zeros(2, 4, device="cuda")
    engine(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = engine(x)
    x.copy_(torch.from_numpy(random(2, 4)))
    graph.replay()
    assert_close(y, layer_reference(random(2, 4)))


@pytest.mark.gpu
def test_a_cpu_engine_refuses_gpu_tensors():
    with pytest.raises(burnish.Error, match="'x'"):
        burnish.build(layer_model(), device="cpu")(torch.zeros(2, 4, device="cuda"))

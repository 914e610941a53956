import ctypes
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from cli_support import random, refuse, run, run_example, run_python, save_array, save_model, succeed
from onnx import helper

import burnish
import burnish.torch
from burnish import CudaKernel, Dimension, TensorSpec, register_operator


def same(x, **attributes):
    return x


def apply(name, shape=("batch", 4), dtype="float32", **attributes):
    network = burnish.Network()
    network.mark_output(
        network.set_name(network.custom(name, [network.input("x", shape, dtype)], **attributes), "it"), "y"
    )
    return network


def build(model, device="cpu", **options):
    return burnish.build(model, device=device, progress=False, **options)


def swiglu(x, beta):
    a, b = np.split(x, 2, axis=-1)
    return a / (1 + np.exp(-beta * a)) * b


@pytest.fixture
def library(programs):
    return programs.parent / "lib/libswiglu.so"


@pytest.fixture
def model(tmp_path):
    node = helper.make_node("swiglu", ["x"], ["y"], "gate", domain="example", beta=1.5)
    return save_model(tmp_path / "model.onnx", [node], {"x": ["batch", "width"]}, {"y": None})


def test_the_example_library_through_the_command_line(device, library, model, tmp_path):
    engine, x = tmp_path / "model.engine", random(5, 6)
    options = ("--device", device, "--input", save_array(tmp_path / "x.npy", x))
    assert "unsupported operator example.swiglu, in 'gate'" in refuse("build", model, "-o", engine)
    succeed("build", model, "--operators", library, "--device", device, "--shape", "x=1x2:2x8:8x8", "-o", engine)
    np.testing.assert_allclose(run(engine, "--operators", library, *options)["y"], swiglu(x, 1.5), 1e-5)

    assert b"libswiglu" not in engine.read_bytes()
    error = refuse("run", engine, *options)
    assert "the custom operator 'example.swiglu' is not registered" in error
    assert "valid" not in error


def test_compare_refit_and_prune_load_a_library(library, tmp_path):
    def save(name, factor):
        nodes = [
            helper.make_node("MatMul", ["x", "w"], ["wide"]),
            helper.make_node("swiglu", ["wide"], ["y"], domain="example", beta=1.5),
        ]
        return save_model(tmp_path / name, nodes, {"x": [1, 8]}, {"y": None}, {"w": random(8, 4) * factor})

    old, new, engine = save("old.onnx", 1), save("new.onnx", 2), tmp_path / "model.engine"
    options = ("--operators", library, "--device", "cpu")
    succeed("build", old, "-o", engine, *options)
    succeed("refit", engine, "--weights", new, "-o", engine, *options)
    succeed("compare", new, engine, *options)

    samples = tmp_path / "samples"
    samples.mkdir()
    save_array(samples / "x.npy", random(40, 8))
    succeed("prune", old, "-o", tmp_path / "pruned.onnx", "--sparsity", "2:4", "--calibrate", samples, *options[:2])


def test_trtexec_loads_a_library(library, model):
    flags = ("trtexec", f"--onnx={model}", "--shapes=x:2x8", "--device=cpu", "--skipInference")
    succeed(*flags, f"--staticPlugins={library}")
    assert "no function burnish_register_operators" in refuse(*flags, f"--plugins={library.parent}/libburnish.so")
    assert "missing.so" in refuse(*flags, "--plugins=missing.so")


def test_python_loads_a_library_whose_rule_sees_every_shape(library, model):
    burnish.load_operators(library)
    assert "example.swiglu" in burnish.registered_operators()
    engine = build(model)
    np.testing.assert_allclose(engine(random(3, 10)), swiglu(random(3, 10), 1.5), 1e-5)
    assert engine(random(0, 10)).shape == (0, 5)
    with pytest.raises(burnish.Error, match=r"example\.swiglu 'gate': its last axis must have an even size"):
        engine(random(3, 7))


def test_the_pytorch_example(device):
    assert "custom" in run_example("custom_operator.py", device)


def test_several_outputs_and_every_kind_of_attribute_survive_a_file(device, tmp_path):
    """On a GPU, this runs through host copies."""
    seen = []

    def shapes(x, shift, **attributes):
        return [x, TensorSpec(np.int64, [2 * x.shape[0] + 1]), TensorSpec("float32", [Dimension.min(x.shape[0], 2)])]

    def cpu(x, shift, **attributes):
        seen.append(attributes)
        return x + shift, np.arange(2 * len(x) + 1), x[:2, 0]

    given = {"count": 3, "scale": 0.5, "mode": "é', x=", "axes": [1, -2], "weights": [0.25, math.inf]}
    defaults = {"count": 0, "scale": 1.0, "mode": "", "axes": [], "weights": [0.0], "unset": 7}
    register_operator("test.Many", shapes, attributes=defaults, cpu=cpu)
    nodes = [
        helper.make_node("Transpose", ["x"], ["turned"]),
        helper.make_node("Many", ["turned", "shift"], ["unused", "positions", "heads"], domain="test", **given),
        helper.make_node("Neg", ["heads"], ["y"]),
    ]
    path = save_model(tmp_path / "m.onnx", nodes, {"x": [4, "n"]}, {"y": None, "positions": None}, {"shift": random(4)})
    build(path, device, shapes={"x": ((4, 1), (4, 2), (4, 9))}).save(tmp_path / "m.engine")
    engine = burnish.load(tmp_path / "m.engine", device=device, progress=False)
    for x in (random(4, 2), random(4, 5)):
        y, positions = engine(x)
        np.testing.assert_array_equal(y, -x[0, :2])
        np.testing.assert_array_equal(positions, np.arange(2 * x.shape[1] + 1))
    assert seen == [given | {"unset": 7}] * 2
    assert any("custom" in step.tactic for step in engine.profile(random(4, 2)))


def test_a_network_runs_an_operator_once_for_all_its_outputs():
    calls = []
    register_operator("test.Both", lambda x: [x, x], cpu=lambda x: (calls.append(1) or x + 1, x * 2))
    network = burnish.Network()
    first, second = network.custom("test.Both", [network.input("x", ["batch", 4])])
    assert second.shape == ("batch", 4)
    network.mark_output(network.elementwise(second, first, "sub"), "y")
    x = random(3, 4)
    np.testing.assert_array_equal(build(network)(x), x * 2 - (x + 1))
    assert calls == [1]


@pytest.mark.parametrize(("dtype", "precision"), [("float32", "fp16"), ("float16", "fp32"), ("float16", None)])
def test_an_operator_sees_the_models_types_at_any_precision(dtype, precision):
    seen = set()
    register_operator("test.Twice", lambda x: seen.add(x.dtype) or x, cpu=lambda x: seen.add(x.dtype) or x * 2)
    x = random(2, 4).astype(dtype)
    np.testing.assert_array_equal(build(apply("test.Twice", dtype=dtype), precision=precision)(x), x * 2)
    assert seen == {np.dtype(dtype)}


def test_a_registered_operator_takes_the_place_of_onnxs_own(tmp_path):
    script = f"""
import burnish, numpy
burnish.register_operator("Relu", lambda x: x, cpu=lambda x: x + 1)
print(burnish.build("{tmp_path}/m.onnx", device="cpu")(numpy.float32([-3])))"""
    save_model(tmp_path / "m.onnx", [helper.make_node("Relu", ["x"], ["y"])], {"x": [1]}, {"y": [1]})
    assert run_python(script) == "[-2.]\n"


@pytest.mark.parametrize(
    ("shapes", "cpu", "message"),
    [
        (same, lambda x: 1 / 0, r"test\.Bad 'it': ZeroDivisionError: division by zero(?s:.*)line \d+"),
        (same, lambda x: x[0], r"'it'.*output 0 is float32 \(4,\), but its shape rule gives float32 \(2, 4\)"),
        (same, lambda x: x.astype(int), "'it'.*output 0 is int64"),
        (same, lambda x: (x, x), "'it'.*gave 2 outputs"),
        (lambda x: x.shape, same, r"test\.Bad.*expected a burnish\.TensorSpec"),
        (lambda x: [], same, r"test\.Bad.*gives no outputs"),
        (lambda x: TensorSpec(x.dtype, [-1]), same, r"test\.Bad.*negative"),
        (lambda x: TensorSpec(complex, x.shape), same, "'complex128', which Burnish lacks"),
        (lambda x: x if x.shape[0] == 1 else None, same, "the size 'batch' is not known yet"),
    ],
)
def test_faults_in_user_code_are_errors_that_name_the_node(shapes, cpu, message):
    register_operator("test.Bad", shapes, cpu=cpu)
    with pytest.raises(burnish.Error, match=message):
        build(apply("test.Bad"))(random(2, 4))


def test_mistakes_in_registering_and_applying(tmp_path):
    with pytest.raises(burnish.Error, match="needs an implementation"):
        register_operator("test.Scaled", same)
    with pytest.raises(burnish.Error, match="'test::Scaled'"):
        register_operator("test::Scaled", same, cpu=same)
    with pytest.raises(burnish.Error, match=r"'test\.Scaled' is not registered"):
        apply("test.Scaled")

    register_operator("test.Scaled", same, attributes={"by": 1.0}, cuda_kernels=same)
    with pytest.raises(burnish.Error, match=r"no attribute 'bye'; it declares \[by\]"):
        apply("test.Scaled", bye=2)
    with pytest.raises(burnish.Error, match="'by' is a string, but must be a float"):
        apply("test.Scaled", by="2")
    with pytest.raises(burnish.Error, match=r"'test\.Scaled' has only a CUDA implementation"):
        build(apply("test.Scaled", by=2))
    node = helper.make_node("Scaled", ["x"], ["y"], "n", domain="test", bias=1.0)
    with pytest.raises(burnish.Error, match="node 'n': its attribute 'bias' is not supported"):
        build(save_model(tmp_path / "m.onnx", [node], {"x": [1]}, {"y": [1]}))


def test_an_engine_keeps_its_operator_and_its_file_refuses_a_different_one(tmp_path):
    register_operator("test.Changed", same, cpu=same)
    engine = build(apply("test.Changed"))
    engine.save(tmp_path / "m.engine")
    register_operator("test.Changed", lambda x: TensorSpec("int8", x.shape), cpu=np.int8)
    with ThreadPoolExecutor(4) as pool:
        for rows, y in enumerate(pool.map(lambda rows: engine(random(rows, 4)), range(12))):
            np.testing.assert_array_equal(y, random(rows, 4))
    with pytest.raises(burnish.Error, match=r"test\.Changed.*\[float32 int8\], where they were \[float32 float32\]"):
        burnish.load(tmp_path / "m.engine", device="cpu")


def test_the_interpreter_exits_while_an_operator_runs():
    run_python(
        """
import burnish, numpy, threading, time
inside = threading.Event()
def cpu(x):
    inside.set()
    while True:
        time.sleep(0.0001)
burnish.register_operator("test.Endless", lambda x: x, cpu=cpu)
network = burnish.Network()
network.mark_output(network.custom("test.Endless", [network.input("x", [1])]), "y")
engine = burnish.build(network, device="cpu")
burnish.register_operator("test.Endless", lambda x: x, cpu=abs)
threading.Thread(target=engine, args=[numpy.float32([1])], daemon=True).start()
inside.wait()""",
        timeout=120,
    )


@torch.library.custom_op("burnish_custom::clip", mutates_args=())
def clip(x: torch.Tensor, ends: list[float], y: torch.Tensor, flip: bool = False) -> tuple[torch.Tensor, torch.Tensor]:
    return (x + y).clamp(*ends), x.flip(0) if flip else x.clone()


clip.register_fake(lambda x, ends, y, flip=False: (torch.empty_like(x), torch.empty_like(x)))


@torch.library.custom_op("burnish_custom::other", mutates_args=())
def other(x: torch.Tensor) -> torch.Tensor:
    return x + 1


other.register_fake(torch.empty_like)


def test_pytorch_operators_are_listed_together_until_they_are_registered():
    class Module(torch.nn.Module):
        def forward(self, x):
            clipped, flipped = clip(x, [0, 0.5], x.relu(), flip=True)
            return other(clipped - flipped)

    with pytest.raises(burnish.Error, match=r"(?s)burnish_custom\.clip.*burnish_custom\.other"):
        burnish.torch.convert(Module(), [torch.ones(2, 3)], progress=False)
    register_operator("burnish_custom.other", same, cpu=lambda x: x + 1)
    register_operator(
        "burnish_custom.clip",
        lambda x, y, ends, flip: [x, x],
        attributes={"ends": [0.0, 1.0], "flip": False},
        cpu=lambda x, y, ends, flip: (np.clip(x + y, *ends), x[::-1] if flip else x),
    )
    x = torch.randn(5, 3)
    torch.testing.assert_close(burnish.torch.convert(Module(), [torch.ones(2, 3)], progress=False)(x), Module()(x))


@pytest.mark.gpu
def test_kernels_and_a_callback_follow_the_callers_memory():
    source = """
    template <class T> __global__ void add(const T* x, T* y, T* scratch, int count, float amount) {
      if (threadIdx.x < count) scratch[threadIdx.x] = x[threadIdx.x] + amount;
    }
    template <class T> __global__ void reverse(const T* x, T* y, T* scratch, int count) {
      if (threadIdx.x < count) y[threadIdx.x] = scratch[count - 1 - threadIdx.x];
    }"""

    def kernels(x, y, scratch):
        return [CudaKernel(source, "add", [x.shape[0], 0.5]), CudaKernel(source, "reverse", [x.shape[0]], grid=1)]

    def enqueue(x, y, stream):
        x, y = torch.from_dlpack(x), torch.from_dlpack(y)
        words = map(ctypes.c_void_p, (y.data_ptr(), x.data_ptr(), x.nbytes, stream))
        assert ctypes.CDLL("libcuda.so.1").cuMemcpyAsync(*words) == 0

    register_operator("test.Kernels", lambda x: [x, x], cuda_kernels=kernels)
    register_operator("test.Callback", same, cuda_enqueue=enqueue)
    network = burnish.Network()
    y, _ = network.custom("test.Kernels", [network.input("x", ["n"], "float16")])
    network.mark_output(network.custom("test.Callback", [y]), "y")
    engine = build(network, "cuda")
    inputs = [torch.randn(n, device="cuda").half() for n in (7, 7, 100)]
    for x, y in [(x, engine(x)) for x in inputs]:
        torch.testing.assert_close(y, (x + 0.5).flip(0))

"""torch2trt, saving, fallback, torch.compile and TACO."""

import copy
import gc
import json
import math
import os
import re
import runpy
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
from test_torch import Classifier, Function, Pair, assert_matches
from torch import nn

import burnish
from burnish import taco
from burnish.taco._report import duration
from burnish.torch import ConvertedModule, convert
from burnish.torch2trt import TRTModule, torch2trt, trt

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")

ROOT = Path(__file__).parents[2]
MODEL_FILE = "optimized_recursive_script_module.pt"


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def python(*arguments, cwd, path=()):
    folders = [*map(str, path), str(Path(burnish.__file__).parents[1])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def reloaded(module, folder, kind=ConvertedModule):
    torch.save(module.state_dict(), folder / "state.pth")
    loaded = kind()
    loaded.load_state_dict(torch.load(folder / "state.pth", weights_only=True))
    return loaded


@torch.library.custom_op("burnish_test::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return x**3


cube.register_fake(torch.empty_like)


@torch.library.custom_op("burnish_test::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


class WithGamma(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(8, 8)
        self.gamma = Function(lambda x: torch.lgamma(x[:, :5] + 1))
        self.last = nn.Linear(5, 4)

    def forward(self, x):
        hidden = self.first(x).relu()
        return self.last(self.gamma(hidden)).view(x.size(0), 2, 2), hidden


def test_torch2trt_options_and_profiling(device, capsys, tmp_path):
    module, x = Classifier().to(device), torch.randn(2, 3, 8, 8, device=device)
    fast = torch2trt(module, [x], ["in"], ["out"], trt.Logger.ERROR, fp16_mode=True, max_batch_size=4, use_onnx=True)
    for each in (fast, reloaded(fast, tmp_path, TRTModule), copy.deepcopy(fast)):
        assert (type(each), each.input_names, each.output_names) == (TRTModule, ["in"], ["out"])
        assert each.engine.device.startswith(device)
        assert_matches(each, module, torch.randn(4, 3, 8, 8, device=device), tolerance=1e-2)
        with pytest.raises(burnish.Error, match=r"'in'.*1\.\.4"):
            each(torch.randn(5, 3, 8, 8, device=device))
    fast.enable_profiling()
    fast(x)
    assert re.search(r"conv.*: [\d.]+ms", capsys.readouterr().out)


def test_the_original_weights_are_not_kept():
    module = Classifier().half()
    fast = torch2trt(module, [torch.ones(1, 3, 8, 8).half()])
    assert_matches(fast, module, torch.randn(2, 3, 8, 8).half(), tolerance=1e-2)
    weight = weakref.ref(module.conv.weight)
    del module
    gc.collect()
    assert weight() is None


def test_nested_shape_ranges_survive_saving(tmp_path):
    class Blend(nn.Module):
        def forward(self, batch, y, scale=2.0, activation=torch.relu):
            return {"pair": Pair(activation(batch["a"] - batch["b"]), y * scale), "count": 3}

    def arguments(rows, columns):
        return {"a": torch.randn(rows, columns), "b": torch.randn(rows, columns)}, torch.randn(rows)

    ends = {"min_shapes": [{"b": (1, 2), "a": (1, 2)}, (1,)], "max_shapes": [(4, 9), (4, 9), (4,)]}
    loaded = reloaded(torch2trt(Blend(), arguments(2, 3), **ends), tmp_path, TRTModule)
    batch, y = arguments(4, 7)
    found = loaded(batch, y=y)
    torch.testing.assert_close(found, Blend()(batch, y))
    assert found["pair"].high.shape == (4,)
    with pytest.raises(burnish.Error, match=r"'scale' was 2\.0"):
        loaded(batch, y, 3.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"int8_mode": True, "int8_calib_dataset": []}, "the samples are empty"),
        ({"int8_calib_dataset": []}, "int8_mode is not"),
        ({"dla_core": 0}, "dla_core.*DLA"),
        ({"fp16": True}, "no option fp16"),
        ({"max_batch_size": 1}, "max_batch_size is 1.*batch of 2"),
        ({"max_shapes": [(2, 3), (2, 3)]}, "max_shapes"),
        ({"max_shapes": [(2,)]}, "2 axes"),
        ({"input_names": ["a", "b"]}, "input_names"),
        ({"output_names": ["a", "b"]}, "output_names"),
    ],
)
def test_bad_torch2trt_options(options, message):
    with pytest.raises(burnish.Error, match=message):
        torch2trt(nn.ReLU(), [torch.ones(2, 3)], **options)


def test_other_state_dicts_are_explained():
    real = {"engine": bytearray(b"ftrt" + bytes(60)), "input_names": ["input_0"], "output_names": ["output_0"]}
    with pytest.raises(burnish.Error, match=r"TensorRT plan.*rebuild from the original model"):
        TRTModule().load_state_dict(real)
    with pytest.raises(burnish.Error, match=r"not the state_dict of a converted module.*'weight'"):
        TRTModule().load_state_dict(nn.Linear(2, 2).state_dict())
    with pytest.raises(burnish.Error, match="empty"):
        TRTModule()(torch.ones(2))


def test_a_converted_module_is_saved_inside_another():
    module = nn.Sequential(convert(nn.Linear(3, 2), [torch.ones(1, 3)]), nn.Linear(2, 2))
    loaded, x = nn.Sequential(ConvertedModule(), nn.Linear(2, 2)), torch.randn(4, 3)
    state = module.state_dict()
    loaded.load_state_dict(state)
    assert torch.equal(loaded(x), module(x))
    state["0.engine_0"][-1] ^= 1
    with pytest.raises(burnish.Error, match="damaged"):
        loaded.load_state_dict(state)


def test_fallback_names_the_part_and_optimises_the_rest(device, tmp_path, caplog):
    module, x = WithGamma().to(device), torch.randn(2, 8, device=device)
    fast = convert(module, [x], fallback=True)
    assert "'gamma.lgamma' (prims.lgamma.default) runs in PyTorch" in caplog.text
    for each in (fast, reloaded(fast, tmp_path)):
        assert all(item.layer.startswith("gamma.") for item in each.fallbacks)
        assert len(each.engines) == 2
        assert {"first", "last"} <= {layer for step in each.profile(x) for layer in step.layers}
        for batch in (1, 5):
            assert_matches(each, module, torch.randn(batch, 8, device=device))
        with pytest.raises(burnish.Error, match=r"'x'.*shapes="):
            each(torch.randn(2, 9, device=device))
    assert not [key for key in fast.state_dict() if key.startswith("weight")]


def doubled(x):
    y = x + 1
    double_(y)
    return y.relu()


WEIGHT = torch.tensor([[2.0, 1, 0], [0, 3, 1], [1, 0, 4]])


@pytest.mark.parametrize(
    ("function", "operator"),
    [
        (lambda x: cube(x.t() * 2).t().reshape(-1) + 1, "burnish_test.cube"),
        (lambda x: (cube(x), x, WEIGHT), "burnish_test.cube"),
        (lambda x: x @ cube(WEIGHT), "burnish_test.cube"),
        (lambda x: cube(torch.cat([x, x]) + 1).reshape(x.shape[0], 6).relu(), "burnish_test.cube"),
        (lambda x: cube(x + 1)[x > 0] * 2, "burnish_test.cube"),
        (lambda x: torch.cond(x.sum() > 0, cube, torch.neg, (x + 1,)) * 2, "cond"),
        (lambda x: torch.linalg.svdvals(x.unsqueeze(1) * WEIGHT) + x, "svd"),
        (doubled, "burnish_test.double_"),
    ],
    ids=["strides", "aliases", "weights", "formula", "data", "cond", "linalg", "in place"],
)
def test_fallback_matches(function, operator, tmp_path):
    module = Function(function)
    loaded = reloaded(convert(module, [torch.randn(2, 3)], fallback=True), tmp_path)
    assert any(operator in item.operator for item in loaded.fallbacks)
    for batch in (2, 5):
        assert_matches(loaded, module, torch.randn(batch, 3))


def test_fallback_is_only_on_request_and_hides_no_other_error():
    with pytest.raises(burnish.Error, match=r"(?s)burnish_test\.cube.*fallback=True"):
        convert(Function(cube), [torch.ones(2)])
    with pytest.raises(burnish.Error, match="fp17"):
        convert(Function(cube), [torch.ones(2)], fallback=True, precision="fp17")
    fast = convert(nn.ReLU(), [torch.ones(2)], fallback=True)
    assert (fast.fallbacks, fast.engines) == ([], [fast.engine])


@pytest.fixture
def builds():
    """Counts conversions, by their progress."""
    seen = []
    return seen, {"progress": lambda stage, done, total: (stage, done) == ("exporting", 0) and seen.append(stage)}


@torch.no_grad()
def test_compile_follows_shapes_and_weights(device, builds):
    seen, options = builds
    module = Classifier().eval().to(device)
    compiled = torch.compile(module, backend="burnish", options=options)
    for batch in (2, 2, 3, 4, 7):
        assert_matches(compiled, module, torch.randn(batch, 3, 8, 8, device=device))
    assert len(seen) == 2
    module.load_state_dict(Classifier().state_dict())
    assert_matches(compiled, module, torch.randn(7, 3, 8, 8, device=device))
    other = Classifier().eval().to(device)
    assert_matches(torch.compile(other, backend="burnish", options=options), other, torch.randn(7, 3, 8, 8).to(device))
    assert len(seen) == 4


def test_compile_with_breaks_fallback_and_changed_inputs(caplog):
    def function(x, total):
        y = cube(x * 2).relu()
        if y.sum() > 0:
            total += y
        return y + 1

    x, found, expected = torch.rand(3), torch.ones(3), torch.ones(3)
    torch.testing.assert_close(torch.compile(function, backend="burnish")(x, found), function(x, expected))
    torch.testing.assert_close(found, expected)
    assert "burnish_test.cube" in caplog.text
    assert "writes into its inputs" in caplog.text


def test_compile_refuses_training_and_bad_options():
    module, x = nn.Sequential(nn.Linear(3, 3), nn.ReLU()), torch.randn(2, 3)
    y = torch.compile(module, backend="burnish")(x)
    torch.testing.assert_close(y, module(x))
    with pytest.raises(RuntimeError, match="is for inference"):
        y.sum().backward()
    for options, message in (({"fp16": True}, "does not take fp16"), ({"precision": "fp17"}, "fp17")):
        torch.compiler.reset()
        with pytest.raises(RuntimeError, match=message):
            torch.compile(module, backend="burnish", options=options)(x)


@pytest.fixture
def faster(monkeypatch):
    """Makes each latency half the last, so that no test depends on a real time."""
    seconds = iter([0.005418, 0.002709])
    monkeypatch.setattr(taco.optimizer.optimize, "_latency", lambda call, device: (call(), next(seconds))[1])


@pytest.mark.usefixtures("faster")
@pytest.mark.parametrize("how", ["module", "script", "trace"])
def test_taco_writes_the_file_and_the_report(how, device, tmp_path):
    source = module = Classifier()
    x = torch.randn(2, 3, 8, 8)
    if how != "module":
        source = tmp_path / "model.pt"
        (torch.jit.script(module) if how == "script" else torch.jit.trace(module, x, check_trace=False)).save(source)
    optimize = taco.optimize_gpu if device == "cuda" else taco.optimize_cpu
    report = optimize(source, tmp_path / "out", x, taco.OptimizeConfig(), taco.ModelConfig())

    assert json.loads((tmp_path / "out" / "report.json").read_text()) == report
    assert all(type(value) is str for section in report.values() for value in section.values())
    summary = report["summary"]
    assert (summary["status"], summary["baseline latency"], summary["speedup"]) == ("satisfactory", "5ms 418us", "2.00")
    assert summary["precision"] == ("fp16" if device == "cuda" else "fp32")
    loaded = torch.jit.load(tmp_path / "out" / MODEL_FILE)
    assert "burnish.run" in loaded.code
    assert_matches(loaded, module, image=torch.randn(5, 3, 8, 8, device=device), tolerance=1e-2)
    assert loaded.state._burnish_program.device.startswith(device)
    assert module.training


@pytest.mark.gpu
@pytest.mark.usefixtures("faster")
def test_taco_passes_over_fp16_when_it_is_too_coarse(tmp_path):
    report = taco.optimize_gpu(Classifier(), tmp_path, torch.randn(2, 3, 8, 8), taco.OptimizeConfig(tolerance=2e-5))
    assert (report["summary"]["status"], report["summary"]["precision"]) == ("satisfactory", "fp32")


def test_a_pytorch_without_torchscript_is_named(tmp_path, monkeypatch):
    monkeypatch.delattr(torch.jit, "script")
    with pytest.raises(burnish.Error, match="needs TorchScript"):
        taco.optimize_cpu(nn.Linear(2, 2), tmp_path, torch.ones(1, 2))
    with pytest.raises(burnish.Error, match="needs TorchScript"):
        burnish.torch.convert("model.pt", [torch.ones(1, 2)])


@pytest.mark.usefixtures("faster")
def test_taco_keeps_structures_and_constants(tmp_path):
    class Parts(nn.Module):
        def forward(self, batch, xs, scale, unused=None):
            total = (batch["a"] - batch["b"] * xs[0]) * scale
            return {"total": total, "count": 3}, Pair(total.relu(), xs[1] + 1), [total + 1], None

    def arguments():
        return {"b": torch.randn(2, 3), "a": torch.randn(2, 3)}, [torch.randn(2, 3), torch.randn(2)], 2.0, None

    taco.optimize_cpu(Parts(), tmp_path, arguments())
    loaded, given = torch.jit.load(tmp_path / MODEL_FILE), arguments()
    found = loaded(*given)
    torch.testing.assert_close(found, Parts()(*given))
    assert found[1].high.shape == (2,)
    with pytest.raises(torch.jit.Error, match=r"scale was 2\.0"):
        loaded(*given[:2], 3.0, None)


@pytest.mark.usefixtures("faster")
def test_taco_keeps_constants_that_are_not_finite(tmp_path):
    class Capped(nn.Module):
        def forward(self, x, most, unused):
            return x.clamp(max=most) * 2, -most

    x = torch.randn(2, 3)
    taco.optimize_cpu(Capped(), tmp_path, (x, math.inf, math.nan))
    loaded = torch.jit.load(tmp_path / MODEL_FILE)
    torch.testing.assert_close(loaded(x, math.inf, math.nan), (x * 2, -math.inf))
    with pytest.raises(torch.jit.Error, match="most was inf"):
        loaded(x, 1.0, math.nan)


def test_torch2trt_keeps_its_names_with_a_fallback():
    fast = torch2trt(Function(torch.lgamma), [torch.rand(2, 3)], ["in"], ["out"], fallback=True)
    assert fast.fallbacks
    assert (fast.input_names, fast.output_names) == (["in"], ["out"])


@pytest.mark.usefixtures("faster")
def test_taco_falls_back_inside_torchscript(tmp_path):
    module, x = WithGamma(), torch.randn(2, 8)
    assert taco.optimize_cpu(torch.jit.trace(module, x), tmp_path, x)["summary"]["status"] == "satisfactory"
    loaded = torch.jit.load(tmp_path / MODEL_FILE)
    assert_matches(loaded, module, torch.randn(2, 8))
    assert len(loaded.state._burnish_program.engines) == 2


class Gate(nn.Module):
    def forward(self, x):
        return x if bool(x.sum() > 0) else -x


@pytest.mark.parametrize(
    ("module", "shape", "tolerance", "times"),
    [(Classifier, (2, 3, 8, 8), 0, [2, 1]), (nn.ReLU, (2,), 0.01, [1, 2]), (Gate, (2,), 0.01, [2, 1])],
    ids=["inexact", "slower", "not exportable"],
)
def test_taco_writes_the_original_when_unsatisfactory(module, shape, tolerance, times, tmp_path, monkeypatch):
    seconds = iter(times)
    monkeypatch.setattr(taco.optimizer.optimize, "_latency", lambda call, device: next(seconds))
    module, x = module(), torch.randn(shape)
    report = taco.optimize_cpu(module, tmp_path, x, taco.OptimizeConfig(tolerance=tolerance))
    assert report["summary"]["status"] == "unsatisfactory"
    loaded = torch.jit.load(tmp_path / MODEL_FILE)
    assert "burnish.run" not in loaded.code
    for each in (x, -x):
        assert_matches(loaded, module, each)


def test_the_torch2trt_and_taco_examples_load_in_another_process(tmp_path):
    assert "Loaded in another process" in python(ROOT / "examples" / "torch2trt_alexnet.py", cwd=tmp_path)
    printed = python(ROOT / "examples" / "taco_resnet.py", "--model=resnet18", "--size=32", cwd=tmp_path)
    assert "Loaded in another process" in printed
    if '"status": "satisfactory"' in printed:
        assert (tmp_path / "optimized" / MODEL_FILE).stat().st_size < 1.05 * 4 * 11_689_512


def test_the_fallback_example(capsys):
    runpy.run_path(ROOT / "examples" / "torch_fallback.py", run_name="__main__")
    assert "prims.lgamma" in capsys.readouterr().out


def test_the_compile_example_through_the_entry_point(tmp_path):
    declared = re.search(r'torch_dynamo_backends]\nburnish = "(.*)"', (ROOT / "pyproject.toml").read_text())
    metadata = tmp_path / "burnish-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: burnish\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[torch_dynamo_backends]\nburnish = {declared[1]}\n")
    example = (ROOT / "examples" / "torch_compile.py").read_text().replace("import burnish.torch", "")
    assert "Matches" in python("-c", example, cwd=tmp_path, path=[tmp_path])


def test_durations():
    times = [0.000042, 0.005418, 1.5, 62.3]
    assert [duration(seconds) for seconds in times] == ["42us", "5ms 418us", "1s 500ms", "1min 2s"]

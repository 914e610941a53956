"""`burnish.taco`: the file that it writes, and its report."""

import json
import math

import pytest
import torch
from cli_support import run_example
from torch import nn
from torch_support import Classifier, Pair, WithGamma, assert_matches

import burnish
from burnish import taco
from burnish.taco._report import duration

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")

MODEL_FILE = "optimized_recursive_script_module.pt"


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


def test_the_example_loads_in_another_process(tmp_path):
    printed = run_example("taco_resnet.py", "--model=resnet18", "--size=32", cwd=tmp_path)
    assert "Loaded in another process" in printed
    if '"status": "satisfactory"' in printed:
        assert (tmp_path / "optimized" / MODEL_FILE).stat().st_size < 1.05 * 4 * 11_689_512


def test_durations():
    times = [0.000042, 0.005418, 1.5, 62.3]
    assert [duration(seconds) for seconds in times] == ["42us", "5ms 418us", "1s 500ms", "1min 2s"]

"""`burnish.torch2trt`: its options, and saving a `TRTModule`."""

import copy
import gc
import re
import weakref

import pytest
import torch
from cli_support import run_example
from torch import nn
from torch_support import Classifier, Function, Pair, assert_matches, reloaded

import burnish
from burnish.torch2trt import TRTModule, torch2trt, trt

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")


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


def test_torch2trt_keeps_its_names_with_a_fallback():
    fast = torch2trt(Function(torch.lgamma), [torch.rand(2, 3)], ["in"], ["out"], fallback=True)
    assert fast.fallbacks
    assert (fast.input_names, fast.output_names) == (["in"], ["out"])


def test_the_example_loads_in_another_process(tmp_path):
    assert "Loaded in another process" in run_example("torch2trt_alexnet.py", cwd=tmp_path)

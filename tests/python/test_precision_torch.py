"""8 bits through the PyTorch interfaces."""

import pytest
import torch
import transformers
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import burnish
from bench.measure import relative_error
from burnish.taco import OptimizeConfig, optimize_cpu
from burnish.torch import convert
from burnish.torch2trt import torch2trt, trt


@pytest.fixture
def module():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(32, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 1)).eval()


def images(count):
    return torch.randn(count, 32, 6, 6)


def assert_is_int8(fast, module):
    assert {layer.dtype for layer in fast.engine.precision_report.layers} == {"int8"}
    x = images(3)
    assert 1e-4 < relative_error(fast(x), module(x).detach()) < 0.03


def test_convert_calibrates_on_a_data_loader(module):
    loader = DataLoader(TensorDataset(images(20), torch.zeros(20)), batch_size=6, shuffle=True)
    fast = convert(module, [torch.ones(2, 32, 6, 6)], precision="int8", calibration=loader, progress=False)
    assert_is_int8(fast, module)
    with pytest.raises(burnish.Error, match="cannot be refitted"):
        fast.refit(module.state_dict())


def test_torch2trt_calibrates_on_its_dataset_or_its_inputs(module):
    class Dataset:
        def __len__(self):
            return 12

        def __getitem__(self, index):
            return [images(1)[0]]

    ones = [torch.ones(1, 32, 6, 6)]
    method = trt.CalibrationAlgoType.MINMAX_CALIBRATION
    fast = torch2trt(module, ones, int8_mode=True, int8_calib_dataset=Dataset(), int8_calib_algorithm=method)
    assert_is_int8(fast, module)
    assert "by minmax" in fast.engine.precision_report.calibration
    with pytest.raises(burnish.Error, match=r"constant.*supply real inputs"):
        torch2trt(module, ones, int8_mode=True)


def test_taco_calibrates_on_its_test_data(module, tmp_path):
    summary = optimize_cpu(module, tmp_path, images(10), OptimizeConfig(precision="int8", tolerance=0.05))["summary"]
    assert 1e-4 < float(summary["max error"]) <= 0.05


@pytest.mark.slow
def test_bert_of_a_fixed_batch_is_calibrated_on_smaller_ones():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2, "vocab_size": 100}
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, **sizes)).eval()

    def batch(rows):
        return {"input_ids": torch.randint(100, (rows, 16)), "attention_mask": torch.ones(rows, 16, dtype=torch.long)}

    x, samples = batch(4), [batch(3) for _ in range(4)]
    fast = convert(model, x, precision="fp8", calibration=samples, shapes=dict.fromkeys(x, (4, 16)), progress=False)

    assert [layer.dtype for layer in fast.engine.precision_report.layers].count("float8_e4m3fn") == 4
    assert 1e-4 < relative_error(fast(**x).last_hidden_state, model(**x).last_hidden_state.detach()) < 0.03

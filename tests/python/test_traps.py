"""Faults that users report against other converters, where no other file has a test on each device."""

import gc
import io

import cli_support as cli
import numpy as np
import onnx
import pytest
import torch
from faults_support import allocated_on_the_host
from onnx import helper
from torch import nn
from torch.nn import functional
from torch_support import Function, assert_matches, assert_matches_or_refuses
from torchvision.models import vgg

import burnish
from burnish.torch import convert

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
ROUTES = pytest.mark.parametrize("route", ["module", "traced"])


def converted(module, x, route, device):
    source = torch.jit.trace(module, x) if route == "traced" else module
    return convert(source, [x], device=device, progress=False)


def assign_slices(x):
    y = x.clone()
    y[:, 1:, ::2] = x[:, :2, 1::2] * 2
    y[..., 0] = 7
    return y


ATTRIBUTES = {
    "max pool": lambda x: functional.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "average pool": lambda x: functional.avg_pool2d(x[..., :3, :5], 2, 2, ceil_mode=True),
    "replicate": lambda x: functional.pad(x, (1, 2, 3, 0), "replicate"),
    "reflect": lambda x: functional.pad(x, (1, 2, 3, 0), "reflect"),
    "constant": lambda x: functional.pad(x, (1, 2, 3, 0), value=2.0),
    "log softmax": lambda x: x.log_softmax(2),
    "slice assignment": assign_slices,
}


@ROUTES
def test_attributes_are_kept(route, device):
    """The older exporter also computes each padding's amounts in a subgraph."""
    module = Function(lambda x: tuple(function(x) for function in ATTRIBUTES.values()))
    fast, x = converted(module, torch.ones(2, 3, 4, 6), route, device), torch.randn(3, 3, 4, 6)
    found = dict(zip(ATTRIBUTES, fast(x), strict=True))
    torch.testing.assert_close(found, dict(zip(ATTRIBUTES, module(x), strict=True)))
    assert found["max pool"].shape[2:] == (3, 4)


def assign_where(x, place, value):
    y = x.clone()
    y[place] = value
    return y


def test_what_the_exporter_gets_wrong(device):
    filters, attend = torch.randn(2, 3, 2, 2), functional.scaled_dot_product_attention
    mask = torch.ones(4, 4, dtype=torch.bool).tril(-1)

    def function(x):
        return {
            "no bias": functional.conv3d(x[:, :, None], filters[:, :, None]),
            "lone numbers": functional.conv2d(x, filters, None, [2], [1]),
            "divisor": functional.avg_pool2d(x, 2, padding=1, count_include_pad=False, divisor_override=3),
            "a row with no keys": attend(x, x, x, mask),
            "three axes": attend(x[:, 0], x[:, 1], x[:, 2], is_causal=True),
            "masked rows": assign_where(x, x[..., 0] > 0, torch.arange(6.0)),
            "masked channels": assign_where(x, (slice(None), mask[2, :3]), 2.0),
        }

    fast, x = converted(Function(function), torch.ones(2, 3, 4, 6), "module", device), torch.randn(3, 3, 4, 6)
    torch.testing.assert_close(fast(x), function(x))


def test_a_divisor_in_torchscript_is_refused():
    with pytest.raises(burnish.Error, match="divisor_override"):
        converted(nn.AvgPool2d(2, divisor_override=1), torch.ones(1, 1, 2, 2), "traced", "cpu")


def test_a_hook_that_the_first_call_installs_is_installed_once():
    class Lazy(nn.Sequential):
        is_hooked = False

        def forward(self, x):
            if not self.is_hooked:
                self.is_hooked = True
                self[0].register_forward_hook(lambda module, args, y: y + 1)
            return self[0](x)

    module, x = Lazy(nn.ReLU()), torch.randn(2, 3)
    fast = converted(module, x, "module", "cpu")
    assert torch.equal(fast(x), x.relu() + 1)
    assert torch.equal(module(x), x.relu() + 1)


def test_softmax_before_opset_13_joins_the_trailing_axes(device):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2, 3, 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Softmax", ["x"], ["y"])], "softmax", [x], [y])
    engine = burnish.build(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)]), device=device)
    x = torch.randn(2, 3, 4)
    torch.testing.assert_close(engine(x), x.flatten(1).softmax(1).view_as(x))


def test_vgg16_pools_one_pixel_up_to_seven_by_seven(device):
    torch.manual_seed(0)
    features = vgg.make_layers([width if width == "M" else 8 for width in vgg.cfgs["D"]])
    module = nn.Sequential(features, nn.AdaptiveAvgPool2d(7), nn.Flatten(), nn.Linear(8 * 49, 10))
    for layer in features:
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    fast = convert(module, [torch.ones(1, 3, 32, 32)], device=device, progress=False)
    assert_matches(fast, module, torch.randn(1, 3, 32, 32), tolerance=1e-4)


@ROUTES
def test_a_branch_on_the_height_is_never_frozen(route):
    module = Function(lambda x: functional.adaptive_avg_pool2d(x * 2 if x.shape[2] > 8 else x, 7))
    fast = converted(module, torch.ones(1, 2, 7, 7), route, "cpu")
    assert_matches(fast, module, torch.randn(1, 2, 7, 7))
    assert_matches_or_refuses(fast, module, torch.randn(1, 2, 14, 14))


@ROUTES
def test_ids_of_another_type_are_not_reinterpreted(route, device):
    module, ids = nn.Embedding(10, 4), torch.tensor([[9, 0, 3, 0], [1, 0, 2, 0]])
    fast = converted(module, torch.zeros_like(ids), route, device)
    assert_matches(fast, module, ids.to(device))
    with pytest.raises(burnish.Error, match=r"int32.*int64|int64.*int32"):
        fast(ids.int().to(device))


@ROUTES
def test_wide_constants_and_a_slice_to_the_largest_integer(route, device):
    def function(x):
        tail = x[:, 1 : 2**63 - 1]
        return tail * torch.tensor([1 + 2**-40], dtype=torch.float64), tail.long() + torch.tensor([2**53 + 1])

    fast, x = converted(Function(function), torch.ones(2, 4), route, device), 5 * torch.randn(3, 4)
    torch.testing.assert_close(fast(x), function(x), rtol=0, atol=0)


def test_the_second_build_times_nothing_and_gives_the_same_bits(device, tmp_path, monkeypatch):
    monkeypatch.setenv("BURNISH_CACHE_DIR", str(tmp_path))
    file, x = io.BytesIO(), torch.randn(2, 16, 8, 8)
    torch.onnx.export(nn.Conv2d(16, 16, 3), (x,), file, dynamo=False)

    def build():
        stages = set()
        model = onnx.load_from_string(file.getvalue())
        return burnish.build(model, device=device, progress=lambda stage, *_: stages.add(stage))(x), stages

    (first, first_stages), (second, second_stages) = build(), build()
    assert first_stages and second_stages
    assert ("timing kernels" in first_stages) == (device == "cuda")
    assert not any("timing" in stage for stage in second_stages)
    assert torch.equal(first, second)


def test_memory_levels_off(device, tmp_path):
    """The GPU's figure counts other processes too."""
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Softmax", ["h"], ["y"])]
    size = 256 if device == "cpu" else 1024
    weights, x = {"w": np.eye(size, dtype=np.float32)}, torch.ones(size, size, device=device)
    model = cli.save_model(tmp_path / "model.onnx", nodes, {"x": [size, size]}, {"y": None}, weights)

    def use_engines(count):
        for _ in range(count):
            burnish.build(model, device=device, progress=False)(x)
        gc.collect()
        if device == "cpu":
            return allocated_on_the_host(), 0
        torch.cuda.synchronize()
        return allocated_on_the_host(), -torch.cuda.mem_get_info()[0]

    (host, gpu), (later_host, later_gpu) = use_engines(50), use_engines(150)
    assert later_host - host < 4 * x.nbytes
    assert later_gpu - gpu < 16 * x.nbytes

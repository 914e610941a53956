"""Operators that Burnish lacks run in PyTorch, between engines."""

import runpy
from pathlib import Path

import pytest
import torch
from torch import nn
from torch_support import Function, WithGamma, assert_matches, cube, reloaded

import burnish
from burnish.torch import convert

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")


@torch.library.custom_op("burnish_test::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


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


def test_the_example(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/torch_fallback.py", run_name="__main__")
    assert "prims.lgamma" in capsys.readouterr().out

"""Modules and checks for the tests of the PyTorch interfaces."""

import copy
from collections import namedtuple

import pytest
import torch
from torch import nn

import burnish
from burnish.torch import ConvertedModule

Pair = namedtuple("Pair", ["low", "high"])


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.pool = nn.AdaptiveAvgPool2d(3)
        self.drop = nn.Dropout()
        self.head = nn.Linear(72, 5)
        nn.init.uniform_(self.norm.running_mean, -0.5, 0.5)
        nn.init.uniform_(self.norm.running_var, 0.5, 2)

    def forward(self, image):
        x = self.pool(self.norm(self.conv(image)).relu_())
        return self.head(self.drop(x.view(x.size(0), -1)))


def assert_matches(fast, module, *args, tolerance=1e-5, **kwargs):
    """Compares with the module in eval mode and on the CPU, where PyTorch uses no TF32."""
    found = fast(*args, **kwargs)
    args, kwargs = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.cpu, (args, kwargs))
    with torch.no_grad():
        expected = copy.deepcopy(module).cpu().eval()(*args, **kwargs)
    assert torch.utils._pytree.tree_structure(found) == torch.utils._pytree.tree_structure(expected)
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, check_device=False)


def assert_matches_or_refuses(fast, module, x):
    try:
        assert_matches(fast, module, x)
    except burnish.Error as error:
        assert "'x'" in str(error)


def reloaded(module, folder, kind=ConvertedModule):
    torch.save(module.state_dict(), folder / "state.pth")
    loaded = kind()
    loaded.load_state_dict(torch.load(folder / "state.pth", weights_only=True))
    return loaded


@torch.library.custom_op("burnish_test::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return x**3


cube.register_fake(torch.empty_like)


class WithGamma(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(8, 8)
        self.gamma = Function(lambda x: torch.lgamma(x[:, :5] + 1))
        self.last = nn.Linear(5, 4)

    def forward(self, x):
        hidden = self.first(x).relu()
        return self.last(self.gamma(hidden)).view(x.size(0), 2, 2), hidden


def pretrained(load, *arguments, **options):
    try:
        return load(*arguments, **options)
    except OSError as error:
        pytest.skip(f"cannot download the weights: {error}")

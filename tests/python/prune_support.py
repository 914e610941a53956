"""Small networks with each kind of coupling between channels."""

import io

import onnx
import torch
from torch import nn
from torch.nn.utils import prune


def unit(inputs, outputs, size=1, activation=nn.ReLU, **options):
    norm = nn.BatchNorm2d(outputs)
    for values, low, high in (norm.bias, -0.3, 1), (norm.weight, 0.2, 1.5), (norm.running_var, 0.1, 0.5):
        nn.init.uniform_(values, low, high)
    options.setdefault("padding", size // 2)
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, bias=False, **options), norm, activation())


def chain(size=3, **options):
    return nn.Sequential(unit(3, 32, 3), unit(32, 32, size, **options), nn.Conv2d(32, 8, 1))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.a, self.b = unit(3, 32, 3), unit(32, 32, 3), unit(32, 32, 3, nn.Identity)
        self.head = nn.Linear(32, 10)

    def forward(self, x):
        x = self.stem(x)
        return self.head(torch.relu(x + self.b(self.a(x))).mean((2, 3)))


class Concatenated(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.head = unit(3, 32, 3), unit(35, 32, 3), nn.Conv2d(67, 8, 3, padding=1)
        self.norm = unit(67, 67)[1]

    def forward(self, x):
        x = torch.cat([x, self.a(x)], 1)
        return self.head(torch.relu(self.norm(torch.cat([self.b(x), x], 1))))


class Gated(nn.Module):
    """Squeeze and excitation, with a shape that names the channels."""

    def __init__(self):
        super().__init__()
        self.a, self.gate, self.head = unit(3, 32, 3), nn.Linear(32, 32), nn.Conv2d(32, 8, 3, padding=1)

    def forward(self, x):
        x = self.a(x)
        return self.head(x * torch.sigmoid(self.gate(x.mean((2, 3)))).view(x.size(0), 32, 1, 1))


class ChannelsLast(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.mlp = unit(3, 32, 3), nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 8))

    def forward(self, x):
        return self.mlp(nn.functional.interpolate(self.a(x), size=(8, 8), mode="bilinear").permute(0, 2, 3, 1))


NETWORKS = {
    "padded": chain,
    "strided": lambda: chain(5, stride=2, dilation=2, padding=(1, 3)),
    "residual": Residual,
    "concatenated": Concatenated,
    "depthwise": lambda: nn.Sequential(unit(3, 32, 1, nn.ReLU6), unit(32, 32, 3, groups=32), nn.Conv2d(32, 8, 1)),
    "flattened": lambda: nn.Sequential(
        unit(3, 32, 3, nn.PReLU), nn.MaxPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)
    ),
    "gated": Gated,
    "channels_last": ChannelsLast,
}


def seeded(create, seed=0):
    torch.manual_seed(seed)
    return create().eval().requires_grad_(False)


def zero_filters(network, dead=slice(1, None, 2)):
    """Masks the same filters in every layer of 32 or 64."""
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Linear) and len(module.weight) in (32, 64):
            mask = torch.ones_like(module.weight)
            mask[dead] = 0
            prune.remove(prune.custom_from_mask(module, "weight", mask), "weight")
    return network.requires_grad_(False)


def exported(network, dynamic=(0,), fold=False):
    file = io.BytesIO()
    axes = {"x": {axis: f"size{axis}" for axis in dynamic}}
    example = (torch.zeros(1, 3, 12, 12),)
    torch.onnx.export(
        network, example, file, dynamo=False, input_names=["x"], dynamic_axes=axes, do_constant_folding=fold
    )
    return onnx.load_from_string(file.getvalue())

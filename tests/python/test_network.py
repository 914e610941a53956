"""Networks defined layer by layer, against PyTorch."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as f
from torchvision.models.resnet import BasicBlock, ResNet

import burnish


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def trained(model):
    """Gives the batch norms statistics that would show a mistake."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            for tensor, low in [(module.weight, 0.5), (module.bias, -0.5), (module.running_mean, -0.5)]:
                tensor.uniform_(low, low + 1)
            module.running_var.uniform_(0.5, 1.5)
    return model.eval()


def define_resnet(net):
    def conv_bn(x, conv, bn, channels, kernel, stride):
        x = net.convolution(x, conv, channels, kernel, stride=stride, padding=kernel // 2, bias=False)
        return net.batch_norm(x, bn)

    x = net.input("image", ["batch", 3, 32, 32])
    x = net.pool(net.activation(conv_bn(x, "conv1", "bn1", 64, 7, 2), "relu"), "max", 3, stride=2, padding=1)
    for name, channels, stride in [("layer1.0", 64, 1), ("layer2.0", 128, 2)]:
        y = net.activation(conv_bn(x, f"{name}.conv1", f"{name}.bn1", channels, 3, stride), "relu")
        y = conv_bn(y, f"{name}.conv2", f"{name}.bn2", channels, 3, 1)
        if stride > 1:
            x = conv_bn(x, f"{name}.downsample.0", f"{name}.downsample.1", channels, 1, stride)
        x = net.activation(net.elementwise(x, y, "add"), "relu")
    net.mark_output(net.fully_connected(net.flatten(net.global_pool(x, "average")), "fc", 5), "scores")


def test_resnet_from_a_wts_file(tmp_path, device, capfd):
    model = ResNet(BasicBlock, [1, 1, 1, 1])
    model.layer3, model.layer4, model.fc = nn.Identity(), nn.Identity(), nn.Linear(128, 5)
    burnish.write_wts(tmp_path / "resnet.wts", trained(model).state_dict())
    net = burnish.Network(tmp_path / "resnet.wts")
    define_resnet(net)
    engine = burnish.build(net, device=device)
    assert "no layer uses" not in capfd.readouterr().err
    for batch in (1, 3):
        x = torch.randn(batch, 3, 32, 32)
        torch.testing.assert_close(engine(x), model(x), atol=1e-4, rtol=1e-4)
    assert any({"layer1.0.conv1", "layer1.0.bn1"} <= set(step.layers) for step in engine.profile(x))


def conv_block(inputs, outputs, kernel=1, stride=1):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, eps=1e-3), nn.SiLU())


class Yolo(nn.Module):
    """One of each of YOLOv5's parts: Focus, a C3 bottleneck, SPPF, an upsampling neck, and a head with two anchors."""

    def __init__(self, classes):
        super().__init__()
        self.focus, self.down = conv_block(12, 8, 3), conv_block(8, 8, 3, 2)
        self.inner, self.sppf = conv_block(4, 4, 3), conv_block(24, 8)
        self.head = nn.Conv2d(16, 2 * (5 + classes), 1)
        self.register_buffer("anchors", torch.rand(2, 2) * 9)

    def forward(self, x):
        fine = self.focus(torch.cat([x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)], 1))
        a, b = self.down(fine).chunk(2, 1)
        pools = [torch.cat([a + self.inner(a), b], 1)]
        for _ in range(2):
            pools.append(f.max_pool2d(pools[-1], 5, 1, 2))
        y = self.head(torch.cat([f.interpolate(self.sppf(torch.cat(pools, 1)), scale_factor=2), fine], 1))
        y = y.flatten(2).unflatten(1, (2, -1)).transpose(2, 3).sigmoid()
        return (y[..., 2:4] * 2) ** 2 * self.anchors[:, None], y[..., 4:]


def define_yolo(net, classes):
    def block(x, name, channels, kernel=1, stride=1):
        x = net.convolution(x, f"{name}.0", channels, kernel, stride=stride, padding=kernel // 2, bias=False)
        return net.activation(net.batch_norm(x, f"{name}.1", 1e-3), "silu")

    x = net.input("image", ["batch", 3, "height", "width"])
    quarters = [net.slice(net.slice(x, 2, row, step=2), 3, column, step=2) for column in (0, 1) for row in (0, 1)]
    fine = block(net.concat(quarters), "focus", 8, 3)
    x = block(fine, "down", 8, 3, 2)
    a, b = net.slice(x, 1, 0, 4), net.slice(x, 1, 4)
    pools = [net.concat([net.elementwise(a, block(a, "inner", 4, 3), "add"), b])]
    for _ in range(2):
        pools.append(net.pool(pools[-1], "max", 5, stride=1, padding=2))
    x = net.concat([net.resize(block(net.concat(pools), "sppf", 8), scale=2), fine])
    x = net.reshape(net.convolution(x, "head", 2 * (5 + classes), 1), [0, 2, 5 + classes, -1])
    x = net.activation(net.transpose(x, [0, 1, 3, 2]), "sigmoid")
    sizes = net.elementwise(net.elementwise(net.slice(x, -1, 2, 4), 2, "mul"), 2, "pow")
    net.mark_output(net.elementwise(sizes, net.weight("anchors", [2, 1, 2]), "mul"), "sizes")
    net.mark_output(net.slice(x, -1, 4), "scores")


def test_yolo_at_changing_sizes():
    model = trained(Yolo(classes=2))
    net = burnish.Network(model.state_dict())
    define_yolo(net, classes=2)
    engine = burnish.build(net, device="cpu")
    for shape in [(1, 3, 16, 16), (2, 3, 24, 12)]:
        x = torch.randn(shape)
        torch.testing.assert_close(engine(x), model(x), atol=1e-4, rtol=1e-4)


def test_weights_for_other_classes_are_one_error(tmp_path):
    path = tmp_path / "yolo.wts"
    burnish.write_wts(path, Yolo(classes=2).state_dict())
    message = (
        r"layer 'head': weight 'head\.weight' \('.*yolo\.wts' line 27\) has 224 values, but the network needs 2720"
    )
    with pytest.raises(burnish.Error, match=message):
        define_yolo(burnish.Network(path), classes=80)


def weighted(module, layer, *arguments, **options):
    return module, lambda net, x: getattr(net, layer)(x, "m", *arguments, **options)


def plain(reference, layer, *arguments, **options):
    return reference, lambda net, x: getattr(net, layer)(x, *arguments, **options)


def of_positive(name):
    return lambda x: getattr(x.abs(), name)(), lambda net, x: net.unary(net.unary(x, "abs"), name)


ROW, CHANNELS = torch.linspace(0.5, 2, 7), torch.tensor([1.0, -2.0, 3.0, 0.5])
ACTIVATIONS = "relu relu6 leaky_relu elu sigmoid tanh silu gelu hardswish hardsigmoid mish softplus"
BINARY = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div, "min": torch.min, "max": torch.max}
REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin, "product": torch.prod}
LAYERS = {
    "grouped": weighted(
        nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), 2),
        "convolution",
        6,
        (3, 2),
        stride=(2, 1),
        padding=(1, 0),
        dilation=(1, 2),
        groups=2,
    ),
    "deconvolution": weighted(
        nn.ConvTranspose2d(4, 6, 3, 2, 1, (1, 0), 2),
        "deconvolution",
        6,
        3,
        stride=2,
        padding=1,
        output_padding=(1, 0),
        groups=2,
    ),
    "fully_connected": weighted(nn.Linear(7, 3, bias=False), "fully_connected", 3, bias=False),
    "prelu": weighted(nn.PReLU(4, -1.5), "prelu"),
    "scale": (
        lambda x: x * CHANNELS[:, None, None] + 1,
        lambda net, x: net.scale(x, net.constant(CHANNELS), net.constant([1] * 4)),
    ),
    **{name: plain(getattr(f, name), "activation", name) for name in ACTIVATIONS.split()},
    "gelu_tanh": plain(nn.GELU("tanh"), "activation", "gelu_tanh"),
    "elu with alpha": plain(nn.ELU(0.3), "activation", "elu", 0.3),
    **{
        name: plain(getattr(torch, name), "unary", name)
        for name in ["neg", "sign", "floor", "ceil", "round", "exp", "sin", "cos", "erf"]
    },
    **{name: of_positive(name) for name in ["sqrt", "log", "reciprocal"]},
    **{
        name: (lambda x, fn=fn: fn(x, ROW), lambda net, x, name=name: net.elementwise(x, net.constant(ROW), name))
        for name, fn in BINARY.items()
    },
    "cast": plain(torch.Tensor.int, "cast", np.int32),
    "max pool": plain(nn.MaxPool2d(2, 2, 0, 2, ceil_mode=True), "pool", "max", 2, dilation=2, ceil_mode=True),
    "average pool": plain(nn.AvgPool2d(3, 2, 1), "pool", "average", 3, stride=2, padding=1),
    "uncounted padding": plain(
        nn.AvgPool2d(3, 3, 1, count_include_pad=False), "pool", "average", 3, padding=1, count_padding=False
    ),
    "adaptive pool": plain(nn.AdaptiveAvgPool2d((4, 3)), "adaptive_pool", "average", (4, 3)),
    "global pool": plain(nn.AdaptiveMaxPool2d(1), "global_pool", "max"),
    **{f"reduce {name}": plain(lambda x, fn=fn: fn(x, 1), "reduce", name, 1) for name, fn in REDUCTIONS.items()},
    "kept axes": plain(lambda x: x.sum((-1, 1), keepdim=True), "reduce", "sum", (-1, 1), keep_axes=True),
    "softmax": plain(nn.Softmax(1), "softmax", 1),
    "matmul": (lambda x: x @ ROW[:, None], lambda net, x: net.matmul(x, net.constant(ROW[:, None]))),
    "slice": plain(lambda x: x[..., -6:-1:2], "slice", -1, -6, -1, 2),
    "flatten": plain(lambda x: x.flatten(2), "flatten", -2),
    "pad": plain(lambda x: f.pad(x, (2, 3, 1, 0), value=7), "pad", (1, 2), (0, 3), value=7),
    **{
        mode: plain(lambda x, mode=mode: f.pad(x, (1, 2, 1, 2), mode), "pad", 1, 2, mode)
        for mode in ["reflect", "replicate", "circular"]
    },
    "nearest": plain(nn.Upsample((9, 5)), "resize", size=(9, 5)),
    "linear": plain(nn.Upsample(None, 1.5, "bilinear"), "resize", scale=1.5, mode="linear"),
    "cubic": plain(nn.Upsample(None, 1.5, "bicubic", True), "resize", scale=1.5, mode="cubic", align_corners=True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    reference, define = LAYERS[name]
    net = burnish.Network(reference.state_dict(prefix="m.") if isinstance(reference, nn.Module) else {})
    y = define(net, net.input("x", ["batch", 4, 6, 7]))
    net.mark_output(y, "y")
    x = torch.randn(2, 4, 6, 7) * 3
    assert y.shape == ("batch", *reference(x).shape[1:])
    torch.testing.assert_close(burnish.build(net, device="cpu")(x), reference(x), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net, x: net.convolution(x, "c", 2, 1), "layer 'c': weight 'c.bias' is missing from the weights"),
        (
            lambda net, x: net.prelu(x, "p"),
            "'p.weight' is missing from the weights given; there is one called 'module.p.weight'",
        ),
        (lambda net, x: net.deconvolution(x, "c", 2, 1), "'c.weight' is 2x4x1x1, but the network needs 4x2x1x1"),
        (lambda net, x: net.convolution(x, "c", 2, 1, groups=3), "cannot form 3 groups"),
        (lambda net, x: net.convolution(x, "c", 2, 1, stride=0), "its stride is [0]"),
        (lambda net, x: net.convolution(x, "c", 2, (1, 1, 1)), "its kernel is [1, 1, 1]"),
        (lambda net, x: net.fully_connected(x, "c", 2), "axis 3 of its input [1, 4, 6, w] must have a fixed size"),
        (lambda net, x: net.scale(x, net.constant([1, 2])), "each of 4 channels"),
        (lambda net, x: net.scale(net.flatten(x, 0), x), "must have a batch and a channel axis"),
        (lambda net, x: net.activation(x, "swish"), "'swish' is not one of: relu, relu6"),
        (lambda net, x: net.activation(x, "relu", 0.1), "relu takes no alpha"),
        (lambda net, x: net.pool(x, "max", 7), "layer 'pool_1'"),
        (lambda net, x: net.transpose(x, [0, 1]), "layer 'transpose_1'"),
        (lambda net, x: net.softmax(x, 4), "axis 4 is out of range"),
        (lambda net, x: net.resize(x), "either a size or a scale"),
        (lambda net, _: net.concat([]), "something to join"),
        (lambda net, _: net.input("y", [-1, 3]), 'or a name such as "batch"'),
        (lambda net, _: net.input("x", [1]), "already has a layer or input called 'x'"),
        (lambda net, _: net.softmax(burnish.Network().input("x", [1])), "does not belong to this network"),
        (lambda net, _: net.mark_output("nothing"), "no layer or output called 'nothing'"),
        (lambda net, _: burnish.build(net, device="cpu"), "no outputs; call mark_output"),
        (lambda net, _: burnish.build(net, {}, device="cpu"), "only an ONNX model's weights can be replaced"),
    ],
)
def test_a_mistake_is_named_and_does_no_harm(mistake, message):
    net = burnish.Network({"c.weight": torch.ones(2, 4, 1, 1), "module.p.weight": torch.ones(4)})
    x = net.input("x", [1, 4, 6, "w"])
    with pytest.raises(burnish.Error, match=re.escape(message)):
        mistake(net, x)
    net.mark_output(net.convolution(x, "c", 2, 1, bias=False), "y")
    assert burnish.build(net, device="cpu")(torch.ones(1, 4, 6, 1)).unique().tolist() == [4]


def test_names_outputs_and_shapes(capfd):
    weights = {"fc.weight": torch.tensor([[0.0, 2.0], [-1.0, 0.0]]), "fc.bias": torch.zeros(2)}
    net = burnish.Network(weights)
    weights["fc.weight"].zero_()
    once = net.fully_connected(net.input("x", [1, 2]), "fc", 2, bias=False)
    twice = net.fully_connected(net.set_name(net.activation(once, "relu"), "hidden"), "fc", 2, bias=False)
    net.mark_output(twice, "y")
    net.mark_output("fc")

    def outputs(x, **options):
        return {name: y.tolist() for name, y in burnish.build(net, device="cpu", **options).run({"x": x}).items()}

    assert outputs(torch.ones(1, 2)) == {"y": [[0, -2]], "fc": [[2, -1]]}
    assert "no layer uses 'fc.bias'" in capfd.readouterr().err
    assert outputs(torch.ones(2, 2), outputs="hidden", shapes={"x": (2, 2)}) == {"hidden": [[2, 0]] * 2}


def test_the_documented_example(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/network.md").read_text()
    names = {}
    monkeypatch.chdir(tmp_path)
    exec(page.split("```python")[1].split("```")[0], names)
    model, x = names["model"].eval(), torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(names["engine"](x), model.fc(model.bn(model.conv(x)).relu().mean((2, 3))).softmax(1))

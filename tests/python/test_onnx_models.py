"""Whole networks: from both of PyTorch's exporters against PyTorch, and real files against ONNX Runtime."""

import functools
import io

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx_support import assert_close
from torch import nn
from torchvision import models
from torchvision.models import efficientnet, resnet

import burnish

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
EXPORTERS = pytest.mark.parametrize("exporter", ["legacy", "dynamo"])


class LeNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 6, 5), nn.ReLU(), nn.AvgPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.AvgPool2d(2)
        )
        self.classifier = nn.Sequential(
            nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)
        )

    def forward(self, x):
        return self.classifier(self.features(x).view(x.size(0), -1)).softmax(1)


def with_narrow_classifier(make, features):
    """Skips allocating the usual one, which holds nearly all of the weights."""
    with torch.device("meta"):
        model = make()
    model.classifier = nn.Sequential(nn.Dropout(), nn.Linear(features, 32), nn.ReLU(), nn.Linear(32, 10))
    return model.to_empty(device="cpu")


def small_vgg():
    return models.VGG(models.vgg.make_layers([8, "M", 16, 16, "M"], batch_norm=True), init_weights=False)


def small_resnet(channels=3):
    model = resnet.ResNet(resnet.Bottleneck, [2, 1, 1, 1], num_classes=10, width_per_group=8)
    model.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    return model


def small_efficientnet():
    stages = [(1, 3, 1, 16, 8, 1), (6, 3, 2, 8, 16, 2), (6, 5, 2, 16, 24, 2)]
    return efficientnet.EfficientNet([efficientnet.MBConvConfig(*stage) for stage in stages], 0.2, num_classes=10)


# Each with an image size. AlexNet's and VGG's give their adaptive pooling an input that ONNX can express.
FAMILIES = {
    "lenet": (LeNet, 32),
    "alexnet": (lambda: with_narrow_classifier(models.alexnet, 256 * 36), 224),
    "vgg": (lambda: with_narrow_classifier(small_vgg, 16 * 49), 56),
    "resnet": (small_resnet, 64),
    "mobilenet_v2": (lambda: models.mobilenet_v2(num_classes=10, width_mult=0.35), 64),
    "mobilenet_v3": (lambda: models.mobilenet_v3_small(num_classes=10, width_mult=0.5), 64),
    "efficientnet": (small_efficientnet, 48),
}


def lively(make):
    """Weights under which the output depends on the input, and batch norm is no identity."""
    torch.manual_seed(0)
    model = make()
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear" if isinstance(layer, nn.Linear) else "relu")
        elif isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.7, 1.1)
            nn.init.uniform_(layer.running_var, 0.8, 1.5)
            nn.init.normal_(layer.running_mean, std=0.1)
        if getattr(layer, "bias", None) is not None:
            nn.init.normal_(layer.bias, std=0.1)
    return model.eval()


def export(model, shape, exporter, dynamic=(), path=None, **options):
    example = (torch.randn(shape),)
    options |= {"input_names": ["x"], "output_names": ["y"]}
    if exporter == "dynamo":
        axes = ({axis: torch.export.Dim.DYNAMIC for axis in dynamic},) if dynamic else None
        program = torch.onnx.export(model, example, path, dynamo=True, dynamic_shapes=axes, verbose=False, **options)
        return path or program.model_proto
    file = io.BytesIO()
    axes = {"x": {axis: f"size{axis}" for axis in dynamic}}
    torch.onnx.export(model, example, file, dynamo=False, dynamic_axes=axes, **options)
    return onnx.load_from_string(file.getvalue())


def assert_matches(engine, model, shape):
    x = torch.randn(shape)
    with torch.no_grad():
        expected, other = model(x).numpy(), model(torch.randn(shape)).numpy()
    assert np.linalg.norm(expected - other) > 1e-3 * np.linalg.norm(expected), "the model ignores its input"
    assert_close(engine(x.numpy()), expected, 1e-5)


@functools.cache
def exported_family(family, exporter):
    make, size = FAMILIES[family]
    model = lively(make)
    return model, export(model, (2, 3, size, size), exporter, dynamic=[0]), size


@EXPORTERS
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_at_two_batch_sizes(family, exporter, device):
    model, proto, size = exported_family(family, exporter)
    engine = burnish.build(proto, device=device, progress=False)
    for batch in (1, 3):
        assert_matches(engine, model, (batch, 3, size, size))


@EXPORTERS
def test_any_image_size(exporter, device):
    model = lively(small_resnet)
    engine = burnish.build(export(model, (2, 3, 64, 96), exporter, dynamic=[0, 2, 3]), device=device, progress=False)
    for shape in [(1, 3, 225, 131), (2, 3, 33, 40)]:
        assert_matches(engine, model, shape)


def test_17_channels_with_external_data(device, tmp_path):
    model, shape = lively(lambda: small_resnet(channels=17)), (1, 17, 45, 31)
    path = export(model, shape, "dynamo", path=tmp_path / "model.onnx", external_data=True)
    assert (tmp_path / "model.onnx.data").stat().st_size > path.stat().st_size
    assert_matches(burnish.build(path, device=device, progress=False), model, shape)


@pytest.mark.parametrize("opset", [7, 9, 11, 13, 17, 20])
def test_older_opsets_with_batch_norm_unfolded(opset, device):
    model, shape = lively(FAMILIES["mobilenet_v2"][0]), (1, 3, 33, 32)
    proto = export(model, shape, "legacy", opset_version=opset, do_constant_folding=False)
    assert any(node.op_type == "BatchNormalization" for node in proto.graph.node)
    assert_matches(burnish.build(proto, device=device, progress=False), model, shape)


class SizeArithmetic(nn.Module):
    def forward(self, x):
        n, c, h, w = x.shape
        x = x.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, -1, h, w)
        x = nn.functional.pad(x, (1, 0, 0, 1), mode="reflect")
        x = nn.functional.pad(x, (0, w % 2, h % 2, 0), value=2.0)[:, :, 1 : h // 2 + 2, ::2]
        first, second = x.chunk(2, dim=1)
        return torch.cat([first.flatten(1), second.mean(1).flatten(1), torch.ones(1, 2).expand(n, -1)], 1) / h


@EXPORTERS
def test_arithmetic_on_sizes(exporter, device):
    model = SizeArithmetic().eval()
    engine = burnish.build(export(model, (2, 4, 10, 12), exporter, dynamic=[0, 2, 3]), device=device, progress=False)
    for shape in [(1, 4, 7, 9), (3, 4, 12, 6)]:
        assert_matches(engine, model, shape)


@EXPORTERS
def test_layers_are_named_after_modules(exporter):
    _, proto, size = exported_family("resnet", exporter)
    steps = burnish.build(proto, device="cpu", progress=False).profile(np.zeros((1, 3, size, size), np.float32))
    layers = {layer for step in steps for layer in step.layers}
    assert layers >= {"conv1", "maxpool", "layer1.1.conv3", "layer2.0.downsample.0", "fc"}


REAL_FILES = [
    "deeplab_v3_mobilenet",
    "dtln_model_1",
    "fastestdet",
    "gesture_keypoint_mlp",
    "iris_mlp",
    "magika_standard_v3_3",
    "mnist_cntk",
    "ppocr_v2_cls",
    "silero_vad_16k_op15",
    "squeezenet_fp16",
    "style_candy",
    "super_resolution",
    "ultraface_rfb_320",
    "yunet_n_320",
]
# This one branches on its inputs' sizes.
FIXED_SHAPES = {"silero_vad_16k_op15": {"input": (1, 576), "state": (2, 1, 128)}}


def random_input(port, generator):
    shape = [size if isinstance(size, int) else 48 if axis else 2 for axis, size in enumerate(port.shape)]
    return np.asarray(generator.random(shape) * (256 if np.dtype(port.dtype).kind == "i" else 1), port.dtype)


def run_in_onnxruntime(path, outputs, feeds):
    """An output's sigmoid is taken here, since ONNX Runtime's is 2% off for probabilities near 1e-6."""
    model = onnx.load(path)
    sigmoids = [node for node in model.graph.node if node.op_type == "Sigmoid" and node.output[0] in outputs]
    logits = {node.output[0]: node.input[0] for node in sigmoids}
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, logits.values()))
    results = onnxruntime.InferenceSession(model.SerializeToString()).run([logits.get(k, k) for k in outputs], feeds)
    return [1 / (1 + np.exp(-y)) if name in logits else y for name, y in zip(outputs, results, strict=True)]


@pytest.mark.parametrize("name", REAL_FILES)
def test_a_real_file_matches_onnxruntime(name, shared, device):
    path = shared / "models/onnx" / f"{name}.onnx"
    engine = burnish.build(path, device=device, shapes=FIXED_SHAPES.get(name), progress=False)
    generator = np.random.default_rng(0)
    feeds = {port.name: random_input(port, generator) for port in engine.inputs}
    results = engine.run(feeds)
    expected = run_in_onnxruntime(path, list(results), feeds)
    for actual, reference in zip(results.values(), expected, strict=True):
        assert_close(actual, reference, 1e-2 if reference.dtype == np.float16 else 1e-4)


def test_every_real_file_is_listed(shared):
    assert sorted(path.stem for path in (shared / "models/onnx").glob("*.onnx")) == REAL_FILES

"""Trained models, calibrated on 100 photos and judged on 400 others. Run with `-m slow -s` to see the figures."""

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from torch_support import pretrained

import burnish
from burnish.torch import convert

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def photos(shared):
    """Those to calibrate on, and those to judge on."""
    paths = sorted((shared / "models/images/imagenet").glob("*.jpg"))
    return paths[::5], [path for index, path in enumerate(paths) if index % 5]


def prepared(paths, prepare):
    return (prepare(Image.open(path).convert("RGB"))[None] for path in paths)


def judge(engine, reference, inputs):
    """The error, how often the best class is the same, and the share of the arithmetic that is 8-bit."""
    squares, same_classes = np.zeros(2), []
    for x in inputs:
        found, expected = (np.asarray(each(x), np.float64) for each in (engine, reference))
        squares += np.sum((found - expected) ** 2), np.sum(expected**2)
        same_classes.append(np.mean(found.argmax(-1) == expected.argmax(-1)))
    error, same_class, report = np.sqrt(squares[0] / squares[1]), np.mean(same_classes), engine.precision_report
    share = sum(layer.share for layer in report.layers if layer.dtype in ("int8", "float8_e4m3fn"))
    print(f"\n{report}\nerror {error:.4f}, same class {same_class:.2%}, 8-bit {share:.1%}")
    return error, same_class, share


def engines(model, samples, **options):
    """With those options, and in FP32."""
    example = [torch.zeros(1, 3, 224, 224)]
    return convert(model, example, calibration=samples, **options).engine, convert(model, example).engine


def test_resnet50_in_int8_keeps_its_classes(photos):
    model = pretrained(timm.create_model, "resnet50.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    both = engines(model, prepared(photos[0], prepare), precision="int8")
    _, same_class, share = judge(*both, prepared(photos[1], prepare))
    assert same_class >= 0.94 and share >= 0.85


def test_vit_in_auto_keeps_to_the_tolerance(photos):
    model = pretrained(transformers.ViTForImageClassification.from_pretrained, "google/vit-base-patch16-224").eval()
    prepare = timm.data.create_transform(224, mean=(0.5,) * 3, std=(0.5,) * 3)
    both = engines(model, prepared(photos[0], prepare), precision="auto", tolerance=0.05)
    assert judge(*both, prepared(photos[1], prepare))[0] <= 0.05


@pytest.mark.parametrize("tolerance", [0.01, 0.05])
def test_deeplab_in_auto_keeps_to_the_tolerance(photos, shared, tolerance):
    def prepare(image):
        return np.asarray(image.resize((257, 257), Image.BILINEAR), np.float32) / 127.5 - 1

    path = shared / "models/onnx/deeplab_v3_mobilenet.onnx"
    engine = burnish.build(
        path, device="cpu", precision="auto", tolerance=tolerance, calibration=prepared(photos[0], prepare)
    )
    assert judge(engine, burnish.build(path, device="cpu"), prepared(photos[1], prepare))[0] <= tolerance

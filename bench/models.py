"""The networks that are timed. To add one, add a line here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any


def _make(name: str, *arguments: Any, **options: Any) -> Callable[..., Any]:
    """Calls `name` in networks.py, which imports PyTorch. The parent process has no need to wait for that."""

    def call(*more: Any) -> Any:
        from . import networks

        return getattr(networks, name)(*arguments, *more, **options)

    return call


_IMAGES = _make("images")


@dataclass(frozen=True)
class Ranges:
    """What a ranged engine declares, and the (batch, size) at which it is compared with exact builds."""

    batches: tuple[int, int]
    sizes: tuple[int, int]
    probes: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Model:
    title: str
    create: Callable[[], Any]
    #: One sample's shape is `channels`, and then `size` for each of `sized_axes`.
    size: int = 224
    channels: tuple[int, ...] = (3,)
    sized_axes: int = 2
    inputs: Callable[..., Any] = _IMAGES
    #: Whether eager PyTorch can beat a CUDA graph, and so is always timed.
    eager_is_peer: bool = False
    ranges: Ranges | None = None
    #: Whether TorchScript may fuse concatenations, which takes it many minutes where they have dozens of parts.
    peer_fuses_cat: bool = True

    def shape(self, batch: int, size: int) -> tuple[int, ...]:
        return batch, *self.channels, *[size] * self.sized_axes


def _torchvision(name: str, **options: Any) -> Callable[[], Any]:
    return _make("from_torchvision", name, **options)


def _text(title: str, create: str, inputs: str, ranges: Ranges | None = None) -> Model:
    return Model(title, _make(create), 128, (), 1, _make(inputs), eager_is_peer=True, ranges=ranges)


TABLE = {
    "lenet5": Model("LeNet-5", _make("lenet5"), 32, (1,)),
    "alexnet": Model("AlexNet", _torchvision("alexnet")),
    "vgg16": Model("VGG-16", _torchvision("vgg16")),
    "resnet50": Model(
        "ResNet-50", _torchvision("resnet50"), ranges=Ranges((1, 64), (128, 320), ((1, 224), (5, 288), (48, 160)))
    ),
    "resnet152": Model("ResNet-152", _torchvision("resnet152")),
    "mobilenet_v2": Model("MobileNetV2", _torchvision("mobilenet_v2")),
    "efficientnet_b0": Model("EfficientNet-B0", _torchvision("efficientnet_b0")),
    "vit_b16": Model("ViT-B/16", _make("from_timm", "vit_base_patch16_224")),
    "bert_base": _text("BERT-base", "bert", "masked_tokens", Ranges((1, 64), (8, 512), ((1, 32), (5, 200), (48, 384)))),
}

#: These show the speed of networks that nobody tuned for, so do not profile them to choose what to optimise.
OUTSIDE = {
    # The initial layer scale of 1e-6 would hide every block from the check of the output.
    "convnext_t": Model("ConvNeXt-T", _torchvision("convnext_tiny", layer_scale=0.1)),
    "swin_t": Model("Swin-T", _make("from_timm", "swin_tiny_patch4_window7_224")),
    "densenet121": Model("DenseNet-121", _torchvision("densenet121"), peer_fuses_cat=False),
    "regnet_y": Model("RegNetY-3.2GF", _torchvision("regnet_y_3_2gf")),
    "retinanet": Model("RetinaNet", _make("RetinaNet"), 800),
    "deeplabv3": Model("DeepLabV3", _make("deeplabv3"), 520, inputs=_make("tinted_images")),
    "whisper_encoder": Model("Whisper-base encoder", _make("whisper_base_encoder"), 3000, (80,), 1),
    "gpt2": _text("GPT-2", "gpt2", "token_ids"),
}

#: Profile these instead.
PRACTICE = {
    "unet": Model("U-Net", _make("UNet"), 256),
    "yolo": Model("YOLO-style detector", _make("Yolo"), 640),
    "inception_v3": Model("Inception-v3", _torchvision("inception_v3", init_weights=False, aux_logits=False), 299),
    "googlenet": Model("GoogLeNet", _torchvision("googlenet", init_weights=False, aux_logits=False)),
    "resnetv2": Model("ResNet-50 v2", _make("from_timm", "resnetv2_50")),
    "ghostnet": Model("GhostNet", _make("from_timm", "ghostnet_100")),
    "mobilenet_v3": Model("MobileNetV3-L", _torchvision("mobilenet_v3_large")),
    "resnext50": Model("ResNeXt-50", _torchvision("resnext50_32x4d")),
    "distilbert": _text("DistilBERT", "distilbert", "masked_tokens"),
}

PRUNED = {
    "resnet50_zeroed": Model("ResNet-50, half of its inner filters zero", _make("zeroed_resnet50")),
    **{
        f"resnet50_pruned{percent}": Model(f"ResNet-50 pruned by {percent}%", _make("pruned_resnet50", percent))
        for percent in ("10", "30", "50")
    },
}

SPARSE = {
    f"{name}_sparse": replace(model, title=f"{model.title}, 2:4", create=_make("sparse", model.create), ranges=None)
    for name, model in TABLE.items()
    if name in ("vgg16", "resnet50", "bert_base")
}

MODELS = TABLE | OUTSIDE | PRACTICE | PRUNED | SPARSE

"""Makes the networks that take more than a name from a library, and the inputs. Each gives only tensors."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .measure import Inputs

#: By layer and percentage, the filters that pruning leaves a trained ResNet-50. `bench.pruning` writes it.
PRUNED_WIDTHS = Path(__file__).with_name("pruned_widths.json")


def images(*shape: int) -> Inputs:
    return (torch.randn(shape),)


def tinted_images(*shape: int) -> Inputs:
    """Plain noise pools to nearly the same value in every image, which a batch norm after the pool would magnify."""
    return (torch.randn(shape) * (0.5 + torch.rand(shape[0], 1, 1, 1)) + 0.5 * torch.randn(*shape[:2], 1, 1),)


def token_ids(*shape: int) -> Inputs:
    return (torch.randint(30522, shape),)


def masked_tokens(*shape: int) -> Inputs:
    """Ids and a mask. Nothing is padding, which lets eager PyTorch drop the mask; Burnish applies it all the same."""
    return *token_ids(*shape), torch.ones(shape, dtype=torch.int64)


def from_torchvision(name: str, **options: object) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name, weights=None, **options)


def from_timm(name: str) -> nn.Module:
    import timm

    return timm.create_model(name)


def zeroed_resnet50() -> nn.Module:
    """Half of the filters inside each block are zero. Their batch norms shift them, as trained ones do."""
    from torch.nn.utils import prune

    network = from_torchvision("resnet50")
    for name, module in network.named_modules():
        if name.endswith((".conv1", ".conv2")):
            prune.remove(prune.ln_structured(module, "weight", 0.5, n=2, dim=0), "weight")
        elif name.endswith((".bn1", ".bn2")):
            nn.init.normal_(module.get_parameter("bias"), std=0.2)
    return network


def sparse(create: Callable[[], nn.Module]) -> nn.Module:
    """Keeps the two largest weights of every four channels, in each layer whose channels allow that."""
    network = create()
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.weight.shape[1] % 4 == 0:
            fours = layer.weight.data.unflatten(1, (-1, 4))
            fours.scatter_(2, fours.abs().argsort(2)[:, :, :2], 0)
    return network


def pruned_resnet50(percent: str) -> nn.Module:
    """Has the widths that `burnish prune` gives the trained network."""
    network = from_torchvision("resnet50")
    widths = json.loads(PRUNED_WIDTHS.read_text())

    def narrow(name: str, norm: str, inputs: int) -> int:
        old: Any = network.get_submodule(name)
        width: int = widths[name][percent]
        network.set_submodule(name, nn.Conv2d(inputs, width, old.kernel_size, old.stride, old.padding, bias=False))
        network.set_submodule(norm, nn.BatchNorm2d(width))
        return width

    width = narrow("conv1", "bn1", 3)
    for block in [name.removesuffix(".conv3") for name, _ in network.named_modules() if name.endswith(".conv3")]:
        if block.endswith(".0"):
            narrow(f"{block}.downsample.0", f"{block}.downsample.1", width)
        for index in "123":
            width = narrow(f"{block}.conv{index}", f"{block}.bn{index}", width)
    network.fc = nn.Linear(width, 1000)
    return network


def lenet5() -> nn.Module:
    features = [nn.Conv2d(1, 6, 5), nn.ReLU(), nn.AvgPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.AvgPool2d(2)]
    classifier = [nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10), nn.Softmax(1)]
    return nn.Sequential(*features, nn.Flatten(), *classifier)


class _Field(nn.Module):
    """Gives one entry of the dict that `network` gives."""

    def __init__(self, network: nn.Module, field: str = "last_hidden_state") -> None:
        super().__init__()
        self.network, self.field = network, field

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)[self.field]


class _MaskedField(_Field):
    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:  # type: ignore[override]
        return self.network(input_ids, attention_mask)[self.field]


def bert() -> nn.Module:
    from transformers import BertConfig, BertModel

    return _MaskedField(BertModel(BertConfig(), add_pooling_layer=False))


def distilbert() -> nn.Module:
    from transformers import DistilBertConfig, DistilBertModel

    return _MaskedField(DistilBertModel(DistilBertConfig()))


def gpt2() -> nn.Module:
    from transformers import GPT2Config, GPT2LMHeadModel

    return _Field(GPT2LMHeadModel(GPT2Config(use_cache=False)), "logits")


def whisper_base_encoder() -> nn.Module:
    from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder

    config = WhisperConfig(d_model=512, encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048)
    return _Field(WhisperEncoder(config))


def deeplabv3() -> nn.Module:
    return _Field(from_torchvision("deeplabv3_resnet50", weights_backbone=None), "out")


class RetinaNet(nn.Module):
    """Every anchor's class scores and box offsets, without the post-processing, which no CUDA graph can hold."""

    def __init__(self) -> None:
        super().__init__()
        whole = from_torchvision("retinanet_resnet50_fpn", weights_backbone=None)
        self.backbone, self.head = whole.backbone, whole.head

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.head(list(self.backbone(x).values()))
        return outputs["cls_logits"], outputs["bbox_regression"]


def _unit(inputs: int, outputs: int, kernel: int, stride: int = 1, activation: type = nn.SiLU) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation())


class UNet(nn.Module):
    """Five levels of two padded 3x3 convolutions, with 32 to 512 channels, and transposed convolutions going up."""

    def __init__(self) -> None:
        super().__init__()

        def pair(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(_unit(inputs, outputs, 3, 1, nn.ReLU), _unit(outputs, outputs, 3, 1, nn.ReLU))

        widths = [32, 64, 128, 256]
        self.first = pair(3, widths[0])
        self.downs = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), pair(width, 2 * width)) for width in widths)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in reversed(widths))
        self.joins = nn.ModuleList(pair(2 * width, width) for width in reversed(widths))
        self.last = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.first(x), []
        for down in self.downs:
            skips.append(x)
            x = down(x)
        for up, join in zip(self.ups, self.joins, strict=True):
            x = join(torch.cat([skips.pop(), up(x)], 1))
        return self.last(x)


class _SplitStage(nn.Module):
    """Half of the channels go through a chain of bottlenecks, and every link's result is concatenated."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = _unit(inputs, outputs, 1), _unit((2 + depth) * half, outputs, 1)
        self.chain = nn.ModuleList(nn.Sequential(_unit(half, half, 3), _unit(half, half, 3)) for _ in range(depth))
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for link in self.chain:
            parts.append(parts[-1] + link(parts[-1]) if self.residual else link(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Yolo(nn.Module):
    """In the style and size of YOLOv8s: 4 box distances and 80 class scores for each cell of three grids."""

    def __init__(self) -> None:
        super().__init__()

        def stage(width: int, depth: int) -> nn.Module:
            return nn.Sequential(_unit(width // 2, width, 3, 2), _SplitStage(width, width, depth, residual=True))

        def branch(inputs: int, width: int, outputs: int) -> nn.Module:
            return nn.Sequential(_unit(inputs, width, 3), _unit(width, width, 3), nn.Conv2d(width, outputs, 1))

        self.to8 = nn.Sequential(_unit(3, 32, 3, 2), stage(64, 1), stage(128, 2))
        self.to16 = stage(256, 2)
        self.to32 = nn.Sequential(stage(512, 1), _unit(512, 256, 1))
        self.pool, self.mix = nn.MaxPool2d(5, 1, 2), _unit(1024, 512, 1)
        self.up, self.up16, self.up8 = nn.Upsample(scale_factor=2), _SplitStage(768, 256), _SplitStage(384, 128)
        self.shrink8, self.down16 = _unit(128, 128, 3, 2), _SplitStage(384, 256)
        self.shrink16, self.down32 = _unit(256, 256, 3, 2), _SplitStage(768, 512)
        self.boxes = nn.ModuleList(branch(width, 64, 64) for width in (128, 256, 512))
        self.scores = nn.ModuleList(branch(width, 128, 80) for width in (128, 256, 512))
        self.register_buffer("bins", torch.arange(16.0).view(16, 1))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.to8(x)
        middle = self.to16(fine)
        pooled = [self.to32(middle)]
        for _ in range(3):
            pooled.append(self.pool(pooled[-1]))
        coarse = self.mix(torch.cat(pooled, 1))
        middle = self.up16(torch.cat([self.up(coarse), middle], 1))
        fine = self.up8(torch.cat([self.up(middle), fine], 1))
        middle = self.down16(torch.cat([self.shrink8(fine), middle], 1))
        coarse = self.down32(torch.cat([self.shrink16(middle), coarse], 1))
        boxes, scores = (
            torch.cat([head(grid).flatten(2) for head, grid in zip(heads, (fine, middle, coarse), strict=True)], 2)
            for heads in (self.boxes, self.scores)
        )
        return (boxes.unflatten(1, (4, 16)).softmax(2) * self.bins).sum(2), scores.sigmoid()

"""Whole models of many kinds convert with no fallback, and match at another batch size."""

import pytest
import timm
import torch
import torchvision
import transformers
from torch import nn
from torch.nn import functional
from torch.utils import _pytree as pytree

from burnish.torch import convert


class UNet(nn.Module):
    def __init__(self, widths):
        super().__init__()

        def block(inputs, outputs):
            layers = [
                (nn.Conv2d(each, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
                for each in (inputs, outputs)
            ]
            return nn.Sequential(*layers[0], *layers[1])

        narrow, wide = widths[-2::-1], widths[:0:-1]
        self.down = nn.ModuleList(map(block, (3, *widths), widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in zip(wide, narrow, strict=True))
        self.merge = nn.ModuleList(block(2 * width, width) for width in narrow)
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x):
        skips = [self.down[0](x)]
        for down in self.down[1:]:
            skips.append(down(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x, skip = up(x), skips.pop()
            x = functional.pad(x, (0, skip.shape[3] - x.shape[3], 0, skip.shape[2] - x.shape[2]))
            x = merge(torch.cat([skip, x], 1))
        return self.head(x)


class DiffusionBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.time, self.norm, self.conv = nn.Linear(16, 32), nn.GroupNorm(4, 16), nn.Conv2d(16, 16, 3, padding=1)
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True, kdim=12, vdim=12)

    def forward(self, x, step, context):
        angles = step[:, None].float() * torch.exp(-torch.arange(8) * 1.15)
        scale, shift = self.time(torch.cat([angles.sin(), angles.cos()], 1))[..., None, None].chunk(2, 1)
        x = x + self.conv(functional.silu(self.norm(x) * (1 + scale) + shift))
        attended, _ = self.attention(x.flatten(2).transpose(1, 2), context, context)
        return functional.interpolate(x + attended.transpose(1, 2).reshape(x.shape), scale_factor=2.0)


class Tagger(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 8), nn.Linear(12, 5)
        self.recurrent = kind(8, 6, 2, batch_first=True, bidirectional=True)

    def forward(self, input_ids):
        return self.head(self.recurrent(self.embed(input_ids))[0]).log_softmax(-1)


def images(*shape, name="x"):
    return lambda batch: {name: torch.randn(batch, *shape)}


def tokens(length, padded=True):
    def make(batch):
        mask = (torch.arange(length) < torch.linspace(length, 2, batch)[:, None]).long()
        return {"input_ids": torch.randint(3, 50, (batch, length))} | ({"attention_mask": mask} if padded else {})

    return make


def from_timm(name, **options):
    return lambda: timm.create_model(name, **options)


def from_config(family, auto=transformers.AutoModel, **options):
    return lambda: auto.from_config(transformers.AutoConfig.for_model(family, **options))


def whisper_encoder(**options):
    return lambda: from_config("whisper", **options)().encoder


def with_fpn():
    extra = torchvision.ops.feature_pyramid_network.LastLevelP6P7(256, 256)
    return torchvision.models.detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, returned_layers=[2, 3, 4], extra_blocks=extra
    )


LM = transformers.AutoModelForCausalLM
TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
TINY_WHISPER = {"d_model": 24, "encoder_layers": 1, "decoder_layers": 0, "encoder_ffn_dim": 48, "num_mel_bins": 8}
PIXELS = images(3, 32, 32, name="pixel_values")

SMALL = {
    "unet": (lambda: UNet((8, 16)), images(3, 13, 18)),
    "vit": (from_timm("vit_tiny_patch16_224", img_size=32, depth=1, num_classes=5), images(3, 32, 32)),
    "swin": (
        lambda: torchvision.models.SwinTransformer([4, 4], 16, [2, 1], [2, 2], [4, 4], num_classes=5),
        images(3, 32, 32),
    ),
    "convnext": (from_timm("convnext_atto", depths=(1, 1, 1, 1), dims=(16,) * 4, num_classes=5), images(3, 32, 32)),
    "bert": (from_config("bert", vocab_size=50, **TINY), tokens(9)),
    "gpt2": (from_config("gpt2", LM, vocab_size=50, n_embd=32, n_layer=1, n_head=2, use_cache=False), tokens(9)),
    "whisper": (whisper_encoder(max_source_positions=10, **TINY_WHISPER), images(8, 20, name="input_features")),
}
FULL = {
    "unet": (lambda: UNet((64, 128, 256, 512, 1024)), images(3, 140, 156)),
    "vit": (from_timm("vit_base_patch16_224"), images(3, 224, 224)),
    "swin": (from_timm("swin_tiny_patch4_window7_224"), images(3, 224, 224)),
    "convnext": (from_timm("convnext_tiny"), images(3, 224, 224)),
    "bert": (from_config("bert"), tokens(128)),
    "gpt2": (from_config("gpt2", LM, use_cache=False), tokens(128)),
    "whisper": (whisper_encoder(), images(80, 3000, name="input_features")),
}
OTHERS = {
    "fpn": (with_fpn, images(3, 72, 88)),
    "segformer": (
        from_config("segformer", transformers.AutoModelForSemanticSegmentation, depths=[1] * 4, decoder_hidden_size=16),
        images(3, 64, 64, name="pixel_values"),
    ),
    "wav2vec2": (
        from_config("wav2vec2", transformers.AutoModelForCTC, conv_dim=[16] * 7, num_conv_pos_embeddings=16, **TINY),
        lambda batch: (
            images(2000, name="input_values")(batch)
            | {"attention_mask": tokens(2000)(batch + 1)["attention_mask"][:-1]}
        ),
    ),
    "clip": (
        from_config(
            "clip", text_config=TINY | {"eos_token_id": 2}, vision_config=TINY | {"image_size": 32, "patch_size": 8}
        ),
        lambda batch: tokens(9)(batch) | PIXELS(batch),
    ),
    "t5": (
        from_config("t5", transformers.AutoModelForTextEncoding, vocab_size=50, d_model=32, d_ff=64, num_layers=1),
        tokens(20),
    ),
    "llama": (from_config("llama", LM, vocab_size=50, num_key_value_heads=1, use_cache=False, **TINY), tokens(9)),
    "deberta": (
        from_config(
            "deberta-v2",
            vocab_size=50,
            relative_attention=True,
            pos_att_type=["p2c", "c2p"],
            position_buckets=8,
            **TINY,
        ),
        tokens(12),
    ),
    "dinov2": (from_config("dinov2", image_size=16, patch_size=8, **TINY), PIXELS),
    "video": (torchvision.models.video.r2plus1d_18, images(3, 4, 32, 32)),
    "diffusion": (
        DiffusionBlock,
        lambda batch: images(16, 6, 6)(batch) | {"step": torch.arange(batch) * 7, "context": torch.randn(batch, 5, 12)},
    ),
    "super resolution": (
        lambda: nn.Sequential(
            nn.PixelUnshuffle(2), nn.Conv2d(12, 48, 3, 1, 1, padding_mode="reflect"), nn.PReLU(48), nn.PixelShuffle(4)
        ),
        images(3, 10, 12, name="input"),
    ),
    "lstm": (lambda: Tagger(nn.LSTM), tokens(7, padded=False)),
    "gru": (lambda: Tagger(nn.GRU), tokens(7, padded=False)),
}


def cases(label, models, marks=()):
    return [pytest.param(*model, id=f"{label}{name}", marks=marks) for name, model in models.items()]


def disturbed(module):
    """Fresh scales, shifts and statistics are ones, zeros or tiny, which would hide a layer that is wrong."""
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point() and tensor.ndim and (tensor == tensor.flatten()[0]).all():
            tensor.add_(torch.rand_like(tensor) * 0.2 - (0 if name.endswith("running_var") else 0.1))
    return module.eval()


@pytest.mark.parametrize(
    ("make", "inputs"), cases("", SMALL) + cases("full ", FULL, pytest.mark.slow) + cases("", OTHERS, pytest.mark.slow)
)
@torch.no_grad()
def test_converts_and_matches(make, inputs, device):
    torch.manual_seed(0)
    module = disturbed(make())
    fast = convert(module, inputs(2), device=device, progress=False)
    other = inputs(3)
    found, expected = fast(**other), module(**other)
    assert pytree.tree_structure(found) == pytree.tree_structure(expected)
    for actual, wanted in zip(pytree.tree_leaves(found), pytree.tree_leaves(expected), strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        assert (actual - wanted).norm() <= 1e-4 * wanted.norm()

"""Transformers convert, match PyTorch, and run as fused steps, whichever exporter spelled them."""

import io
import warnings
from collections import Counter
from dataclasses import dataclass

import onnx
import pytest
import skimage.data
import timm
import torch
import torchvision
import transformers
from PIL import Image
from torch import nn
from torch_support import assert_matches, pretrained

import burnish
from bench.measure import relative_error
from burnish.torch import ConvertedModule, convert

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


class Text(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


class Speech(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, features):
        return self.model(features)[0]


def tokens(batch, length):
    """The first row is whole, and each of the others is shorter than the one before."""
    lengths = torch.linspace(length, 2, batch).long()
    return torch.randint(50, (batch, length)), (torch.arange(length) < lengths[:, None]).long()


def images(batch, _):
    return (torch.randn(batch, 3, 32, 32),)


def sounds(batch, _):
    return (torch.randn(batch, 8, 20),)


def text(family, attention, **options):
    sizes = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.AutoConfig.for_model(family, use_cache=False, **sizes, **options)
    return Text(transformers.AutoModel.from_config(config, attn_implementation=attention))


def bert(attention="sdpa"):
    return text("bert", attention, intermediate_size=64)


def gpt2(attention):
    return text("gpt2", attention, bos_token_id=0, eos_token_id=0)


def whisper():
    config = transformers.WhisperConfig(
        d_model=32, encoder_layers=2, encoder_attention_heads=4, encoder_ffn_dim=64, num_mel_bins=8,
        max_source_positions=10,
    )  # fmt: skip
    return Speech(transformers.models.whisper.modeling_whisper.WhisperEncoder(config))


def timm_vit(fused):
    model = timm.models.VisionTransformer(32, 8, embed_dim=32, depth=2, num_heads=4, num_classes=10)
    for block in model.blocks:
        block.attn.fused_attn = fused
    return model


@dataclass
class Case:
    create: object
    inputs: object
    #: How many steps of each kind the engine has on the CPU.
    attention: int
    normalize: int
    matmul: int

    def model(self):
        """Initial weights are mostly zeros and ones, or too small to tell one key from another."""
        model = self.create().eval()
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
        return model


CASES = {
    "bert": Case(bert, tokens, 2, 5, 8),
    "bert_eager": Case(lambda: bert("eager"), tokens, 2, 5, 8),
    "gpt2": Case(lambda: gpt2("sdpa"), tokens, 2, 5, 8),
    "gpt2_eager": Case(lambda: gpt2("eager"), tokens, 2, 5, 8),
    "llama": Case(lambda: text("llama", "sdpa", intermediate_size=64, num_key_value_heads=2), tokens, 2, 5, 10),
    "whisper": Case(whisper, sounds, 2, 5, 8),
    "vit": Case(lambda: timm_vit(True), images, 2, 5, 9),
    "vit_eager": Case(lambda: timm_vit(False), images, 2, 5, 9),
    "torchvision_vit": Case(lambda: torchvision.models.VisionTransformer(32, 8, 2, 4, 32, 64), images, 2, 5, 9),
    "swin": Case(
        lambda: timm.models.SwinTransformer(32, 4, embed_dim=16, depths=[2], num_heads=[2], window_size=4),
        images, 2, 6, 9,
    ),
    "torchvision_swin": Case(
        lambda: torchvision.models.SwinTransformer([4, 4], 16, [2], [2], [4, 4]), images, 2, 6, 9
    ),
    "convnext": Case(lambda: timm.models.ConvNeXt(depths=[1] * 4, dims=[8, 8, 16, 16]), images, 0, 9, 9),
}  # fmt: skip


def assert_fused(engine, inputs, case):
    # A convolution may run as a product of gathered rows, which is not one of the linear layers counted here.
    tactics = [step.tactic for step in engine.profile(*inputs) if not step.tactic.startswith("gathered rows")]
    words = Counter(word for tactic in tactics for word in tactic.split())
    assert (words["attention"], words["normalize"], words["matmul"]) == (case.attention, case.normalize, case.matmul)
    assert words["softmax"] == 0


def convert_for_any_size(model, examples, **options):
    ranges = dict.fromkeys(("input_ids", "attention_mask"), ((1, 2), tuple(examples[0].shape), (8, 256)))
    return convert(model, examples, shapes=ranges if isinstance(model, Text) else None, progress=False, **options)


@pytest.mark.parametrize(
    "name", [name if name in ("gpt2", "vit") else pytest.param(name, marks=slow) for name in CASES]
)
def test_converted_modules(name):
    case = CASES[name]
    model, inputs = case.model(), case.inputs(3, 13)
    fast = convert_for_any_size(model, case.inputs(2, 9))
    assert relative_error(fast(*inputs), model(*inputs)) <= 1e-4
    assert_fused(fast.engine, inputs, case)


@pytest.mark.parametrize("opset", [14, 20])
@pytest.mark.parametrize("name", CASES)
def test_files_from_the_torchscript_exporter(name, opset):
    case = CASES[name]
    model, inputs = case.model(), case.inputs(3, 13)
    names = [f"x{index}" for index in range(len(inputs))]
    axes = dict.fromkeys(names, {0: "batch", 1: "length"} if isinstance(model, Text) else {0: "batch"})
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.enable_grad():  # without gradients, nn.MultiheadAttention cannot be traced
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model, case.inputs(2, 9), file, dynamo=False, opset_version=opset, input_names=names, dynamic_axes=axes
        )
    ranges = ((1, 2), (2, 9), (8, 256))
    shapes = dict.fromkeys(names, ranges) if isinstance(model, Text) else None
    engine = burnish.build(onnx.load_from_string(file.getvalue()), device="cpu", shapes=shapes, progress=False)
    assert relative_error(engine(*inputs), model(*inputs)) <= 1e-4
    assert_fused(engine, inputs, case)


def test_bert_converted_without_padding_and_called_with_it(device):
    model = CASES["bert"].model()
    fast = convert_for_any_size(model, tokens(1, 16), device=device, precision="fp32")
    ids, mask = tokens(7, 213)
    assert relative_error(fast(attention_mask=mask.to(device), input_ids=ids.to(device)), model(ids, mask)) <= 1e-4


def test_bert_by_keyword_padded_at_another_length():
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    module = transformers.BertModel(transformers.BertConfig(vocab_size=100, **sizes))
    examples = {name: torch.ones(1, 16, dtype=torch.long) for name in ("input_ids", "attention_mask")}
    fast = convert(module, examples, shapes=dict.fromkeys(examples, ((1, 8), (1, 16), (8, 256))))
    loaded = ConvertedModule()
    loaded.load_state_dict(fast.state_dict())

    mask = (torch.arange(213) < torch.randint(1, 213, (7, 1))).long()
    for each in (fast, loaded):
        assert_matches(each, module, attention_mask=mask, input_ids=torch.randint(100, (7, 213)), tolerance=1e-4)


class SpelledOutNorm(nn.Module):
    def forward(self, x):
        centred = x - x.mean(-1, keepdim=True)
        return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt()


class HugeMask(nn.Module):
    """Its values are the identity, so it gives the weights."""

    def forward(self, x, identity, mask):
        scores = (x @ x.transpose(1, 2)).mul(0.25) + (1 - mask[:, None]) * -1e12
        return (scores.softmax(-1) @ identity).clamp(-torch.inf, torch.inf)


def test_fp16_layer_norm_of_large_values(device):
    model = nn.Sequential(nn.Linear(8, 768), SpelledOutNorm(), nn.Linear(768, 8))
    model[0].bias.copy_(300 * torch.randn(768).sign())
    x = 10 * torch.randn(4, 8)
    fast = convert(model, [x], device=device, precision="fp16", progress=False)
    assert relative_error(fast(x.to(device)), model(x)) <= 1e-2


def test_fp16_attention_with_a_huge_mask(device):
    inputs = torch.randn(3, 16, 16), torch.eye(16).repeat(3, 1, 1), tokens(3, 16)[1].float()
    fast = convert(HugeMask(), inputs, device=device, precision="fp16", progress=False)
    weights = fast(*(x.to(device) for x in inputs)).cpu()
    assert relative_error(weights, HugeMask()(*inputs)) <= 1e-2
    assert not (weights * (1 - inputs[2][:, None])).any()


@slow
def test_trained_bert():
    name = "google-bert/bert-base-uncased"
    model = Text(pretrained(transformers.AutoModel.from_pretrained, name))
    tokenizer = pretrained(transformers.AutoTokenizer.from_pretrained, name)
    sentences = ["Short.", "The quick brown fox jumps over the lazy dog, twice, and then goes home.", "Who is there?"]
    encoded = tokenizer(sentences, padding=True, return_tensors="pt")
    inputs = encoded["input_ids"], encoded["attention_mask"]
    fast = convert_for_any_size(model, tokens(1, 16))
    assert relative_error(fast(*inputs), model(*inputs)) <= 1e-4
    assert_fused(fast.engine, inputs, Case(None, None, 12, 25, 48))


@slow
def test_trained_vit():
    name = "google/vit-base-patch16-224"
    model = pretrained(transformers.AutoModelForImageClassification.from_pretrained, name)
    prepare = pretrained(transformers.AutoImageProcessor.from_pretrained, name)
    cat = prepare(Image.fromarray(skimage.data.chelsea()), return_tensors="pt")["pixel_values"]
    fast = convert(model, [torch.zeros_like(cat)], progress=False)
    logits = fast(cat).logits
    assert relative_error(logits, model(cat).logits) <= 1e-4
    assert "cat" in model.config.id2label[int(logits.argmax())]
    assert_fused(fast.engine, [cat], Case(None, None, 12, 25, 49))

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_support import Classifier, Function, Pair, assert_matches, assert_matches_or_refuses

import burnish
from burnish.torch import ConvertedModule, convert

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")


@pytest.fixture(scope="module")
def classifier(device):
    module = Classifier().to(device)
    return convert(module, [torch.ones(2, 3, 8, 8, device=device)]), module


@pytest.mark.parametrize("batch", [1, 3, 8])
def test_the_batch_is_dynamic(classifier, device, batch):
    assert_matches(*classifier, torch.randn(batch, 3, 8, 8, device=device))


def test_names_come_from_the_module(classifier, device):
    fast, module = classifier
    x = torch.randn(2, 3, 8, 8, device=device)
    assert_matches(fast, module, image=x)
    assert [(item.name, item.shape) for item in fast.engine.inputs] == [("image", ("batch", 3, 8, 8))]
    assert fast.engine.run({"image": x})["output"].device == x.device
    assert {"conv", "norm", "head"} <= {layer for step in fast.engine.profile(x) for layer in step.layers}


def test_another_size_is_refused_with_advice(classifier, device):
    with pytest.raises(burnish.Error, match=r"'image'.*shapes="):
        classifier[0](torch.randn(2, 3, 9, 8, device=device))


def test_a_permuted_image_needs_no_copy(classifier, device):
    x = torch.randn(2, 8, 8, 3, device=device).permute(0, 3, 1, 2)
    assert torch.equal(classifier[0](x), classifier[0](x.contiguous()))


def test_identical_images_give_identical_rows(classifier, device):
    y = classifier[0](torch.randn(1, 3, 8, 8, device=device).repeat(4, 1, 1, 1))
    assert torch.equal(y, y[:1].expand_as(y))


def test_tracing_the_result_is_refused(classifier, device):
    with pytest.raises(burnish.Error, match="cannot be traced"):
        torch.jit.trace(classifier[0], torch.randn(2, 3, 8, 8, device=device))


def test_the_original_is_left_as_it_was_and_not_shared(capfd):
    module = Classifier()
    module.drop.eval()
    before, x = copy.deepcopy(module), torch.randn(1, 3, 8, 8)
    fast = convert(module, x, progress=False)
    assert capfd.readouterr() == ("", "")
    assert [each.training for each in module.modules()] == [each.training for each in before.modules()]
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    for parameter in module.parameters():
        parameter.data.zero_()
    assert_matches(fast, before, torch.randn(4, 3, 8, 8))


def test_declared_axes_vary_through_adaptive_pooling(device):
    module = Classifier().to(device)
    shapes = {"image": ((1, 3, 1, 2), (1, 3, 12, 12), (4, 3, 20, 20))}
    fast = convert(module, [torch.randn(1, 3, 12, 12, device=device)], shapes=shapes)
    for shape in [(1, 3, 1, 2), (3, 3, 7, 19), (4, 3, 20, 20)]:
        assert_matches(fast, module, torch.randn(shape, device=device))
    with pytest.raises(burnish.Error, match=r"'image'.*20"):
        fast(torch.randn(1, 3, 21, 20, device=device))


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x: x / int(x.shape[0]), id="int"),
        pytest.param(lambda x: x * 2 if x.shape[0] == 1 else x + 1, id="one"),
        pytest.param(lambda x: x * 2 if x.shape[0] > 5 else x + 1, id="large"),
        pytest.param(lambda x: x * 2 if x.shape[0] % 3 else x + 1, id="multiple"),
        pytest.param(lambda x: x.relu().squeeze(), id="squeeze"),
    ],
)
def test_sizes_are_never_frozen(function, batch):
    module = Function(function)
    fast = convert(module, [torch.zeros(batch, 3)])
    assert_matches(fast, module, torch.randn(batch, 3))
    for size in range(1, 9):
        assert_matches_or_refuses(fast, module, torch.randn(size, 3))


@pytest.mark.parametrize(
    "function",
    [lambda x: x * 2 if x.shape[1] > 6 else x + 1, lambda x: x / int(x.shape[1])],
    ids=["branch", "int"],
)
def test_a_range_that_the_module_does_not_keep_to_is_refused(function):
    with pytest.raises(burnish.Error, match=r"shapes=.*'x'"):
        convert(Function(function), [torch.ones(2, 4)], shapes={"x": ((2, 2), (2, 4), (2, 8))})


def test_a_module_that_needs_batch_one_gets_it():
    module = nn.Sequential(Function(lambda x: x.view(1, -1)), nn.Linear(6, 2))
    fast = convert(module, [torch.ones(1, 2, 3)])
    assert fast.engine.inputs[0].shape == (1, 2, 3)
    assert_matches(fast, module, torch.randn(1, 2, 3))


class Nested(nn.Module):
    def forward(self, batch, other, scale=1.0, unused=None, **more):
        total = (batch["a"] - batch["b"][0] * other + more["extra"]) * scale
        return {"total": total, "parts": Pair(total, [batch["a"], None]), "extra": total.relu(), "count": 3}


def test_nested_arguments_and_results(device):
    def arguments(rows):
        a, b, c, d = torch.randn(4, rows, 2, device=device)
        return ({"b": [b], "a": a}, c), d

    (batch, other), extra = arguments(2)
    fast = convert(Nested(), {"extra": extra, "scale": 2.0, "other": other, "batch": batch})
    assert [item.name for item in fast.engine.inputs] == ["batch.b.0", "batch.a", "other", "extra"]
    assert [item.name for item in fast.engine.outputs] == ["total", "parts.low", "parts.high.0", "output.extra"]
    (batch, other), extra = arguments(5)
    assert_matches(fast, Nested(), dict(reversed(batch.items())), other, 2.0, extra=extra)
    with pytest.raises(burnish.Error, match=r"'scale' was 2\.0"):
        fast(batch, other, extra=extra)
    with pytest.raises(burnish.Error, match="converted with the arguments"):
        fast({"a": other}, other, 2.0, extra=extra)


def test_keyword_arguments_keep_the_order_of_the_examples():
    class Joined(nn.Module):
        def forward(self, **features):
            return torch.cat(list(features.values()), 1)

    features = {name: torch.randn(2, 1) for name in "hcgadfbe"}
    assert_matches(convert(Joined(), features), Joined(), **features)


def test_variadic_arguments_and_a_repeated_example():
    class Difference(nn.Module):
        def forward(self, *xs):
            return (xs[0] - 2 * xs[1],)

    x = torch.ones(2, 3)
    assert_matches(convert(Difference(), [x, x]), Difference(), torch.randn(3, 3), torch.randn(3, 3))


def test_adaptive_pools(device):
    module = Function(
        lambda x: (
            functional.adaptive_max_pool2d(x, (2, None)),
            functional.adaptive_avg_pool2d(x[:, :, :1, :1], 7),
            functional.adaptive_avg_pool1d(x.flatten(2), 4),
        )
    )
    assert_matches(convert(module, [torch.ones(2, 3, 5, 7, device=device)]), module, torch.randn(3, 3, 5, 7).to(device))


@pytest.mark.parametrize(
    ("index", "scatters"),
    [
        (np.s_[:, :6], False),
        (np.s_[:, 1:4], False),
        (np.s_[..., -3:], False),
        (np.s_[:, 4:2], False),
        (np.s_[:, 2:99, :-1], False),
        (np.s_[:, -1], False),
        (np.s_[:, 0, 3], False),
        (np.s_[:, ::2], True),
        (np.s_[:1], True),
    ],
    ids=str,
)
def test_writing_to_a_slice(index, scatters):
    def write(x):
        y = x.cos()
        y[index] += x[index] * 2
        return y

    module = Function(write)
    fast = convert(module, [torch.ones(2, 6, 5)], device="cpu")
    assert_matches(fast, module, torch.randn(3, 6, 5))
    assert any(step.tactic == "reference" for step in fast.engine.profile(torch.ones(2, 6, 5))) == scatters


def test_a_half_module_keeps_its_types(device):
    module = Classifier().half().to(device)
    fast = convert(module, [torch.ones(1, 3, 8, 8, dtype=torch.half, device=device)])
    assert_matches(fast, module, torch.randn(3, 3, 8, 8).half().to(device), tolerance=1e-2)


def test_fp16_inside_keeps_fp32_outside(device):
    module = Classifier()
    fast = convert(module, [torch.ones(2, 3, 8, 8)], device=device, precision="fp16")
    assert_matches(fast, module, torch.randn(2, 3, 8, 8, device=device), tolerance=1e-2)


def test_a_converted_module_is_saved_inside_another():
    module = nn.Sequential(convert(nn.Linear(3, 2), [torch.ones(1, 3)]), nn.Linear(2, 2))
    loaded, x = nn.Sequential(ConvertedModule(), nn.Linear(2, 2)), torch.randn(4, 3)
    state = module.state_dict()
    loaded.load_state_dict(state)
    assert torch.equal(loaded(x), module(x))
    state["0.engine_0"][-1] ^= 1
    with pytest.raises(burnish.Error, match="damaged"):
        loaded.load_state_dict(state)


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.total.add_(x.sum(0))
        return x + self.total


@pytest.mark.parametrize("prepare", [lambda module: module, torch.jit.script], ids=["module", "script"])
def test_state_is_refused(prepare):
    module = prepare(Accumulator())
    with pytest.raises(burnish.Error, match="forward changes 'total'"):
        convert(module, [torch.ones(2, 3)])
    assert not module.total.any()


@pytest.mark.parametrize(
    ("module", "examples", "options", "message"),
    [
        (nn.ReLU(), [], {}, "do not fit forward"),
        (nn.ReLU(), [1.0], {}, "no tensor"),
        (nn.ReLU(), [torch.ones(2).numpy()], {}, "'input' is a ndarray"),
        (nn.ReLU(), [torch.ones(2)], {"shapes": {"x": (2,)}}, "'x'.*'input'"),
        (nn.Linear(3, 3), [torch.ones(2, 4)], {}, "PyTorch cannot export"),
        (Function(lambda x: x if x.sum() > 0 else -x), [torch.ones(2)], {}, "data-dependent"),
        (Function(lambda x: object()), [torch.ones(2)], {}, "returns a object"),
        (torch.relu, [torch.ones(2)], {}, "give an nn.Module"),
        ("absent.pt", [torch.ones(2)], {}, "absent.pt"),
    ],
)
def test_bad_conversions(module, examples, options, message, capfd):
    with pytest.raises(burnish.Error, match=message):
        convert(module, examples, progress=False, **options)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("how", ["script", "trace"])
def test_torchscript_left_in_training_mode(how, device, tmp_path):
    module, x = Classifier(), torch.randn(2, 3, 8, 8)
    script = torch.jit.script(module) if how == "script" else torch.jit.trace(module, x, check_trace=False)
    before = copy.deepcopy(module)
    script.save(tmp_path / "model.pt")
    for source in (script, tmp_path / "model.pt"):
        fast = convert(source, [x.to(device)])
        assert_matches(fast, before, image=torch.randn(5, 3, 8, 8, device=device))
    assert script.training
    torch.testing.assert_close(script.state_dict(), before.state_dict(), rtol=0, atol=0)


class Branching(nn.Module):
    def forward(self, x, scale: float = 2.0):
        return {"y": x * scale if x.shape[0] > 2 else x + 1, "z": x / int(x.shape[0])}


def test_torchscript_sizes_are_never_frozen():
    fast = convert(torch.jit.script(Branching()), [torch.ones(2, 3)])
    assert_matches(fast, Branching(), torch.randn(2, 3))
    for size in (1, 3, 7):
        assert_matches_or_refuses(fast, Branching(), torch.randn(size, 3))


def test_torchscript_with_declared_axes():
    module = Classifier().eval()
    shapes = {"image": ((1, 3, 4, 4), (1, 3, 6, 6), (2, 3, 16, 16))}
    fast = convert(torch.jit.trace(module, torch.ones(1, 3, 6, 6)), [torch.ones(1, 3, 6, 6)], shapes=shapes)
    assert_matches(fast, module, torch.randn(2, 3, 11, 7))

"""A refitted engine gives what one built from the new weights does."""

import copy
import io

import caffe_support as caffe
import cli_support as cli
import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from torch import nn
from torch_support import Classifier, assert_matches

import burnish
from burnish.torch import ConvertedModule, convert
from burnish.torch2trt import TRTModule, torch2trt

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Awkward(nn.Module):
    """When fresh, it is full of weights that the passes merge, turn into literals or drop."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 4, 3, bias=False),
            nn.BatchNorm2d(4),
            nn.PReLU(),
            nn.ConvTranspose2d(4, 4, 2, 2),
            nn.BatchNorm2d(4),
        )
        self.norm = nn.LayerNorm(4)
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.only_in_training = nn.Linear(4, 2)
        self.x = nn.Parameter(torch.ones(()))
        self.register_buffer("order", torch.arange(4))
        self.register_buffer("ramp", torch.linspace(0, 1, 4), persistent=False)

    def forward(self, x):
        y = self.norm(self.body(x).mean((2, 3)))
        return self.second(self.first(y).tanh()).index_select(1, self.order) * self.x + self.ramp


def retrained(module, seed=1):
    generator = torch.Generator().manual_seed(seed)
    module = copy.deepcopy(module)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            low = 0.5 if name.endswith("running_var") else -1
            tensor.copy_(torch.empty(tensor.shape).uniform_(low, 1, generator=generator))
        elif tensor.ndim:
            tensor.copy_(tensor.flip(0))
    return module


def export(module, path, x, **options):
    torch.onnx.export(module.eval(), (x,), path, dynamo=False, input_names=["image"], **options)
    return path


@pytest.fixture(scope="module")
def awkward():
    torch.manual_seed(0)
    module = Awkward()
    return module, convert(module, [torch.ones(2, 3, 5, 5)]).state_dict()


@pytest.fixture
def fast(awkward):
    """Loaded, so that it has only what the file keeps."""
    loaded = ConvertedModule()
    loaded.load_state_dict(awkward[1])
    return loaded


def test_there_and_back_through_saving(awkward, fast):
    module, x = awkward[0], torch.randn(3, 3, 5, 5)
    before, engine = fast(x), fast.engine
    new = retrained(module)
    fast.refit(new.state_dict())
    assert_matches(fast, new, x)
    assert torch.equal(fast(x), convert(new, [torch.ones(2, 3, 5, 5)])(x))
    assert torch.equal(engine(x), before)

    again = copy.deepcopy(fast)
    again.refit(module.state_dict())
    assert torch.equal(again(x), before)


def test_the_new_weights_are_not_shared(awkward, fast):
    new, x = retrained(awkward[0]), torch.randn(3, 3, 5, 5)
    fast.refit(new.state_dict())
    expected = copy.deepcopy(new)
    for tensor in new.state_dict().values():
        tensor.zero_()
    assert_matches(fast, expected, x)


def test_one_error_lists_all_and_nothing_changes(awkward, fast):
    state = retrained(awkward[0]).state_dict()
    del state["body.4.running_mean"], state["x"]
    state |= {"first.bias": torch.ones(5), "third.weight": torch.ones(2)}
    with pytest.raises(burnish.Error) as caught:
        fast.refit(state)
    message = str(caught.value)
    assert "'first.bias' has 5 values, but the network needs 4" in message
    assert "no place for: 'third.weight'" in message
    (missing,) = (line for line in message.splitlines() if "missing" in line)
    assert "'body.4.running_mean'" in missing and "'x'" in missing
    assert_matches(fast, awkward[0], torch.randn(3, 3, 5, 5))


def test_only_the_weights_that_the_engine_lists_are_needed(awkward, fast):
    new = retrained(awkward[0])
    shapes = {info.name: info.shape for info in fast.engine.weights}
    assert shapes["body.1.running_var"] == (4,)
    assert not {"ramp", "only_in_training.bias", "body.1.num_batches_tracked"} & shapes.keys()
    fast.refit({name: new.state_dict()[name] for name in shapes})
    assert_matches(fast, new, torch.randn(3, 3, 5, 5))


def test_trained_weights_need_no_tuning(device):
    module, x = retrained(Classifier()).to(device), torch.randn(2, 3, 8, 8, device=device)
    file = io.BytesIO()
    torch.save(torch2trt(module, [x], fp16_mode=True).state_dict(), file)
    fast = TRTModule()
    fast.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    new = retrained(module, seed=2)
    fast.refit(new.state_dict(), replan=False)
    assert_matches(fast, new, x, tolerance=2e-2)


def test_weights_that_need_other_kernels(device):
    module, x = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8)), torch.randn(2, 8)
    fast = convert(module, [x], device=device, precision="fp16")
    new = retrained(module)
    new[1].weight.data *= 1e6
    fast.refit(new.state_dict())
    assert (fast(x) - new(x)).norm() < 1e-2 * new(x).norm()


@pytest.mark.parametrize("how", ["script", "trace"])
def test_torchscript(awkward, how):
    module, x = awkward[0].eval(), torch.randn(2, 3, 5, 5)
    script = torch.jit.script(module) if how == "script" else torch.jit.trace(module, x)
    fast, new = convert(script, [x]), retrained(script)
    fast.refit(new.state_dict())
    assert_matches(fast, new, x)


def test_an_engine_that_takes_frames():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
    new, frame = retrained(module), torch.randint(256, (1, 9, 12, 3), dtype=torch.uint8)
    fast, fresh = (
        convert(each, [torch.ones(1, 3, 8, 8)], frames=burnish.Frames("yolo", (9, 12))) for each in (module, new)
    )
    fast.refit(new.state_dict())
    torch.testing.assert_close(fast(frame), fresh(frame), rtol=0, atol=0)


def test_a_frozen_module_is_refused():
    module = nn.Linear(2, 2).eval()
    fast = convert(torch.jit.freeze(torch.jit.script(module)), [torch.ones(1, 2)])
    with pytest.raises(burnish.Error, match="cannot be refitted"):
        fast.refit(module.state_dict())


@torch.library.custom_op("burnish_tests::scaled", mutates_args=())
def scaled(x: torch.Tensor, factor: torch.Tensor) -> torch.Tensor:
    return x * factor


scaled.register_fake(lambda x, factor: torch.empty_like(x))


def test_the_parts_that_run_in_pytorch_are_refitted_too():
    class Split(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.factor = nn.Linear(3, 3), nn.Linear(3, 3), nn.Parameter(torch.ones(3))

        def forward(self, x):
            return self.second(scaled(self.first(x), self.factor))

    module, x = Split(), torch.randn(2, 3)
    fast, new = copy.deepcopy(convert(module, [x], fallback=True)), retrained(module)
    with pytest.raises(burnish.Error, match=r"missing: 'factor'; .* no place for: 'other'"):
        fast.refit({key.replace("factor", "other"): value for key, value in new.state_dict().items()})
    assert_matches(fast, module, x)
    fast.refit(new.state_dict())
    assert_matches(fast, new, x)


def test_the_command_line_on_a_file_that_stores_equal_weights_once(tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.BatchNorm2d(4))
    new, x = retrained(module).eval(), torch.randn(1, 3, 5, 5)
    old_file = export(module, tmp_path / "old.onnx", x, do_constant_folding=False)
    assert "Identity" in {node.op_type for node in onnx.load(old_file).graph.node}
    export(new, tmp_path / "new.onnx", x, do_constant_folding=False)
    burnish.write_wts(tmp_path / "new.wts", new.state_dict())
    cli.succeed("build", old_file, "-o", tmp_path / "old.engine", "--device", "cpu")

    for weights in ("new.wts", "new.onnx"):
        cli.succeed("refit", "old.engine", "--weights", weights, "-o", "new.engine", "--device", "cpu", cwd=tmp_path)
        torch.testing.assert_close(burnish.load(tmp_path / "new.engine", device="cpu")(x), new(x))
    burnish.write_wts(tmp_path / "part.wts", new[:1].state_dict())
    refusal = cli.refuse("refit", "old.engine", "--weights", "part.wts", "-o", "new.engine", cwd=tmp_path)
    assert "missing: '1.weight'" in refusal
    assert "would replace" in cli.refuse(
        "refit", "old.engine", "--weights", "new.wts", "-o", "new.wts", cwd=tmp_path, code=2
    )


def test_a_model_whose_exporter_folded_its_batch_norms(tmp_path):
    module, x = retrained(nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))), torch.randn(1, 3, 5, 5)
    engine = burnish.build(export(module, tmp_path / "old.onnx", x), device="cpu")
    new = retrained(module, seed=2)
    with pytest.raises(burnish.Error, match=r"(?s)'1\.running_var'.*new export"):
        engine.refit(new.state_dict())
    torch.testing.assert_close(engine.refit(export(new, tmp_path / "new.onnx", x))(x), new(x))


def test_a_setting_cannot_change(tmp_path):
    nodes = [helper.make_node("Resize", ["x", "", "scales"], ["y"]), helper.make_node("Mul", ["y", "w"], ["z"])]
    weights = {"scales": np.float32([1, 1, 2]), "w": np.float32([1, 2])}
    engine = burnish.build(
        cli.save_model(tmp_path / "m.onnx", nodes, {"x": [1, 1, 1]}, {"z": None}, weights), device="cpu"
    )
    for given in (weights, {}):
        assert engine.refit(given | {"w": np.float32([3, 4])})(np.ones((1, 1, 1), np.float32)).tolist() == [[[3, 4]]]
    with pytest.raises(burnish.Error, match="'scales' has changed"):
        engine.refit(weights | {"scales": np.float32([1, 1, 2.5])})


def test_caffe(tmp_path):
    text = (
        caffe.inputs(x=(1, 3, 4, 4))
        + caffe.layer("Convolution", "convolution_param { num_output: 4 kernel_size: 3 }", tops="c")
        + caffe.layer("BatchNorm", bottoms="c")
    )

    def files(name):
        (tmp_path / name).mkdir()
        weights = {
            "c": [caffe.normal(4, 3, 3, 3), caffe.normal(4)],
            "y": [caffe.normal(4), caffe.positive(4), caffe.positive(1)],
            "training_only": [caffe.normal(2)],
        }
        return caffe.save(tmp_path / name, text, weights)

    old, new, x = files("old"), files("new"), caffe.normal(1, 3, 4, 4)
    refitted = burnish.build(*old, device="cpu").refit(new[1])
    np.testing.assert_array_equal(refitted(x), burnish.build(*new, device="cpu")(x))


@pytest.mark.parametrize("stored_as", ["initializer", "Constant"])
def test_the_file_holds_large_weights_once(tmp_path, stored_as):
    weights = {"w": caffe.normal(512, 512)}
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    if stored_as == "Constant":
        nodes.insert(0, helper.make_node("Constant", [], ["w"], value=onnx.numpy_helper.from_array(weights.pop("w"))))
    model = cli.save_model(tmp_path / "m.onnx", nodes, {"x": [1, 512]}, {"y": None}, weights)
    burnish.build(model, device="cpu", precision="fp16").save(tmp_path / "m.engine")
    assert (tmp_path / "m.engine").stat().st_size < 1.01 * 2 * 512 * 512
    refitted = burnish.load(tmp_path / "m.engine", device="cpu").refit({"w": np.eye(512)})
    np.testing.assert_array_equal(refitted(np.ones((1, 512), np.float32)), 1)

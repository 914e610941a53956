"""`burnish prune` and `burnish.prune`, judged by ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from cli_support import call
from precision_support import build, error, images, model_of, node
from prune_support import NETWORKS, chain, exported, seeded, unit
from torch import nn

import burnish
import burnish.torch

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:::torch")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "pruned.onnx"


def prune(model, output, **options):
    return burnish.prune(model, output, **{"calibration": images(40), "progress": False} | options)


def run(path, x):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(None, {"x": x})[0]


def weights_of(path):
    return {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_share_of_the_arithmetic_goes(name, output):
    network = seeded(NETWORKS[name])
    report = prune(exported(network), output, share=0.2)
    assert 0.5 < report.operations_after / report.operations_before <= 0.8
    assert report.bytes_after == sum(each.nbytes for each in weights_of(output).values()) + constant_bytes(output)
    assert report.bytes_after < report.bytes_before
    assert all(layer.filters_after % 8 == 0 for layer in report.layers if layer.filters_after != layer.filters_before)
    x = images(16, seed=2)
    found = run(output, x)
    assert error(build(output)(x), found) < 1e-5
    assert error(found, network(torch.from_numpy(x)).numpy()) == pytest.approx(report.error, rel=0.5)
    assert report.error < 0.2


def constant_bytes(path):
    constants = [each for each in onnx.load(path).graph.node if each.op_type == "Constant"]
    return sum(onnx.numpy_helper.to_array(each.attribute[0].t).nbytes for each in constants)


@pytest.mark.parametrize("dynamic", [(), (0, 2, 3)])
@pytest.mark.parametrize("name", ["gated", "channels_last"])
def test_shapes_stay_as_they_were_declared(name, dynamic, output):
    network = seeded(NETWORKS[name])
    report = prune(exported(network, dynamic, fold=True), output, share=0.5)
    assert report.layers[0].filters_after < 32
    x = torch.randn((2, 3, 9, 14) if dynamic else (1, 3, 12, 12))
    assert error(run(output, x.numpy()), network(x).numpy()) < 0.4


def test_the_least_important_channels_go(output):
    network = seeded(lambda: nn.Sequential(unit(3, 32, 3), nn.Flatten(), nn.Linear(32 * 144, 4)))
    network[0][1].weight[1::2] *= 1e-4
    report = prune(exported(network), output, share=0.5)
    np.testing.assert_array_equal(weights_of(output)["0.0.weight"], network[0][0].weight[::2])
    assert report.error < 1e-3


def test_fitting_makes_up_for_channels_that_repeat_others(output):
    """Nine inputs give 32 channels, of which any 16 say all that there is to say."""
    network = seeded(lambda: nn.Sequential(nn.Conv2d(3, 32, (1, 3)), nn.Conv2d(32, 8, 3, padding=1, bias=False)))
    network[0].bias[:] = 0
    report = prune(exported(network), output, share=0.5)
    assert report.layers[0].filters_after == 16 and report.error < 0.05


def test_two_of_four_is_applied_fitted_and_reported(output):
    network = seeded(chain)
    report = prune(exported(network), output, sparsity="2:4")
    assert [layer.is_sparse for layer in report.layers] == [False, True, True]
    assert report.operations_after == report.operations_before
    weights = weights_of(output)["1.0.weight"].reshape(32, 8, 4, 9)
    assert ((weights != 0).sum(2) == 2).all()

    x = images(8, seed=2)
    expected = network(torch.from_numpy(x)).numpy()
    for conv in network[1][0], network[2]:
        fours = conv.weight.view(len(conv.weight), 8, 4, -1)
        fours.scatter_(2, fours.abs().argsort(2)[:, :, :2], 0)
    assert error(run(output, x), expected) < 0.5 * error(network(torch.from_numpy(x)).numpy(), expected)

    built = build(output).precision_report
    unused = "2:4 sparsity is not used, since the sparse kernel needs a Hopper GPU"
    assert [layer.sparsity for layer in built.layers] == ["", unused, unused]
    assert str(built).count(unused) == 2


@pytest.mark.gpu
def test_a_gpu_says_whether_it_uses_two_of_four():
    network = seeded(lambda: nn.Linear(2048, 1024)).cuda()
    fours = network.weight.data.unflatten(1, (-1, 4))
    fours.scatter_(2, fours.abs().argsort(2)[:, :, :2], 0)
    x = torch.randn(8192, 2048, device="cuda")
    fast = burnish.torch.convert(network, [x], precision="fp16")
    assert error(fast(x).cpu().numpy(), network(x).cpu().numpy()) < 1e-3
    is_used = any(step.tactic.startswith("sparse") for step in fast.profile(x))
    (layer,) = fast.engine.precision_report.layers
    assert layer.sparsity.startswith("2:4 sparsity is used" if is_used else "2:4 sparsity is not used, since")


def test_a_float16_model_stays_one(output):
    model = exported(seeded(chain), fold=True)
    for each in model.graph.initializer:
        each.CopyFrom(onnx.numpy_helper.from_array(np.float16(onnx.numpy_helper.to_array(each)), each.name))
    for each in *model.graph.input, *model.graph.output:
        each.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    assert prune(model, output, share=0.2, calibration=np.float16(images(40))).error < 0.2
    assert run(output, np.float16(images(1))).dtype == np.float16


def test_shared_and_external_weights(output, tmp_path):
    rng = np.random.default_rng(0)
    weights = {name: rng.standard_normal(shape, np.float32) for name, shape in [("w", (32, 32)), ("v", (32, 4))]}
    nodes = [node("MatMul", ["x", "w"], "a"), node("MatMul", ["a", "w"], "b"), node("Gemm", ["b", "v"], "y", alpha=2.0)]
    model = model_of(nodes, weights, ["batch", 32])
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 4]))
    (tmp_path / "source").mkdir()
    onnx.save(model, tmp_path / "source/model.onnx", save_as_external_data=True, size_threshold=0)
    x = np.float32(rng.standard_normal((400, 4)) @ rng.standard_normal((4, 32)))
    report = prune(tmp_path / "source/model.onnx", output, share=0.4, calibration=x)
    assert [layer.filters_after for layer in report.layers] == [16, 32]
    assert error(run(output, x), 2 * x @ weights["w"] @ weights["w"] @ weights["v"]) < 0.05


class ScaledByWidth(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = unit(3, 32, 3), nn.Conv2d(32, 8, 1)

    def forward(self, x):
        x = self.a(x)
        return self.b(x) / x.size(1)


@pytest.mark.parametrize(
    ("create", "options", "message"),
    [
        (chain, {}, "nothing is asked for"),
        (chain, {"share": 30}, "0.3 means 30%"),
        (chain, {"share": 0.99}, r"only \d+% of this model's arithmetic"),
        (chain, {"sparsity": "1:4"}, "expected '2:4'"),
        (chain, {"share": 0.3, "calibration": None}, "needs samples"),
        (chain, {"share": 0.3, "calibration": []}, "samples are empty"),
        (chain, {"share": 0.3, "calibration": images(1)}, "one sample is too few"),
        (chain, {"share": 0.3, "calibration": np.ones_like(images(4))}, "samples are constant"),
        (chain, {"share": 0.3, "calibration": images(4) * np.nan}, "NaN"),
        (chain, {"share": 0.3, "calibration": [images(9), images(9)[:, :, 1:]]}, "to one size"),
        (lambda: unit(3, 32), {"sparsity": "2:4"}, "no layer can be made 2:4"),
        (ScaledByWidth, {"share": 0.3}, "computes something else"),
    ],
)
def test_refusals(create, options, message, output):
    with pytest.raises(burnish.Error, match=message):
        prune(exported(seeded(create), (0, 2, 3)), output, **options)
    assert not output.exists()


def test_command_line(output, tmp_path):
    model, samples = tmp_path / "model.onnx", tmp_path / "samples.npy"
    onnx.save(exported(seeded(chain)), model)
    np.save(samples, images(20))
    done = call("prune", model, "-o", output, "--calibrate", samples, "--share", 0.3, "--sparsity", "2:4")
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("Arithmetic", "Weights, MB", "Relative error", "2:4"))
    built = call("build", output, "-o", tmp_path / "engine", "--device", "cpu")
    assert built.stdout.count("2:4 sparsity is not used") == 2
    assert call("prune", model, "-o", output, "--calibrate", samples).returncode == 2
    assert call("prune", model, "-o", model, "--calibrate", samples, "--share", 0.3).returncode == 2

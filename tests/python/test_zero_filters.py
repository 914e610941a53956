"""Building removes the filters that are already zero, and changes no result."""

import pytest
import torch
from precision_support import build, error, images
from prune_support import NETWORKS, chain, exported, seeded, unit, zero_filters
from torch import nn

import burnish

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:::torch")


def arithmetic(engine):
    return sum(step.operations for step in engine.profile(images(1)))


def check(engine, network, *shapes, limit=2e-6):
    for shape in shapes:
        x = torch.randn(shape)
        assert error(engine(x.numpy()), network(x).numpy()) < limit


@pytest.mark.parametrize("name", NETWORKS)
def test_zero_filters_are_removed_exactly(name):
    whole = build(exported(seeded(NETWORKS[name])))
    network = seeded(NETWORKS[name])
    if name == "gated":  # a gate varies any constant but zero
        network.a[1].bias[1::2] = -1
    engine = build(exported(zero_filters(network)))
    check(engine, network, (1, 3, 12, 12), (3, 3, 12, 12))
    assert arithmetic(engine) < 0.6 * arithmetic(whole)


@pytest.mark.parametrize("name", ["padded", "strided", "concatenated"])
def test_borders_are_right_at_any_size(name):
    network = zero_filters(seeded(NETWORKS[name]))
    engine = build(exported(network, dynamic=(0, 2, 3)))
    check(engine, network, (1, 3, 12, 12), (2, 3, 7, 18), (1, 3, 9, 3))
    assert arithmetic(engine) < 0.6 * arithmetic(build(exported(seeded(NETWORKS[name]))))


@pytest.mark.parametrize("dynamic", [(0,), (0, 2, 3)])
def test_borders_in_fp16(device, dynamic):
    network = zero_filters(seeded(chain))
    engine = build(exported(network, dynamic), "fp16", device)
    check(engine, network, (1, 3, 12, 12), (5, 3, 12, 12), *[(2, 3, 7, 18)] * (2 in dynamic), limit=3e-3)


def test_dead_channels_stay_to_fill_a_multiple_of_8():
    def removing(count):
        return arithmetic(build(exported(zero_filters(seeded(chain), slice(count)))))

    assert removing(0) == removing(7) > removing(8) == removing(15) > removing(16)
    assert removing(32) == removing(0)  # an untrained layer keeps its kernels


@pytest.mark.parametrize(
    "middle",
    [
        lambda: nn.AvgPool2d(3, 1, 1),
        lambda: nn.ConstantPad2d(1, 2.0),
        lambda: nn.ReflectionPad2d(1),
        lambda: nn.Conv2d(32, 32, 3, padding=1, groups=32),
        lambda: nn.Conv2d(32, 32, 3, groups=32),
        lambda: nn.Conv2d(32, 32, 1, groups=2),
        lambda: nn.GroupNorm(4, 32),
        lambda: nn.Softmax(1),
    ],
)
def test_what_makes_a_constant_channel_vary_is_respected(middle):
    network = seeded(lambda: nn.Sequential(unit(3, 32, 3), middle(), nn.Conv2d(32, 8, 3, padding=1)))
    zero_filters(network[0])
    check(build(exported(network)), network, (2, 3, 12, 12))


def test_a_channel_that_one_branch_still_feeds_stays():
    network = seeded(NETWORKS["residual"])
    zero_filters(network.stem)
    zero_filters(network.b, slice(16))
    check(build(exported(network)), network, (2, 3, 12, 12))


def test_an_output_keeps_its_zero_filters():
    network = zero_filters(seeded(lambda: unit(3, 32, 3)))
    check(build(exported(network)), network, (2, 3, 12, 12))


def test_channels_that_no_filter_reads_are_removed():
    network = seeded(chain)
    whole = arithmetic(build(exported(network)))
    network[1][0].weight[:, :16] = 0
    engine = build(exported(network))
    check(engine, network, (2, 3, 12, 12))
    assert arithmetic(engine) < 0.6 * whole


def test_refitting_follows_other_zeros(device, tmp_path):
    build(exported(zero_filters(seeded(chain))), device=device).save(tmp_path / "engine")
    engine = burnish.load(tmp_path / "engine", device=device)
    for seed, dead in enumerate([slice(16), slice(0)], 1):
        network = zero_filters(seeded(chain, seed), dead)
        weights = {name: value for name, value in network.state_dict().items() if value.is_floating_point()}
        check(engine.refit(weights), network, (2, 3, 12, 12), limit=1e-5)


@pytest.mark.parametrize("dynamic", [(), (0,), (0, 2, 3)])
def test_calibrating_and_comparing(dynamic):
    network = zero_filters(seeded(chain))
    model = exported(network, dynamic)
    engine = build(model, "int8", calibration=images(16))
    assert sum(layer.share for layer in engine.precision_report.layers if layer.dtype == "int8") > 0.5
    check(engine, network, (1, 3, 12, 12), limit=0.03)
    assert burnish.compare(model, engine, images(2, seed=2)).first_fault is None

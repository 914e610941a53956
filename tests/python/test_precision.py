"""Calibration, tolerance and comparing, from Python."""

import math
import tracemalloc

import numpy as np
import pytest
from onnx import TensorProto, helper
from precision_support import build, convnet, dtypes, error, images, layers, model_of, node

import burnish

SAMPLES, UNSEEN = images(40), images(16, seed=2)


def unseen_error(engine, model):
    return error(engine(UNSEEN), build(model)(UNSEEN))


@pytest.mark.parametrize(("precision", "dtype", "limit"), [("int8", "int8", 0.025), ("fp8", "float8_e4m3fn", 0.08)])
def test_every_layer_but_the_stem_becomes_8_bit(device, precision, dtype, limit, tmp_path):
    engine = build(convnet(), precision, device, calibration=SAMPLES, shapes={"x": UNSEEN.shape})

    assert [dtypes(engine)[name] for name in "aby"] == [dtype] * 3
    assert "only 3 channels" in layers(engine)["stem"].reason
    assert 1e-3 < unseen_error(engine, convnet()) < limit
    assert engine.precision_report.error == pytest.approx(unseen_error(engine, convnet()), rel=0.5)
    # The file holds the quantised function itself, so the CPU computes it too. Rounding may move a few codes.
    engine.save(tmp_path / "engine")
    on_cpu = burnish.load(tmp_path / "engine", device="cpu", progress=False)
    assert error(on_cpu(UNSEEN), engine(UNSEEN)) <= (limit / 3 if device == "cuda" else 0)
    assert on_cpu.precision_report.calibration == engine.precision_report.calibration


def test_activations_stay_8_bit_between_layers():
    engine = build(convnet(), "int8", calibration=SAMPLES)
    stored = {layer.layers[0]: layer.dtype for layer in burnish.compare(convnet(), engine, UNSEEN).layers}
    assert stored == {"stem": "uint8", "pool": "uint8", "a": "uint8", "b": "uint8", "y": "float32"}


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy", "mse"])
def test_equalising_copes_with_channels_of_very_different_sizes(method):
    model = convnet(spread=1000)
    engine = build(model, "int8", calibration=SAMPLES, calibration_method=method, tolerance=math.inf)
    assert method in engine.precision_report.calibration
    assert dtypes(engine)["b"] == "int8" and unseen_error(engine, model) < 0.04


def test_bias_correction_cancels_the_mean_error():
    rng = np.random.default_rng(0)
    model = model_of([node("MatMul", ["x", "w"], "y")], {"w": rng.standard_normal((64, 32), np.float32)}, ["n", 64])
    x = 5 + rng.uniform(-1, 1, (4000, 64)).astype(np.float32)
    difference = build(model, "int8", calibration=x[:500], tolerance=math.inf)(x) - build(model)(x)
    # Without it, the weights' rounding would shift each output by about five times its noise.
    assert np.abs(difference.mean(0)).mean() < 0.1 * difference.std(0).mean()


def test_scales_do_not_depend_on_order_or_batch_size():
    shuffled = SAMPLES[np.random.default_rng(0).permutation(len(SAMPLES))]
    labelled = ((batch, np.zeros(len(batch))) for batch in np.array_split(shuffled, 7))
    sources = [SAMPLES, labelled, list(shuffled), [{"x": SAMPLES.astype(np.float64)}]]
    first, *others = (build(convnet(), "int8", calibration=source)(UNSEEN) for source in sources)
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_a_fixed_batch_takes_samples_of_any_batch_size():
    engine = build(convnet(), "int8", calibration=np.array_split(SAMPLES, 9), shapes={"x": UNSEEN.shape})
    assert unseen_error(engine, convnet()) < 0.025


def test_a_first_axis_that_is_no_batch_is_not_cut_up():
    weights = {"w": np.random.default_rng(0).standard_normal((32, 32), np.float32), "axis": np.int64(0)}
    model = model_of([node("CumSum", ["x", "axis"], "sums"), node("MatMul", ["sums", "w"], "y")], weights, ["time", 32])
    sequences = np.random.default_rng(1).uniform(0, 1, (11, 50, 32)).astype(np.float32)
    engine = build(model, "int8", calibration=list(sequences[1:]), tolerance=math.inf)
    assert error(engine(sequences[0]), build(model)(sequences[0])) < 0.02


def test_samples_are_not_kept():
    tracemalloc.start()
    build(convnet(), "int8", calibration=(images(20, seed) for seed in range(60)), tolerance=math.inf)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * images(20).nbytes


def with_sensitive_layer():
    """The output is a small difference of two large channels' worth of `first`'s inputs, which 8 bits lose."""
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((32, 32), np.float32)
    weights = {
        "first.w": np.linalg.qr(mixing)[0],
        "spread.w": np.concatenate([100 * mixing + np.eye(32, dtype=np.float32), 100 * mixing], 1),
        "cancel.w": np.concatenate([np.eye(32), -np.eye(32)]).astype(np.float32),
    }
    nodes = [
        node("MatMul", ["x", "first.w"], "first"),
        node("Tanh", ["first"], "active"),
        node("MatMul", ["active", "spread.w"], "spread"),
        node("LeakyRelu", ["spread"], "same", alpha=0.99),
        node("MatMul", ["same", "cancel.w"], "y"),
    ]
    return model_of(nodes, weights, ["batch", 8, 32]), rng.standard_normal((60, 8, 32), np.float32)


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_8_bits_never_collapse_silently(precision):
    model, x = with_sensitive_layer()
    expected = build(model)(x[40:])
    assert error(build(model, precision, calibration=x[:40], tolerance=math.inf)(x[40:]), expected) > 1

    engine = build(model, precision, calibration=x[:40], tolerance=0.1)

    assert error(engine(x[40:]), expected) <= 0.1
    assert "8" in dtypes(engine)["first"]
    assert dtypes(engine)["y"] == "float32" and "it is sensitive" in layers(engine)["y"].reason


@pytest.mark.parametrize("tolerance", [0, 1e-4, 0.006, 0.012, 0.1])
def test_auto_keeps_to_the_tolerance(tolerance):
    engine = build(convnet(), "auto", calibration=SAMPLES, tolerance=tolerance)
    assert unseen_error(engine, convnet()) <= tolerance
    assert engine.precision_report.error <= tolerance
    assert "8 held out" in engine.precision_report.calibration


def test_fp16_keeps_layers_near_its_range_wide(device):
    model = convnet(gain=2e3)
    engine = build(model, "fp16", device, calibration=SAMPLES, shapes={"x": UNSEEN.shape})
    assert [name for name, layer in layers(engine).items() if "within 8x" in layer.reason] == ["a", "b"]
    assert unseen_error(engine, model) < 0.01


def test_keep_fp32_holds_under_int8():
    engine = build(convnet(), "int8", calibration=SAMPLES, keep_fp32="a")
    assert (dtypes(engine)["a"], dtypes(engine)["b"]) == ("float32", "int8")
    assert "matches 'a'" in layers(engine)["a"].reason


@pytest.mark.parametrize("width", [18, 36])
def test_awkward_widths_run_in_whichever_is_faster(device, width):
    engine = build(convnet(width), "int8", device, calibration=SAMPLES, shapes={"x": UNSEEN.shape})
    for name in "aby":
        assert (dtypes(engine)[name] == "int8") != ("slower in 8 bits" in layers(engine)[name].reason)
    assert unseen_error(engine, convnet(width)) < 0.025


def test_a_cache_stands_in_for_the_samples(tmp_path, capfd):
    cache = tmp_path / "cache"
    first = build(convnet(), "int8", calibration=SAMPLES, calibration_cache=cache, tolerance=0.012)
    again = build(convnet(), "int8", calibration_cache=cache)
    np.testing.assert_array_equal(again(UNSEEN), first(UNSEEN))
    assert str(again.precision_report) == str(first.precision_report)
    fixed = build(convnet(), "int8", calibration_cache=cache, shapes={"x": UNSEEN.shape})
    assert dtypes(fixed) == dtypes(first)

    stages = set()
    options = {"precision": "int8", "calibration_cache": cache, "tolerance": 0.012, "device": "cpu"}
    burnish.build(convnet(), calibration=SAMPLES[::-1], progress=lambda stage, *_: stages.add(stage), **options)
    assert "Calibrating" not in stages

    for model, precision, tolerance, message in [
        (convnet(seed=1), "int8", None, "other weights"),
        (convnet(), "fp8", None, "made for int8"),
        (convnet(), "int8", 0.001, "tolerance of 0.012"),
    ]:
        with pytest.raises(burnish.Error, match=message):
            build(model, precision, calibration_cache=cache, tolerance=tolerance)
    text = cache.read_text()
    for saved in (text.replace("\n", "\r\n"), "\ufeff" + text.rstrip(), text.replace("\n", " \n\n")):
        cache.write_bytes(saved.encode())
        np.testing.assert_array_equal(build(convnet(), "int8", calibration_cache=cache)(UNSEEN), first(UNSEEN))
    cache.write_text(text[:-9])
    with pytest.raises(burnish.Error, match="damaged"):
        build(convnet(), "int8", calibration_cache=cache)
    build(convnet(), "int8", calibration=UNSEEN, calibration_cache=cache)
    assert "making the calibration cache again" in capfd.readouterr().err

    cache.write_text("notes")
    with pytest.raises(burnish.Error, match="neither Burnish's nor TensorRT's"):
        build(convnet(), "int8", calibration=SAMPLES, calibration_cache=cache)
    assert cache.read_text() == "notes"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs samples.*supply real inputs"),
        ({"precision": "auto"}, "needs samples"),
        ({"calibration": []}, "empty"),
        ({"calibration": images(0)}, "empty"),
        ({"calibration": np.ones_like(SAMPLES)}, "constant.*supply real inputs"),
        ({"calibration": [np.zeros_like(SAMPLES), np.ones_like(SAMPLES)]}, "constant"),
        ({"calibration": [SAMPLES, np.where(SAMPLES > 3, np.nan, SAMPLES)]}, "batch 1 .*'x' holds NaN"),
        ({"calibration": np.where(SAMPLES > 3, np.inf, SAMPLES)}, "NaN or infinity even in FP32"),
        ({"calibration": SAMPLES[..., :5]}, "40x3x12x5, but the model takes"),
        ({"calibration": SAMPLES.astype(np.uint8)}, "is uint8"),
        ({"calibration": [{"image": SAMPLES}]}, "keys.*image"),
        ({"calibration": 3}, "not a int"),
        ({"calibration": "nowhere"}, "no samples at 'nowhere'"),
        ({"calibration": SAMPLES, "tolerance": -1}, "0 or more"),
        ({"calibration": SAMPLES, "calibration_method": "best"}, "unknown calibration method"),
        ({"calibration": SAMPLES, "preprocess": "yolo"}, "no folder"),
        ({"calibration": SAMPLES, "precision": "fp32"}, "calibration is for"),
        ({"tolerance": 0.1, "precision": "fp16"}, "tolerance is for"),
    ],
)
def test_unusable_samples_and_options_are_refused(options, message):
    with pytest.raises(burnish.Error, match=message):
        build(convnet(), **{"precision": "int8"} | options)


def test_an_error_in_the_samples_iterator_comes_through():
    def broken():
        yield SAMPLES
        raise KeyError("no such photo")

    with pytest.raises(KeyError, match="no such photo"):
        build(convnet(), "int8", calibration=broken())


def test_compare_names_the_first_layer_that_drifts():
    model, x = with_sensitive_layer()
    engine = build(model, "int8", calibration=x, tolerance=math.inf)

    comparison = burnish.compare(model, engine, x)

    assert not comparison.passed and comparison.tolerance == 0.15
    assert comparison.outputs[0].error == pytest.approx(error(engine(x), build(model)(x)), rel=1e-4)
    assert [layer.layers for layer in comparison.layers] == [["first", "active"], ["spread", "same"], ["y"]]
    assert all(1e-3 < layer.error < 0.03 for layer in comparison.layers[:2])
    assert comparison.first_fault.layers == ["y"] and "drifts past it is 'y'" in str(comparison)
    assert burnish.compare(model, build(model), x, tolerance=0).passed


@pytest.mark.gpu
def test_compare_names_the_first_layer_that_overflows():
    model = convnet(gain=2e3)
    engine = build(model, "fp16", "cuda", shapes={"x": UNSEEN.shape})
    comparison = burnish.compare(model, engine, UNSEEN * 10)
    assert not comparison.passed
    assert comparison.first_fault.layers[0] == "a" and "overflows is 'a'" in str(comparison)


def test_layers_in_a_branch_stay_wider():
    def branch(name):
        result = helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        return helper.make_graph([node("MatMul", ["first", f"{name}.w"], name)], name, [], [result])

    rng = np.random.default_rng(0)
    weights = {f"{name}.w": rng.standard_normal((32, 32), np.float32) for name in ("first", "left", "right")}
    nodes = [
        node("MatMul", ["x", "first.w"], "first"),
        node("ReduceSum", ["x"], "total", keepdims=0),
        node("Greater", ["total", "zero"], "positive"),
        node("If", ["positive"], "y", then_branch=branch("left"), else_branch=branch("right")),
    ]
    model = model_of(nodes, weights | {"zero": np.float32(0)}, [8, 32])
    x = list(rng.standard_normal((30, 8, 32), np.float32))

    engine = build(model, "int8", calibration=x[:20])

    first, *others = engine.precision_report.layers
    assert first.dtype == "int8" and others and all("in a branch" in layer.reason for layer in others)
    assert burnish.compare(model, engine, x[20:]).passed

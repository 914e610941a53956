"""The rarer operators, beyond what ONNX's own cases reach: other attributes, open sizes and extreme values."""

import numpy as np
import onnx
import pytest
import torch
import torchvision
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_support import assert_close, assert_matches_onnxruntime, floats, one_node, run

import burnish
from burnish.torch import convert

needs_opset_29 = pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="ONNX's reference lacks the operator")


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(sum(shape)).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def newest(operator, inputs, **options):
    return one_node(operator, inputs, opset=29, **options)


def compute(operator, inputs, **options):
    return run(*newest(operator, inputs, **options))[0]


def assert_matches_reference(model, feeds):
    for actual, expected in zip(run(model, feeds), ReferenceEvaluator(model).run(None, feeds), strict=True):
        assert_close(actual, expected, 1e-5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_bit_cast_of_every_kind_of_float(dtype, device):
    bits, info = np.dtype(f"i{np.dtype(dtype).itemsize}").type, np.finfo(dtype)
    edges = np.array([0, np.inf, info.max, info.tiny, info.smallest_subnormal, info.tiny / 2], dtype)
    x = np.concatenate([edges, -edges, integers(bits, 5000).view(dtype)])
    for given, wanted in [(x, bits), (x.view(bits), dtype)]:
        (y,) = run(*newest("BitCast", [given], to=helper.np_dtype_to_tensor_dtype(np.dtype(wanted))), device)
        np.testing.assert_array_equal(np.isnan(y.view(dtype)), np.isnan(x))
        np.testing.assert_array_equal(y.view(bits)[~np.isnan(x)], x.view(bits)[~np.isnan(x)])


GGUF = [
    "q1_0",
    "q2_0",
    "q4_0",
    "q4_1",
    "q5_0",
    "q5_1",
    "q8_0",
    "q8_1",
    "q2_k",
    "q3_k",
    "q4_k",
    "q5_k",
    "q6_k",
    "q8_k",
    "iq4_nl",
    "iq4_xs",
    "tq2_0",
    "mxfp4",
]


@needs_opset_29
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", GGUF)
def test_packed_formats_on_random_bytes(name):
    from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[f"gguf:{name}"]]
    data = integers(np.uint8, 40 * size)
    model, feeds = newest("DequantizePacked", [data], format=f"gguf:{name}", shape=[20, 2 * elements])
    np.testing.assert_allclose(run(model, feeds)[0], ReferenceEvaluator(model).run(None, feeds)[0], rtol=1e-6)


@pytest.mark.parametrize("length", [1, 37, 64])
@pytest.mark.parametrize("open_shapes", [None, {"x0": [2, "n"]}])
def test_running_along_a_fixed_or_open_axis(length, open_shapes):
    x = floats(2, length) + 1.5
    product = compute("CumProd", [x, 1], constants=[1], open_shapes=open_shapes)
    np.testing.assert_allclose(product, x.cumprod(1), rtol=1e-5)
    total = compute("LogCumSumExp", [x * 100], axis=1, open_shapes=open_shapes)
    np.testing.assert_allclose(total, np.logaddexp.accumulate(x * 100, 1), rtol=1e-5)
    best = compute("ArgMax", [x], axis=1, keepdims=0, open_shapes=open_shapes)
    np.testing.assert_array_equal(best, x.argmax(1))


@pytest.mark.parametrize("length", [5, 8, 13])
def test_fourier_transforms_that_cut_or_pad(length):
    x = floats(2, 8, 3, 2)
    z = x.astype(np.float64) @ [1, 1j]
    for given, inverse, onesided, expected in [
        (x, 0, 0, np.fft.fft(z, length, 1)),
        (x, 1, 0, np.fft.ifft(z, length, 1)),
        (x[..., :1], 0, 1, np.fft.rfft(z.real, length, 1)),
        (x, 1, 1, np.fft.irfft(z, length, 1)),
    ]:
        y = compute("DFT", [given, length, 1], constants=[1, 2], inverse=inverse, onesided=onesided)
        parts = [expected.real, expected.imag][: 1 + np.iscomplexobj(expected)]
        assert_close(y, np.stack(parts, -1).astype(np.float32), 1e-6)


class Spectrum(torch.nn.Module):
    def forward(self, x):
        return torch.fft.rfft(x).abs() + torch.atan(x[:, :5])


def test_a_pytorch_spectrum_needs_no_fallback():
    x = torch.from_numpy(floats(3, 8))
    torch.testing.assert_close(convert(Spectrum(), [x])(x), Spectrum()(x))


@pytest.mark.parametrize("parts", [1, 2])
def test_stft_of_any_length(parts):
    inputs = [floats(2, 100, parts), 7, floats(15)]
    options = {"constants": [1, 2], "open_shapes": {"x0": ["b", "n", parts]}, "onesided": int(parts == 1)}
    assert_matches_reference(*newest("STFT", inputs, **options))


@pytest.mark.parametrize("precision", [None, "fp16"])
def test_integer_sums_are_exact_past_24_bits(precision):
    x, w = integers(np.uint8, 1, 300, 4, 4) | 224, integers(np.uint8, 2, 300, 3, 3) | 224
    for operator, inputs, expected in [
        ("ConvInteger", [x, w], torch.conv2d(torch.tensor(x).long(), torch.tensor(w).long()).numpy()),
        ("MatMulInteger", [w.reshape(2, -1), w.reshape(-1, 2)], w.reshape(2, -1).astype(int) @ w.reshape(-1, 2)),
    ]:
        model, feeds = one_node(operator, inputs, constants=[1])
        assert expected.min() > 2**24
        np.testing.assert_array_equal(burnish.build(model, device="cpu", precision=precision)(**feeds), expected)


def test_quantized_layers_with_a_scale_for_each_channel():
    source, result = [np.float32(0.02), np.uint8(120)], [np.float32(0.3), np.uint8(100)]
    weights = [floats(6) / 100 + 0.02, np.zeros(6, np.uint8) + 128]
    conv = [integers(np.uint8, 2, 4, 7, 7), *source, integers(np.uint8, 6, 2, 3, 3), *weights, *result]
    bias = integers(np.int8, 6).astype(np.int32) * 50
    assert_matches_onnxruntime(*one_node("QLinearConv", [*conv, bias], group=2, pads=[1, 0, 1, 2], strides=[2, 1]))
    product = [integers(np.uint8, 2, 5, 9), *source, integers(np.uint8, 9, 6), *weights, *result]
    assert_matches_onnxruntime(*one_node("QLinearMatMul", product))


def test_deformable_convolution_against_torchvision(device):
    x, weights, bias = floats(2, 12, 9, 7), floats(4, 6, 3, 2), floats(4)
    offsets, mask = floats(2, 36, 5, 5) * 4, floats(2, 18, 5, 5)
    attributes = {"group": 2, "offset_group": 3, "strides": [2, 1], "pads": [1, 0, 1, 0], "dilations": [1, 2]}
    (y,) = run(*newest("DeformConv", [x, weights, offsets, bias, mask], **attributes), device)
    tensors = map(torch.from_numpy, (x, offsets, weights, bias))
    expected = torchvision.ops.deform_conv2d(*tensors, (2, 1), (1, 0), (1, 2), torch.from_numpy(mask))
    assert_close(y, expected.numpy(), 1e-5)


def test_determinants_that_need_pivoting():
    x = floats(5, 6, 6)
    x[0], x[1, :, 2], x[2, 0, 0] = np.eye(6)[[1, 0, 3, 2, 5, 4]], 0, 1e-12
    np.testing.assert_allclose(compute("Det", [x]), np.linalg.det(x), rtol=1e-4)


@pytest.mark.parametrize("tokens", [1, 9])
def test_grouped_product_for_few_and_many_tokens(tokens):
    x, weights, bias, groups = floats(tokens, 4), floats(8, 4, 3), floats(8, 3), integers(np.int64, tokens, 2) % 8
    expected = np.einsum("mk,mskn->msn", x, weights[groups]) + bias[groups]
    assert_close(compute("GroupedMatMul", [x, weights, groups, bias]), expected, 1e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_a_scattered_mean_does_not_overflow(dtype):
    x, updates, indices = integers(dtype, 4), integers(dtype, 30), np.arange(30) % 3
    groups = [[int(x[i]), *map(int, updates[indices == i])] for i in range(4)]
    y = compute("ScatterElements", [x, indices, updates], reduction="mean")
    assert y.tolist() == [sum(group) // len(group) for group in groups]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_weighted_grams_with_skips(mode):
    pool = {"pool_int64s": [0, 2, 0, 1, 2, 2, 1, 0, 2], "ngram_counts": [0, 2, 6], "ngram_indexes": [4, 1, 0, 3, 2]}
    limits = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 4}
    tokens, weights = integers(np.int32, 3, 9) % 3, [0.5, 2.0, 3.0, 4.0, 5.0]
    assert_matches_onnxruntime(*one_node("TfIdfVectorizer", [tokens], mode=mode, weights=weights, **pool, **limits))


@pytest.mark.parametrize("last", ["Div(e, total)", "Sub(shifted, log)"])
@pytest.mark.parametrize("peak", [0, 1])
def test_a_spelled_softmax_is_recognised_only_along_one_axis(last, peak):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 11]> g (float[5, 5] x) => (float[5, 5] y) {{
        peak = ReduceMax<axes = [{peak}]>(x)  shifted = Sub(x, peak)  e = Exp(shifted)
        total = ReduceSum<axes = [1]>(e)  log = Log(total)  y = {last} }}""")
    assert_matches_onnxruntime(model, {"x": floats(5, 5)})
    first, *_ = burnish.build(model, device="cpu").profile(floats(5, 5))
    assert ("y" in first.layers) == (peak == 1)


@pytest.mark.parametrize(
    ("operator", "options", "shape"),
    [("Hardmax", {"axis": 0}, (0, 2, 2)), ("LogCumSumExp", {}, (0, 2, 2)), ("Det", {}, (0,)), ("DFT", {}, (0, 2, 2))],
)
@pytest.mark.parametrize("open_shapes", [None, {"x0": ["n", 2, 2]}])
def test_empty_inputs(operator, options, shape, open_shapes):
    assert compute(operator, [floats(0, 2, 2)], open_shapes=open_shapes, **options).shape == shape


def test_a_product_of_bytes_keeps_their_type():
    x = integers(np.int8, 3, 3) // 32
    y = compute("Einsum", [x, x], equation="ij,jk->ik")
    np.testing.assert_array_equal(y, x @ x, strict=True)


def test_scaler():
    model, feeds = one_node(
        "Scaler", [floats(2, 3)], domain="ai.onnx.ml", offset=[1.0, 2.0, 3.0], scale=[2.0, 3.0, 4.0]
    )
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    assert_matches_onnxruntime(model, feeds)


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("BitCast", [floats(2)], {"to": 7}, "another width"),
        ("DFT", [floats(1, 5000, 1)], {}, "length is 5000, but must be 1 to 4096"),
        ("DFT", [floats(1, 8, 1)], {"open_shapes": {"x0": [1, "n", 1]}}, "length is n, but must be fixed"),
        ("DequantizePacked", [integers(np.uint8, 50)], {"format": "gguf:iq1_s", "shape": [256]}, "gguf:iq1_s"),
        ("DequantizePacked", [integers(np.uint8, 17)], {"format": "gguf:q4_0", "shape": [32]}, "must be 18 bytes"),
        ("Det", [floats(2, 3)], {}, "square"),
        ("Pack", [integers(np.uint8, 4)], {"radix": 3, "group_size": 40}, "63 bits"),
        ("SwiGLU", [floats(2, 3), floats(3)], {}, "input B"),
        ("Unpack", [integers(np.uint8, 4), 3], {"bits": 3, "constants": [1]}, "3 codes take 2 words"),
    ],
)
def test_refusals_name_the_cause(operator, inputs, options, message):
    with pytest.raises(burnish.Error, match=f"{operator} node 'the_node'.*{message}"):
        compute(operator, inputs, **options)

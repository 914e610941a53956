"""Each Caffe layer, against OpenCV 4 where it follows Caffe, and otherwise against NumPy."""

import numpy as np
import pytest
from caffe_support import assert_close, inputs, layer, normal, opencv, positive, save

import burnish

X = normal(2, 6, 7, 10)
Z = normal(*X.shape)


def run(folder, text, weights=None, device="cpu", **feeds):
    # The declared batch differs from the real one, since it is only a hint.
    paths = save(folder, inputs(**{name: (10, *x.shape[1:]) for name, x in feeds.items()}) + text, weights)
    return paths, burnish.build(paths[0], weights=paths[1], device=device)(**feeds)


def convolution(settings, kind="Convolution", **blobs):
    return layer(kind, f"convolution_param {{ {settings} }}", **blobs)


def pooling(settings):
    return layer("Pooling", f"pooling_param {{ {settings} }}")


AS_OPENCV = {
    "absval": (layer("AbsVal"), []),
    "batch_norm_scale_factor": (layer("BatchNorm", "batch_norm_param { eps: 0.01 }"), [normal(6), positive(6), [3.0]]),
    "batch_norm_no_samples": (layer("BatchNorm"), [normal(6), positive(6), [0.0]]),
    "bnll": (layer("BNLL"), []),
    "concat": (layer("Concat", "concat_param { axis: -1 }", "x x"), []),
    "convolution": (
        convolution("num_output: 4 group: 2 kernel_h: 2 kernel_w: 3 pad_h: 0 pad_w: 2 stride_h: 2 stride_w: 1"),
        [normal(4, 3, 2, 3), normal(4)],
    ),
    "convolution_dilated": (
        convolution("num_output: 4 kernel_size: 3 dilation: 2 pad: 1 bias_term: false"),
        [normal(4, 6, 3, 3)],
    ),
    "deconvolution": (
        convolution("num_output: 4 group: 2 kernel_size: 4 stride: 3 pad: 1", "Deconvolution"),
        [normal(6, 2, 4, 4), normal(4)],
    ),
    "depthwise": (
        convolution("num_output: 6 group: 6 kernel_size: 3", "ConvolutionDepthwise"),
        [normal(6, 1, 3, 3), normal(6)],
    ),
    "elu": (layer("ELU", "elu_param { alpha: 0.7 }"), []),
    "exp": (layer("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }"), []),
    "flatten": (layer("Flatten", "flatten_param { axis: 1 end_axis: -2 }"), []),
    "inner_product": (
        layer("InnerProduct", "inner_product_param { num_output: 3 axis: 2 }"),
        [normal(3, 70), normal(3)],
    ),
    "interp_size": (layer("Interp", "interp_param { height: 11 width: 6 }"), []),
    "interp_zoom": (layer("Interp", "interp_param { zoom_factor: 3 }"), []),
    "lrn_across": (layer("LRN", "lrn_param { local_size: 3 alpha: 0.8 beta: 0.6 }"), []),
    "lrn_within": (layer("LRN", "lrn_param { local_size: 3 alpha: 0.8 norm_region: WITHIN_CHANNEL }"), []),
    "mvn": (layer("MVN", "mvn_param { across_channels: true }"), []),
    "normalize": (layer("Normalize", "norm_param { across_spatial: false channel_shared: false }"), [positive(6)]),
    "normalize_all": (layer("Normalize"), [positive(1)]),
    "permute": (layer("Permute", "permute_param { order: [0, 2, 3, 1] }"), []),
    "pool_rounds_up": (pooling("pool: MAX kernel_size: 3 stride: 2"), []),
    "pool_rounds_down": (pooling("pool: MAX kernel_size: 3 stride: 2 ceil_mode: false"), []),
    "pool_drops_a_window_in_the_padding": (pooling("pool: MAX kernel_size: 2 stride: 2 pad: 1"), []),
    "pool_clips_its_last_window": (pooling("pool: AVE kernel_size: 3 stride: 2"), []),
    "pool_counts_padding": (pooling("pool: AVE kernel_size: 3 stride: 2 pad: 1"), []),
    "pool_global": (pooling("pool: AVE global_pooling: true"), []),
    "power": (layer("Power", "power_param { power: 2 scale: 0.5 shift: 1 }"), []),
    "prelu": (layer("PReLU"), [normal(6)]),
    "relu_leaky": (layer("ReLU", "relu_param { negative_slope: 0.1 }"), []),
    "reshape": (layer("Reshape", "reshape_param { shape { dim: [0, -1, 5] } }"), []),
    "reshape_part": (layer("Reshape", "reshape_param { shape { dim: [2, 3] } axis: 1 num_axes: 1 }"), []),
    "scale": (layer("Scale", "scale_param { bias_term: true }"), [normal(6), normal(6)]),
    "sigmoid": (layer("Sigmoid"), []),
    "softmax": (layer("Softmax", "softmax_param { axis: 2 }"), []),
    "tanh": (layer("TanH"), []),
}


@pytest.mark.parametrize("case", AS_OPENCV)
def test_matches_opencv(case, tmp_path):
    text, blobs = AS_OPENCV[case]
    paths, found = run(tmp_path, text, blobs and {"y": blobs}, x=X)
    assert_close(found, opencv(*paths, {"x": X}))


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))


def pyramid(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 0)], constant_values=-np.inf)
    return np.hstack([x.max((2, 3)), padded.reshape(2, 6, 2, 4, 2, 5).max((3, 5)).reshape(2, -1)])


W = normal(70, 3)
FLAT = X.reshape(2, -1)
AS_NUMPY = {
    "argmax": (layer("ArgMax", "argmax_param { axis: 1 }"), [], X.argmax(1, keepdims=True)),
    "argmax_values": (
        layer("ArgMax", "argmax_param { top_k: 2 out_max_val: true }"),
        [],
        np.stack([np.argsort(-FLAT)[:, :2], -np.sort(-FLAT)[:, :2]], 1)[..., None],
    ),
    "axpy": (
        layer("Pooling", "pooling_param { global_pooling: true }", tops="a") + layer("Axpy", "", "a x z"),
        [],
        X.max((2, 3), keepdims=True) * X + Z,
    ),
    "batch_norm_of_the_batch": (
        layer("BatchNorm", "batch_norm_param { use_global_stats: false }"),
        [normal(6), positive(6), [1.0]],
        (X - X.mean((0, 2, 3), keepdims=True)) / np.sqrt(X.var((0, 2, 3), keepdims=True) + 1e-5),
    ),
    "batch_reindex": (
        layer("Parameter", "parameter_param { shape { dim: 3 } }", "", "i", "y")
        + layer("BatchReindex", "", "x i", "r"),
        [[1, 1, 0]],
        X[[1, 1, 0]],
    ),
    "filter": (
        layer("Parameter", "parameter_param { shape { dim: 2 } }", "", "i", "y") + layer("Filter", "", "x i", "r"),
        [[0, 3]],
        X[1:],
    ),
    "bias": (layer("Bias", "bias_param { axis: 2 num_axes: -1 }"), [Z[0, 0]], X + Z[0, 0]),
    "clip": (layer("Clip", "clip_param { min: -0.5 max: 1 }"), [], X.clip(-0.5, 1)),
    "crop": (
        layer("Pooling", "pooling_param { kernel_size: 4 }", tops="p")
        + layer("Crop", "crop_param { offset: [1, 3] }", "x p"),
        [],
        X[:, :, 1:5, 3:],
    ),
    "dropout": (layer("Dropout"), [], X),
    "dropout_scaled_in_test": (
        layer("Dropout", "dropout_param { dropout_ratio: 0.25 scale_train: false }"),
        [],
        X * 0.75,
    ),
    "eltwise_max": (layer("Eltwise", "eltwise_param { operation: MAX }", "x z"), [], np.maximum(X, Z)),
    "eltwise_product": (layer("Eltwise", "eltwise_param { operation: PROD }", "x z x"), [], X * Z * X),
    "eltwise_sum": (layer("Eltwise", "eltwise_param { coeff: [1, -2] }", "x z"), [], X - 2 * Z),
    "embed": (
        layer("Threshold", "threshold_param { threshold: 0.5 }", tops="i")
        + layer("Embed", "embed_param { num_output: 3 input_dim: 2 }", "i"),
        [W[:2], W[2]],
        W[(X > 0.5).astype(int)] + W[2],
    ),
    "im2col": (
        convolution("kernel_size: 2", "Im2col"),
        [],
        windows(X, 2).transpose(0, 1, 4, 5, 2, 3).reshape(2, 24, 6, 9),
    ),
    "inner_product_transposed": (
        layer("InnerProduct", "inner_product_param { num_output: 3 axis: 2 transpose: true bias_term: false }"),
        [W],
        X.reshape(2, 6, 70) @ W,
    ),
    "interp_shrunk": (
        layer("Interp", "interp_param { shrink_factor: 2 }"),
        [],
        np.stack([np.interp(np.linspace(0, 9, 5), range(10), row) for row in X[:, :, ::2].reshape(-1, 10)]).reshape(
            2, 6, 4, 5
        ),
    ),
    "interp_cropped": (
        layer("Interp", "interp_param { zoom_factor: 1 pad_beg: -1 pad_end: -2 }"),
        [],
        X[..., 1:-2, 1:-2],
    ),
    "log": (layer("Log", "log_param { base: 10 scale: 2 shift: 20 }"), [], np.log10(2 * X + 20)),
    "lrn_k": (layer("LRN", "lrn_param { local_size: 1 k: 2 }"), [], X / (2 + X * X) ** 0.75),
    "mvn_mean_only": (layer("MVN", "mvn_param { normalize_variance: false }"), [], X - X.mean((2, 3), keepdims=True)),
    "pool_floor": (pooling("kernel_size: 1 stride: 2 round_mode: FLOOR"), [], X[:, :, ::2, ::2]),
    "pool_stochastic": (
        layer("AbsVal", tops="x") + pooling("pool: STOCHASTIC kernel_size: 2"),
        [],
        windows(X * X, 2).sum((4, 5)) / windows(abs(X), 2).sum((4, 5)),
    ),
    "prelu_shared": (layer("PReLU", "prelu_param { channel_shared: true }"), [0.25], np.maximum(X, X / 4)),
    "reduction": (
        layer("Reduction", "reduction_param { operation: SUMSQ axis: 2 coeff: 0.5 }"),
        [],
        (X * X).sum((2, 3)) / 2,
    ),
    "relu6": (layer("Power", "power_param { scale: 5 }", tops="p") + layer("ReLU6", "", "p"), [], (5 * X).clip(0, 6)),
    "scale_by_a_bottom": (layer("Scale", "scale_param { axis: 0 }", "x z"), [], X * Z),
    "shuffle": (layer("ShuffleChannel", "shuffle_channel_param { group: 2 }"), [], X[:, [0, 3, 1, 4, 2, 5]]),
    "slice": (
        layer("Slice", "slice_param { slice_point: [1, 4] }", tops="a b c")
        + layer("Silence", "", "b", "", "quiet")
        + layer("Concat", "", "c a"),
        [],
        X[:, [4, 5, 0]],
    ),
    "slice_evenly": (
        layer("Slice", "slice_param { axis: 3 }", tops="a b") + layer("Eltwise", "", "a b"),
        [],
        X[..., :5] + X[..., 5:],
    ),
    "split": (
        layer("Split", tops="a b") + layer("ReLU", "", "a", "a") + layer("Eltwise", "", "a b"),
        [],
        X.clip(0) + X,
    ),
    "spp": (layer("SPP", "spp_param { pyramid_height: 2 }"), [], pyramid(X)),
    "swish": (layer("Swish", "swish_param { beta: 2 }"), [], X / (1 + np.exp(-2 * X))),
    "tile": (layer("Tile", "tile_param { axis: 2 tiles: 3 }"), [], np.tile(X, (1, 1, 3, 1))),
    "upsample": (layer("Upsample", "upsample_param { scale: 2 }"), [], X.repeat(2, 2).repeat(2, 3)),
}


@pytest.mark.parametrize("case", AS_NUMPY)
def test_matches_numpy(case, tmp_path):
    text, blobs, expected = AS_NUMPY[case]
    assert_close(run(tmp_path, text, blobs and {"y": blobs}, x=X, z=Z)[1], expected)


def layers_in_place():
    """The pool reads the convolution's output before the later layers change it."""
    text = (
        convolution("num_output: 8 kernel_size: 3 pad: 1", tops="c")
        + layer("Pooling", "pooling_param { pool: AVE kernel_size: 3 stride: 2 }", "c", "before")
        + layer("BatchNorm", "", "c", "c", "norm")
        + layer("Scale", "scale_param { bias_term: true }", "c", "c", "scale")
        + layer("ReLU", "", "c", "c", "relu")
        + layer("LRN", "lrn_param { alpha: 0.5 }", "c", "n")
        + layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 }", "n", "after")
        + layer("Concat", "", "before after")
    )
    weights = {
        "c": [normal(8, 6, 3, 3, scale=0.2), normal(8)],
        "norm": [normal(8), positive(8), [2.0]],
        "scale": [normal(8), normal(8)],
    }
    return text, weights


def test_layers_that_work_in_place(device, tmp_path):
    paths, found = run(tmp_path, *layers_in_place(), device, x=X)
    assert_close(found, opencv(*paths, {"x": X}))


def ssd_head(settings, sets=1):
    priors = "min_size: 3 max_size: 5 aspect_ratio: 2 clip: false flip: true variance: [0.1, 0.1, 0.2, 0.2]"
    text = (
        layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 }", tops="cells")
        + layer("PriorBox", f"prior_box_param {{ {priors} }}", "cells x", "priors")
        + layer("DetectionOutput", f"detection_output_param {{ num_classes: 3 {settings} }}", "loc conf priors")
    )
    boxes = 4 * 5 * 4
    scores = np.random.default_rng(1).permutation(2 * boxes * 3).reshape(2, -1).astype(np.float32) / (2 * boxes * 3)
    return text, {"x": X, "loc": normal(2, boxes * sets * 4, scale=0.5), "conf": scores}


def detect(folder, settings, device="cpu", sets=1):
    text, feeds = ssd_head(settings, sets)
    paths, found = run(folder, text, None, device, **feeds)
    return found, opencv(*paths, feeds)


USUAL_SSD = (
    "code_type: CENTER_SIZE background_label_id: 0 share_location: true "
    "nms_param { nms_threshold: 0.3 top_k: 20 } confidence_threshold: 0.9 keep_top_k: 30"
)


def test_detection(device, tmp_path):
    found, expected = detect(tmp_path, USUAL_SSD, device)
    assert set(expected[0, 0, :, 0]) == {0, 1}
    assert not expected[0, 0, -1].any()
    assert_close(found, expected)


@pytest.mark.parametrize(
    ("settings", "sets"),
    [
        ("code_type: CORNER background_label_id: 2 share_location: true clip: true", 1),
        ("code_type: CENTER_SIZE background_label_id: 1 share_location: false", 3),
    ],
)
def test_detection_keeps_only_the_best(settings, sets, tmp_path):
    rule = "nms_param { nms_threshold: 0.45 } confidence_threshold: 0.1 keep_top_k: 7"
    found, expected = detect(tmp_path, f"{settings} {rule}", sets=sets)
    assert expected[0, 0, :, 2].all()
    assert_close(found, expected)


@pytest.mark.gpu
def test_the_gpu_matches_the_cpu(tmp_path):
    """Needs no OpenCV, which a GPU machine may lack."""

    def compare(text, weights, feeds):
        expected, found = (run(tmp_path, text, weights, device, **feeds)[1] for device in ("cpu", "cuda"))
        assert_close(found, expected)
        return found

    text, weights = layers_in_place()
    text += layer("InnerProduct", "inner_product_param { num_output: 5 }", "y", "fc") + layer("Softmax", "", "fc", "p")
    assert compare(text, weights | {"fc": [normal(5, 16 * 3 * 5, scale=0.03), normal(5)]}, {"x": X}).shape == (2, 5)

    text, feeds = ssd_head(USUAL_SSD)
    assert set(compare(text, None, feeds)[0, 0, :, 0]) == {0, 1}

"""Resizing, transposed convolution and sampling, in the forms that ONNX's own cases leave out."""

import io
import itertools

import numpy as np
import onnx
import onnx_support
import pytest
import torch
import torchvision
from onnx.reference import ReferenceEvaluator
from onnx_support import assert_close
from torch import nn
from torch.nn import functional
from torch_support import Function

import burnish

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def random(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def one_node(op, feeds, constants=(), opset=19, outputs=1, dynamic=False, **attributes):
    """The node's inputs are `feeds` and then `constants`, where None leaves one out."""
    inputs = [*feeds, *constants]
    open_shapes = {name: [None] * x.ndim for name, x in named(feeds).items()} if dynamic else None
    fixed = range(len(feeds), len(inputs))
    return onnx_support.one_node(op, inputs, outputs, fixed, open_shapes, opset, **attributes)[0]


def named(feeds):
    return {f"x{i}": x for i, x in enumerate(feeds)}


def run(model, feeds, device="cpu"):
    return onnx_support.run(model, named(feeds), device)


def assert_like_onnxruntime(op, feeds, *args, **options):
    onnx_support.assert_matches_onnxruntime(one_node(op, feeds, *args, **options), named(feeds))


def assert_follows_sizes(function, shapes, device="cpu"):
    """Exports at the first shape, with all but the channels dynamic, and runs at the others."""
    model, file = Function(function).eval(), io.BytesIO()
    axes = {"x": {axis: f"size{axis}" for axis in range(len(shapes[0])) if axis != 1}}
    torch.onnx.export(model, (torch.randn(shapes[0]),), file, dynamo=False, input_names=["x"], dynamic_axes=axes)
    engine = burnish.build(onnx.load_from_string(file.getvalue()), device=device, progress=False)
    for shape in shapes[1:]:
        x = random(*shape)
        with torch.no_grad():
            assert_close(engine(x), model(torch.from_numpy(x)).numpy(), 1e-5)


@pytest.mark.parametrize(
    ("align_corners", "expected"), [(False, [0, 0.75, 2.25, 3.75, 5.25, 6]), (True, [0, 1.2, 2.4, 3.6, 4.8, 6])]
)
def test_bilinear_upscaling_of_a_ramp(align_corners, expected, device):
    ramp = np.tile(np.float32([0, 3, 6]), (1, 1, 2, 1))
    mode = "align_corners" if align_corners else "half_pixel"
    model = one_node(
        "Resize", [ramp], [None, np.float32([1, 1, 2, 2])], mode="linear", coordinate_transformation_mode=mode
    )
    assert_close(run(model, [ramp], device)[0], np.tile(np.float32(expected), (1, 1, 4, 1)), 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"scale_factor": 2},
        {"scale_factor": 0.7},
        {"size": (7, 1), "mode": "bilinear"},
        {"scale_factor": (1.5, 0.6), "mode": "bilinear"},
        {"scale_factor": 3, "mode": "bilinear", "align_corners": True},
        {"size": (11, 4), "mode": "bicubic"},
    ],
    ids=str,
)
def test_interpolation_follows_the_size(options):
    shapes = [(2, 3, 8, 6), (1, 3, 10, 5), (3, 3, 7, 13)]
    assert_follows_sizes(lambda x: functional.interpolate(x, **options), shapes)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(3, 16, 3, stride=2, padding=1)
        self.up = nn.Sequential(nn.ConvTranspose2d(16, 8, 4, 2, 1), nn.BatchNorm2d(8), nn.ReLU())
        self.head = nn.Conv2d(11, 2, 1)

    def forward(self, x):
        y = functional.interpolate(self.up(self.down(x)), size=x.shape[2:], mode="bilinear")
        return functional.interpolate(self.head(torch.cat([x, y], 1)), scale_factor=2)


def test_a_decoder_at_another_size(device):
    assert_follows_sizes(Decoder(), [(2, 3, 8, 12), (1, 3, 13, 9)], device)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("mode", ["half_pixel", "half_pixel_symmetric", "asymmetric", "tf_half_pixel_for_nn"])
def test_nearest_breaks_ties_as_asked(mode, rounding):
    x = np.arange(70, dtype=np.int32).reshape(1, 2, 5, 7)
    options = {"coordinate_transformation_mode": mode, "nearest_mode": rounding}
    assert_like_onnxruntime("Resize", [x], [None, np.float32([1, 1, 2, 0.5])], dynamic=True, **options)


@pytest.mark.parametrize(
    ("constants", "options"),
    [
        ([None, np.float32([1, 2, 1.5, 1])], {}),
        ([None, None, [3, 9, 2, 4]], {"antialias": 1}),
        ([None, None, [4, 4]], {"axes": [2, 3], "keep_aspect_ratio_policy": "not_larger"}),
        ([None, None, [9, 4]], {"axes": [3, 1], "keep_aspect_ratio_policy": "not_smaller"}),
        *(
            (
                [np.float32(region), None, sizes],
                {"axes": [2, 3], "coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0},
            )
            for region, sizes in [
                ([-0.3, 0.2, 0.8, 1.4], [7, 6]),
                ([1.25, 0.5, -0.25, 0.5], [6, 3]),
                ([0.1, 0.2, 0.4, 0.9], [1, 7]),
                ([1.5, 0, 1.5, 1], [2, 3]),
            ]
        ),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_resizing_any_axes_and_regions(constants, options, dynamic):
    x = random(2, 6, 5, 7)
    model = one_node("Resize", [x], constants, dynamic=dynamic, mode="linear", **options)
    assert_close(run(model, [x])[0], ReferenceEvaluator(model).run(None, named([x]))[0], 1e-5)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_in_old_opsets(mode):
    x = random(1, 2, 5, 7)
    assert_like_onnxruntime("Upsample", [x], opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
    assert_like_onnxruntime("Resize", [x], [np.float32([1, 1, 0.75, 2.5])], opset=10, mode=mode)


def test_interpolated_integers_are_rounded_and_saturate():
    x = np.uint8([[[[0, 255, 255, 0, 8]]]])
    model = one_node("Resize", [x], [None, np.float32([1, 1, 1, 3])], mode="cubic")
    np.testing.assert_array_equal(run(model, [x])[0], ReferenceEvaluator(model).run(None, named([x]))[0])


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_transposed_convolutions(axes):
    generator = np.random.default_rng(axes)
    for index in range(25):
        window, strides, dilations = generator.integers(1, [[5], [4], [3]], (3, axes)).tolist()
        pads, extra = generator.integers(0, 3, axes).tolist(), generator.integers(0, strides).tolist()
        groups = int(generator.choice([1, 2, 4]))
        x, weights, bias = random(2, 4, *generator.integers(5, 8, axes)), random(4, 3, *window), random(3 * groups)
        feeds, constants = ([x], [weights, bias]) if index % 3 else ([x, weights, bias], [])
        options = {"strides": strides, "dilations": dilations, "pads": pads * 2, "output_padding": extra}
        model = one_node("ConvTranspose", feeds, constants, dynamic=index % 3 == 1, group=groups, **options)
        reference = getattr(functional, f"conv_transpose{axes}d")
        expected = reference(*map(torch.from_numpy, (x, weights, bias)), strides, pads, extra, groups, dilations)
        assert_close(run(model, feeds)[0], expected.numpy(), 1e-5)


@pytest.mark.parametrize(
    "options",
    [{"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"output_shape": [8, 12]}, {"pads": [0, 2, 1, 0]}],
    ids=str,
)
def test_transposed_padding(options):
    constants = [random(3, 2, 3, 3), random(2)]
    assert_like_onnxruntime("ConvTranspose", [random(1, 3, 4, 5)], constants, dynamic=True, strides=[2, 2], **options)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_grid_sample_far_outside(mode):
    x, grid = random(2, 3, 5, 1), 3 * random(2, 6, 7, 2)
    for padding, align in itertools.product(["zeros", "border", "reflection"], [False, True]):
        model = one_node("GridSample", [x, grid], mode=mode, padding_mode=padding, align_corners=int(align))
        expected = functional.grid_sample(torch.from_numpy(x), torch.from_numpy(grid), mode, padding, align)
        assert_close(run(model, [x, grid])[0], expected.numpy(), 1e-5)


def test_wild_coordinates_read_zeros(device):
    feeds = [random(1, 2, 3, 3), np.float32([[[[np.nan, 0], [np.inf, 0], [0, -1e30]]]])]
    assert not run(one_node("GridSample", feeds), feeds, device)[0].any()


def test_a_spatial_transformer_follows_the_size(device):
    def warp(x):
        theta = x.mean((2, 3)).reshape(-1, 2, 3) + torch.eye(2, 3)
        return functional.grid_sample(x, functional.affine_grid(theta, x.shape, False), align_corners=False)

    assert_follows_sizes(warp, [(2, 6, 8, 8), (3, 6, 5, 9)], device)


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("aligned", [False, True])
def test_roi_align(ratio, aligned):
    boxes = np.float32([[1, 2, 14, 17], [-7, 9, 9, 30], [5, 5, 5.4, 5.6], [40, 40, 50, 50]])
    feeds = [random(2, 3, 11, 9), boxes, np.int64([1, 0, 0, 1])]
    options = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "sampling_ratio": ratio, "dynamic": True}
    options["coordinate_transformation_mode"] = "half_pixel" if aligned else "output_half_pixel"
    rois = torch.from_numpy(np.column_stack([feeds[2].astype(np.float32), boxes]))
    expected = torchvision.ops.roi_align(torch.from_numpy(feeds[0]), rois, (3, 2), 0.5, ratio, aligned)
    model = one_node("RoiAlign", feeds, **options)
    assert_close(run(model, feeds)[0], expected.numpy(), 1e-5)
    assert run(model, [feeds[0], boxes[:0], feeds[2][:0]])[0].shape == (0, 3, 3, 2)
    with pytest.raises(burnish.Error, match="image 2, but the batch has 2"):
        run(model, [feeds[0], boxes, feeds[2] + 1])
    assert_like_onnxruntime("RoiAlign", feeds, mode="max", **options)


@pytest.mark.parametrize("options", [{}, {"ceil_mode": 1}, {"storage_order": 1}, {"dilations": [2, 1]}], ids=str)
def test_the_first_maximum_gives_the_index(options):
    x = np.round(random(2, 3, 8, 7)) - 3
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    assert_like_onnxruntime("MaxPool", [x], outputs=2, dynamic=True, **window, **options)


def test_unpooling():
    values, indices = functional.max_pool2d(torch.randn(2, 3, 6, 4), 2, return_indices=True)
    feeds = [values.numpy(), indices.numpy() + 24 * np.arange(6).reshape(2, 3, 1, 1)]
    model = one_node("MaxUnpool", feeds, dynamic=True, kernel_shape=[2, 2], strides=[2, 2])
    assert_close(run(model, feeds)[0], functional.max_unpool2d(values, indices, 2).numpy(), 0)
    with pytest.raises(burnish.Error, match="out of range"):
        run(model, [feeds[0], indices.numpy()])


def test_other_windows_follow_the_size():
    x = random(2, 3, 8, 7)
    assert_like_onnxruntime("GlobalLpPool", [x], dynamic=True, p=3)
    assert_like_onnxruntime("LpPool", [x], dynamic=True, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1)
    assert_like_onnxruntime(
        "Col2Im",
        [random(2, 12, 6)],
        [[5, 6], [2, 3]],
        dynamic=True,
        strides=[2, 1],
        pads=[1, 0, 0, 0],
        dilations=[1, 2],
    )


def test_experimental_operators():
    x = random(1, 2, 7, 8)
    for op, options, expected in [
        ("Affine", {"alpha": 2.0, "beta": -1.0}, 2 * x - 1),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0]}, x / 2 + np.float32([[[1]], [[2]]])),
        ("Crop", {"border": [1, 2, 3, 0]}, x[:, :, 2:, 1:5]),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [3, 5]}, x[:, :, 2:5, 1:6]),
    ]:
        assert_close(run(one_node(op, [x], opset=7, **options), [x])[0], expected, 1e-6)


@pytest.mark.parametrize(
    ("op", "constants", "options", "message"),
    [
        ("Resize", [], {}, "either scales or sizes"),
        ("Resize", [None, np.float32([1, 1, 0, 2])], {}, "scale of axis 2 must be positive"),
        ("Resize", [None, np.float32([2, 2])], {}, "2 scales for 4 axes"),
        ("Resize", [None, None, [1, 2, -1, 4]], {}, "axis 2 cannot be negative"),
        ("ConvTranspose", [random(3, 2, 2, 2)], {}, "do not suit the input"),
        ("ConvTranspose", [random(2, 2, 2, 2), random(3)], {}, r"bias must have shape \[2\]"),
        ("ConvTranspose", [random(2, 2, 2, 2)], {"pads": [3, 3, 3, 3]}, "leaves nothing of axis 2"),
        ("GridSample", [random(1, 2, 2, 3)], {}, "does not suit the input"),
        ("Crop", [], {"border": [3, 0, 3, 0]}, "negative"),
    ],
)
def test_mistakes_are_named(op, constants, options, message):
    x = random(1, 2, 4, 4)
    with pytest.raises(burnish.Error, match=f"{op} node 'the_node': .*{message}"):
        run(one_node(op, [x], constants, **options), [x])

"""Branches, loops and sizes that depend on data, against ONNX Runtime and PyTorch."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torchvision
from cli_support import succeed
from torch_support import Function

import burnish
from burnish.torch import convert

CONSTANTS = """int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}, int64[1] last = {-1},
    int64[1] two = {2}, int64[1] far = {1000}, float half = {0.5}, float nought = {0}, bool yes = {1}"""


def parse(inputs, outputs, body):
    ports = ", ".join(f"float {name}" for name in outputs.split())
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 18]> g ({inputs}) => ({ports}) <{CONSTANTS}> {{ {body} }}'
    )
    for output in model.graph.output:
        output.ClearField("type")
    return model


def build(model, device="cpu", **options):
    return burnish.build(model, device=device, progress=False, **options)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def assert_matches(model, engine, *calls, tolerance=1e-5):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for feeds in calls:
        feeds = {name: np.asarray(value) for name, value in feeds.items()}
        for actual, expected in zip(engine.run(feeds).values(), session.run(None, feeds), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)


def is_bounded(engine):
    return len(engine.buffers) > len(engine.outputs)


# `rows` are those of x whose sum is positive, and `column` their first elements.
ROWS = """sums = ReduceSum<keepdims = 0>(x, second) keep = Greater(sums, nought) rows = Compress<axis = 0>(x, keep)
    column = Gather<axis = 1>(rows, zero) n = Shape<end = 1>(rows) """
# Some rows, none and all.
MATRICES = [floats(9, 4), -np.abs(floats(9, 4)), np.abs(floats(9, 4))]
ONE_PLAN = {
    "elementwise": "t = Mul(rows, rows) y = Add(t, half)",
    "again": "other = Compress<axis = 0>(x, keep) y = Concat<axis = 1>(rows, other)",
    "non_zero": "t = Greater(rows, half) y = NonZero(t)",
    "product": "t = Transpose(x) u = MatMul(rows, t) y = Softmax(u)",
    "flatten": "y = Reshape(rows, last)",
    "head": "y = Slice(rows, first, two)",
    "tail": "y = Slice(rows, second, far)",
    "backwards": "t = Neg(far) u = Neg(two) y = Slice(rows, last, t, first, u)",
    "stacked": "t = Not(keep) others = Compress<axis = 0>(x, t) y = Concat<axis = 0>(rows, x, others, rows)",
    "sum": "y = ReduceSum(rows, first)",
    "largest": "y = ReduceMax(rows, first)",
    "running": "y = CumSum(rows, zero)",
    "best": "k = Min(n, two) t, i = TopK(column, k) y = Gather(rows, i)",
    "sorted": "y, i = TopK<largest = 0>(column, n)",
    "count": "y = Cast<to = 1>(n)",
    "range": "m = Squeeze(n) y = Range(zero, m, one)",
    "assign": "t = NonZero(keep) i = Transpose(t) u = Neg(rows) y = ScatterND(x, i, u)",
    "counted_end": "t = Cast<to = 7>(keep) k = ReduceSum(t) y = Slice(x, first, k)",
    "counted_start": "t = Cast<to = 7>(keep) k = ReduceSum(t) s = Neg(k) y = Slice(x, s, far)",
    "counted_k": "t = Cast<to = 7>(keep) k = ReduceSum(t) y, i = TopK(sums, k)",
    "unique": "t = Round(sums) a, b, c, d = Unique(t) y = Concat<axis = 0>(b, c, d)",
}
IN_SEGMENTS = {
    "unique_of_chosen": "t = Round(column) a, b, c, d = Unique<sorted = 0>(t) y = Concat<axis = 0>(b, c, d)",
    "softmax": "y = Softmax<axis = 0>(rows)",
    "interleaved": "t = Transpose(rows) y = Reshape(t, last)",
    "filled": "t = Cast<to = 7>(keep) k = ReduceSum(t) s = Concat<axis = 0>(k, two) y = ConstantOfShape(s)",
    "tiled": "t = Cast<to = 7>(keep) k = ReduceSum(t) y = Tile(sums, k)",
    "stepped": "t = ReduceMax<keepdims = 0>(sums) u = Div(half, t) y = Range(nought, t, u)",
    "reshaped": "t = Cast<to = 7>(keep) k = ReduceMax(t) m = Sub(k, one) s = Concat<axis = 0>(m, two, two) "
    "y = Reshape(x, s)",
}


@pytest.mark.parametrize("rows", ["9", "N"])
@pytest.mark.parametrize("name", [*ONE_PLAN, *IN_SEGMENTS])
def test_work_on_chosen_rows(name, rows):
    model = parse(f"float[{rows}, 4] x", "y", ROWS + (ONE_PLAN | IN_SEGMENTS)[name])
    engine = build(model)
    assert_matches(model, engine, *({"x": x} for x in MATRICES))
    assert is_bounded(engine) == (name in ONE_PLAN.keys() - {"sum", "largest", "count", "assign"})


def test_a_trimmed_output_keeps_its_type(device):
    model = parse("float[9, 4] x", "y z", ROWS + "y = Exp(rows) z = Neg(y)")
    assert_matches(model, build(model, device, precision="fp16"), {"x": MATRICES[0]}, tolerance=2e-3)


def test_a_mean_leaves_out_the_padding():
    engine = build(parse("float[9, 4] x", "y", ROWS + "y = ReduceMean(column)"))
    x = MATRICES[0]
    np.testing.assert_allclose(engine(x), [x[x.sum(1) > 0, 0].mean()], 1e-6)
    assert np.isnan(engine(MATRICES[1]))


@pytest.mark.parametrize(
    "body, cause",
    [
        ("y = Gather(rows, one)", "reads index 1"),
        ("y, i = TopK(column, two)", "cannot take 2"),
        ("t = Cast<to = 7>(keep) u = ReduceSum(t) k = Add(u, far) y, i = TopK(sums, k)", "out of range"),
        ("t = Cast<to = 7>(keep) u = ReduceSum(t) k = Sub(u, two) y = ConstantOfShape(k)", "-2"),
    ],
)
def test_padding_hides_no_error(body, cause):
    engine = build(parse("float[9, 4] x", "y", ROWS + body))
    with pytest.raises(burnish.Error, match=cause):
        engine(MATRICES[1])


def test_suppression_by_image_and_class(device):
    model = parse(
        "float[2, 300, 4] boxes, float[2, 3, 300] scores, float least",
        "found picked",
        """most = Constant<value_ints = [7]>() found = NonMaxSuppression(boxes, scores, most, half, least)
        picked = GatherND(scores, found)""",
    )
    feeds = {"boxes": floats(2, 300, 4), "scores": floats(2, 3, 300, seed=1)}
    engine = build(model, device)
    assert_matches(model, engine, *(feeds | {"least": np.float32(least)} for least in (-1, 0.97, 1)))


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("threshold", ["", ", nought"])
def test_suppression_of_any_number_of_boxes(centred, threshold):
    body = f"y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, most, half{threshold})"
    model = parse("float[B, N, 4] boxes, float[B, 2, N] scores, int64 most", "y", body)
    calls = [
        {"boxes": np.abs(floats(images, count, 4)), "scores": floats(images, 2, count, seed=1), "most": most}
        for images, count, most in [(2, 500, 1000), (1, 70, 3), (3, 1, 5), (1, 9, 0), (1, 0, 5)]
    ]
    assert_matches(model, build(model), *calls)


BRANCH = """total = ReduceSum<keepdims = 0>(x) positive = Greater(total, nought) shared = Tanh(x)
    y, z = If(positive) <
        then_branch = a () => (r, s) { t = Transpose(x) r = MatMul(shared, t) s = Identity(x) },
        else_branch = b () => (r, s) { r = Concat<axis = 0>(shared, x) s = Constant<value = float[1, 1] {3}>() }>"""
WHILE = """y, steps = Loop("", yes, x) <body = b (int64 i, bool c, float[N, 4] v) => (go, w, s) {
        t = Add(v, v) w = Add(t, x) a = Abs(w) s = ReduceMax<keepdims = 0>(a) limit = Cast<to = 1>(far)
        under = Less(s, limit) go = Squeeze(under) }>"""
GROWING = """y, z = Loop(n, "", x) <body = b (int64 i, bool c, float[?, 4] v) => (go, w, s) {
        go = Identity(c) s = Gather(v, i) t = Unsqueeze(s, first) odd = Mod(i, two) is_odd = Cast<to = 9>(odd)
        u = If(is_odd) <then_branch = p () => (r) { r = Neg(t) }, else_branch = q () => (r) { r = Exp(t) }>
        w = Concat<axis = 0>(v, u) }>"""
SCAN = """start = ReduceMax<keepdims = 0>(x, first)
    y, z = Scan(start, x, x) <num_scan_inputs = 2, scan_input_directions = [0, 1], scan_output_axes = [1],
        scan_output_directions = [1], body = b (float[4] v, float[4] p, float[4] q) => (w, s) {
        t = Mul(v, p) s = Add(t, q) w = Tanh(s) }>"""


def test_a_branch_on_data(device):
    model = parse("float[9, 4] x", "y z", BRANCH)
    engine = build(model, device)
    assert_matches(model, engine, *({"x": x} for x in MATRICES))
    x = MATRICES[2]
    assert not np.shares_memory(engine(x)[1], x)
    engine(MATRICES[1])[1].fill(0)
    assert engine(MATRICES[1])[1].item() == 3


def test_the_branch_not_taken_may_be_invalid():
    model = parse(
        "float[N] x",
        "y",
        """n = Shape(x) odd = Mod(n, two) is_odd = Cast<to = 9>(odd) y = If(is_odd) <
        then_branch = a () => (r) { r = Unsqueeze(x, first) },
        else_branch = b () => (r) { s = Concat<axis = 0>(two, last) r = Reshape(x, s) }>""",
    )
    assert_matches(model, build(model), {"x": floats(1)}, {"x": floats(6)}, {"x": floats(5)})


def test_a_squeeze_that_depends_on_a_size_expects_one():
    model = parse(
        "float[2, N] x",
        "y",
        """n = Shape<start = 1>(x) is_one = Equal(n, second) y = If(is_one) <
        then_branch = a () => (r) { r = Squeeze(x, second) }, else_branch = b () => (r) { r = Identity(x) }>""",
    )
    engine = build(model)
    assert_matches(model, engine, {"x": floats(2, 1)})
    with pytest.raises(burnish.Error, match="N = 3"):
        engine(floats(2, 3))


def test_a_loop_until_a_condition(device):
    model = parse("float[9, 4] x", "y steps", WHILE)
    assert_matches(model, build(model, device), *({"x": floats(9, 4) * scale} for scale in (1e4, 1, 1e-12)))


def test_a_loop_that_grows_its_state():
    model = parse("float[1, 4] x, int64 n", "y z", GROWING)
    engine = build(model)
    assert_matches(model, engine, *({"x": floats(1, 4), "n": n} for n in (1, 5)))
    assert [y.shape for y in engine(floats(1, 4), np.array(-1))] == [(1, 4), (0, 4)]


@pytest.mark.parametrize("steps", ["9", "N"])
def test_scan(steps):
    model = parse(f"float[{steps}, 4] x", "y z", SCAN)
    assert_matches(model, build(model), {"x": floats(9, 4)})


@pytest.mark.parametrize(
    "body, cause",
    [
        ('y = Loop("", "", x) <body = b (i, c, v) => (c, w) { w = Neg(v) }>', "never ends"),
        ('y = Loop(n, "", x) <body = b (i, c, v) => (c, w) { w = Unsqueeze(v, first) }>', "number of axes"),
        ('y = Loop(n, "", x) <body = b (i, c) => (c, w) { w = Neg(x) }>', "2 inputs, but must have 3"),
        ('y = Loop(n, "") <body = b (i, c) => (c, w) { k = Unsqueeze(i, first) w = Slice(x, first, k) }>', "stacked"),
    ],
)
def test_a_bad_loop_is_refused(body, cause):
    with pytest.raises(burnish.Error, match=f"Loop.*'y'.*{cause}"):
        build(parse("float[4] x, int64 n", "y", body))(floats(4), np.array(3))


def test_segments_are_saved_profiled_and_narrowed(tmp_path, device):
    model = parse("float[9, 4] x", "y z", BRANCH)
    build(model, device, precision="fp16").save(tmp_path / "a.engine")
    engine = burnish.load(tmp_path / "a.engine", device=device, replan=False)
    assert_matches(model, engine, *({"x": x} for x in MATRICES), tolerance=5e-3)
    joins, multiplies = ([step.operations for step in engine.profile(x).steps] for x in MATRICES[1:])
    assert max(multiplies) >= 2 * 9 * 9 * 4 and max(joins) < 2 * 9 * 9 * 4


@pytest.mark.parametrize("outputs, body", [("y steps", WHILE), ("rows column", ROWS)])
def test_the_command_line(tmp_path, monkeypatch, outputs, body):
    monkeypatch.chdir(tmp_path)
    model = parse("float[9, 4] x", outputs, body)
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", MATRICES[0])

    succeed("build", "m.onnx", "-o", "m.engine", "--device", "cpu")
    succeed("run", "m.engine", "--input", "x.npy", "--output", "y.npz", "--device", "cpu")
    for name, expected in build(model).run({"x": MATRICES[0]}).items():
        np.testing.assert_array_equal(np.load(tmp_path / "y.npz")[name], expected, strict=True)
    assert json.loads(succeed("inspect", "m.engine", "--json"))
    assert succeed("trtexec", "--loadEngine=m.engine", "--warmUp=0", "--duration=0", "--iterations=2")


class Detector(torch.nn.Module):
    """As YOLO's own code does it: decode a grid, drop weak boxes, suppress by class, and keep the best."""

    def __init__(self):
        super().__init__()
        self.head = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 4, 4), torch.nn.SiLU(), torch.nn.Conv2d(8, 7, 1))
        self.register_buffer("grid", torch.cartesian_prod(torch.arange(12.0), torch.arange(12.0)))

    def forward(self, image, least):
        cells = self.head(image)[0].flatten(1).T.sigmoid()
        centres, sizes = (cells[:, :2] + self.grid) * 4, cells[:, 2:4] * 40
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
        scores, classes = cells[:, 4:].max(1)
        strong = scores > least
        boxes, scores, classes = boxes[strong], scores[strong], classes[strong]
        kept = torchvision.ops.nms(boxes + classes[:, None] * 4096, scores, 0.45)[:20]
        return torch.cat([boxes[kept], scores[kept, None], classes[kept, None].float()], 1)


def test_a_detector_is_one_plan(device):
    torch.manual_seed(0)
    module, image = Detector().eval(), torch.randn(1, 3, 48, 48)
    fast = convert(module, [image.to(device), torch.tensor(0.5, device=device)], progress=False)
    found = []
    for least in (torch.tensor(0.0), module(image, 0.0)[8:10, 4].mean().detach(), torch.tensor(1.0)):
        expected = module(image, least).detach()
        torch.testing.assert_close(fast(image.to(device), least.to(device)).cpu(), expected, rtol=1e-4, atol=1e-4)
        found.append(len(expected))
    assert found == [20, 9, 0]
    assert [tuple(buffer.shape) for buffer in fast.engine.buffers] == [(20, 6), ()]


def by_class(x):
    x = x[x.sum(1) > 0]
    boxes = torch.cat([x[:, :2], x[:, :2] + 2], 1)
    return torchvision.ops.batched_nms(boxes, x[:, 2], (x[:, 3] > 0).long(), 0.3)


FUNCTIONS = {
    "mask": lambda x: x[x > 0] * 2,
    "nonzero": lambda x: (x > 0).nonzero(),
    "masked_select": lambda x: torch.masked_select(x, x > 0).sum(),
    "item": lambda x: x[: (x[:, 0] > 0).sum().item()],
    "unique": lambda x: torch.unique((x * 3).long()),
    "batched_nms": by_class,
    "cond": lambda x: torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * 2, (x,)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_pytorch(name):
    function = FUNCTIONS[name]
    fast = convert(Function(function), [torch.from_numpy(MATRICES[0])], progress=False)
    for x in map(torch.from_numpy, MATRICES):
        torch.testing.assert_close(fast(x), function(x))

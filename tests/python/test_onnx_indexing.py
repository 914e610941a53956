"""Indexing, Einsum, recurrent layers, functions and branches, beyond what ONNX's own cases reach."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx_support import assert_close, assert_matches_onnxruntime, floats, one_node, run

import burnish
from burnish.torch import convert

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")


def parse(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18, "my": 1]>' + text)


class AssignsSlices(torch.nn.Module):
    def forward(self, x):
        y = x * 2
        y[:, 1:3] = x[:, 3:5].sigmoid()
        y[..., ::2] += 1
        y[:, 0, 1] = 7
        return y


@pytest.mark.parametrize("traced", [False, True])
def test_slice_assignment(traced, device):
    module, example = AssignsSlices(), torch.ones(2, 5, 4)
    converted = convert(torch.jit.trace(module, example) if traced else module, [example], device=device)
    x = torch.from_numpy(floats(3, 5, 4))
    torch.testing.assert_close(converted(x).cpu(), module(x))


@pytest.mark.parametrize(
    "operator, indices, updates",
    [
        ("Gather", [1, 2], None),
        ("Gather", [2**32, 0], None),
        ("GatherElements", [[0, 0, 0], [0, 2, 0]], None),
        ("GatherND", [[0, 3]], None),
        ("GatherND", [[1, -4]], None),
        ("ScatterElements", [[0, -3, 0]], floats(1, 3)),
        ("ScatterElements", [[0, -(2**63), 0]], floats(1, 3)),
        ("ScatterND", [[0, 3]], floats(1)),
        ("ReverseSequence", [1, 3, 1], None),
        ("ReverseSequence", [1, -1, 1], None),
    ],
)
def test_an_index_out_of_range_is_an_error_that_the_engine_survives(operator, indices, updates, device):
    model, feeds = one_node(operator, [floats(2, 3), indices, *([] if updates is None else [updates])])
    engine = burnish.build(model, device=device, progress=False)
    with pytest.raises(burnish.Error, match="out of range"):
        engine.run(feeds)
    feeds["x1"] = np.ones_like(feeds["x1"])
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    assert_close(engine.run(feeds)["y0"], expected[0], 0)


@pytest.mark.parametrize("constants", [(), (1,)])
def test_the_last_of_repeated_indices_wins(constants, device):
    model, feeds = one_node("ScatterND", [np.zeros(3), [[2], [0], [-1]], np.array([1.0, 2, 3])], constants=constants)
    assert run(model, feeds, device)[0].tolist() == [2, 0, 3]


def test_indices_may_cover_part_of_the_other_axes():
    x, indices = floats(3, 4, 5), np.array([[[3, 0], [1, -2]]])
    assert_matches_onnxruntime(*one_node("GatherElements", [x, indices], axis=1))
    assert_matches_onnxruntime(*one_node("ScatterElements", [x, indices, floats(1, 2, 2)], axis=1))


def test_indexing_follows_sizes_that_are_not_fixed():
    shapes = {"x0": ["a", "b", "c", 2], "x1": ["a", "n", 2]}
    inputs = [floats(2, 3, 4, 2), [[[2, -1], [0, 1]], [[-3, 3], [1, 1]]]]
    assert_matches_onnxruntime(*one_node("GatherND", inputs, open_shapes=shapes, batch_dims=1))
    assert_matches_onnxruntime(*one_node("ScatterND", [floats(3, 4, 5, 2), inputs[1], floats(2, 2, 5, 2)]))
    assert_matches_onnxruntime(*one_node("CumSum", [inputs[0], 1], 1, [1], shapes, reverse=1, exclusive=1))


@pytest.mark.parametrize("start, limit, delta", [("zero", "n", 1), ("zero", "n", 3), ("n", "zero", -2)])
def test_a_range_may_follow_a_size(start, limit, delta):
    model = parse(f"""g (float[N] x) => (int64[M] y) <int64 zero = {{0}}, int64 delta = {{{delta}}}> {{
        n = Size(x)
        y = Range({start}, {limit}, delta) }}""")
    engine = burnish.build(model, device="cpu", progress=False)
    for n in (1, 7):
        bounds = {"zero": 0, "n": n}
        assert engine.run({"x": floats(n)})["y"].tolist() == list(range(bounds[start], bounds[limit], delta))


@pytest.mark.parametrize(
    "equation, shapes",
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ab,cd,bc->da", [(2, 3), (4, 5), (3, 4)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j, ...j -> j...", [(2, 3, 4), (1, 4)]),
        ("iji,jk->ki", [(3, 2, 3), (2, 4)]),
        ("iii", [(3, 3, 3)]),
        ("bA,c", [(2, 3), (4,)]),
        ("ij,ij->j", [(3, 1), (1, 1)]),
        (",ij->ji", [(), (2, 3)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = [floats(*shape) for shape in shapes]
    assert_close(run(*one_node("Einsum", inputs, equation=equation))[0], np.einsum(equation, *inputs), 1e-5)


@pytest.mark.parametrize(
    "equation, cause",
    [
        ("ij", "term for each"),
        ("ijk,jk", "cannot name"),
        ("ij,jk", "one size"),
        ("ij,kl->z", "'z'"),
        ("i1,jk", "letters"),
    ],
)
def test_a_bad_equation_is_refused(equation, cause):
    with pytest.raises(burnish.Error, match=f"the_node.*{cause}"):
        run(*one_node("Einsum", [floats(2, 3), floats(4, 5)], equation=equation))


def recurrent(operator, direction="forward", lengths=None, open_shapes=None, **attributes):
    width, ways = {"RNN": 4, "GRU": 12, "LSTM": 16}[operator], 1 + (direction == "bidirectional")
    inputs = [floats(5, 3, 6), floats(ways, width, 6), floats(ways, width, 4), floats(ways, 2 * width)]
    inputs += [lengths and np.array(lengths, np.int32), floats(ways, 3, 4)]
    if operator == "LSTM":
        inputs += [floats(ways, 3, 4) ** 2, floats(ways, 12)]
    outputs = 2 + (operator == "LSTM")
    return one_node(operator, inputs, outputs, [1, 2, 3], open_shapes, hidden_size=4, direction=direction, **attributes)


@pytest.mark.parametrize("operator", ["RNN", "GRU", "LSTM"])
def test_both_directions_stop_at_each_length(operator, device):
    assert_matches_onnxruntime(*recurrent(operator, "bidirectional", [5, 1, 3]), device)


@pytest.mark.parametrize(
    "operator, attributes",
    [
        ("RNN", {"direction": "reverse", "activations": ["LeakyRelu"], "activation_alpha": [0.3]}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.4}),
        (
            "GRU",
            {"activations": ["HardSigmoid", "Affine"], "activation_alpha": [0.3, 0.7], "activation_beta": [0.4, 0.1]},
        ),
        ("LSTM", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1, "activations": ["Sigmoid", "Softsign", "Relu"]}),
        ("LSTM", {"open_shapes": {"x0": [5, "batch", 6], "x5": [1, "batch", 4], "x6": [1, "batch", 4]}}),
    ],
)
def test_recurrent_attributes(operator, attributes):
    assert_matches_onnxruntime(*recurrent(operator, **attributes))


@pytest.mark.parametrize("operator", ["GRU", "LSTM"])
def test_a_sequence_may_have_any_length(operator, device):
    assert_matches_onnxruntime(*recurrent(operator, "bidirectional", [5, 1, 3], {"x0": ["steps", 3, 6]}), device)


def test_a_sequence_length_must_be_in_range():
    with pytest.raises(burnish.Error, match="out of range"):
        run(*recurrent("GRU", lengths=[5, 6, 3]))


BRANCH = """g (float[N, 3] x) => (float[N, 3] y) <int64[1] three = {3}, float half = {0.5}> {
    size = Shape<start = %d, end = %d>(x)
    is_three = Equal(size, three)
    doubled = Add(x, x)
    y = If(is_three) <
        then_branch = a () => (float[N, 3] r) <float one = {1}> { t = Mul(doubled, half) r = Add(t, one) },
        else_branch = b () => (float[N, 3] r) { r = my.Unknown(x) }> }"""


def test_a_branch_on_a_fixed_size_is_settled_and_its_other_side_unread():
    x = floats(2, 3)
    assert_close(run(parse(BRANCH % (1, 2)), {"x": x})[0], x + 1, 1e-6)
    with pytest.raises(burnish.Error, match=r"If node 'y'.*else_branch.*my.Unknown"):
        run(parse(BRANCH % (0, 1)), {"x": x})
    with pytest.raises(burnish.Error, match=r"If node 'y'.*else_branch.*my.Unknown"):
        burnish.build(parse(BRANCH % (0, 1)), shapes={"x": (2, 3)}, device="cpu", progress=False)


FUNCTION = '<domain: "my", opset_import: ["": 18, "my": 1]>'


def test_functions_nest_and_take_attributes_defaults_and_missing_inputs():
    model = parse(f"""g (float[4] x) => (float[4] y, float[4] z) <float low = {{-0.1}}> {{
            t = my.Outer<slope = 0.5>(x)
            y = my.Inner(t)
            z = my.Inner(x, low) }}
        {FUNCTION} Outer <slope> (x) => (y) {{ t = Neg(x) y = my.Inner<leak: float = @slope>(t) }}
        {FUNCTION} Inner <leak: float = 0.25> (x, low) => (y) {{
            t = LeakyRelu<alpha: float = @leak>(x) y = Clip(t, low) }}""")
    y, z = run(model, {"x": np.array([-8, -0.25, 1, 8], np.float32)})
    assert y.tolist() == [8, 0.25, -0.125, -1]
    assert z.tolist() == pytest.approx([-0.1, -0.0625, 1, 8])


@pytest.mark.parametrize(
    "call, body, cause",
    [
        ("my.F(x)", "my.F(x)", "calls itself"),
        ("my.F(x)", "my.Unknown(x)", "my.Unknown"),
        ("my.F<extra = 1>(x)", "Neg(x)", "'extra'"),
        ("my.F(x, x)", "Neg(x)", "input 1"),
        ("my.F(x)", "Neg(outer)", "'outer'"),
    ],
)
def test_a_bad_function_is_refused(call, body, cause):
    text = f"g (float[4] x, float[4] outer) => (float[4] y) {{ y = {call} }} {FUNCTION} F (x) => (y) {{ y = {body} }}"
    with pytest.raises(burnish.Error, match=f"my.F node 'y'.*{cause}"):
        burnish.build(parse(text), device="cpu", progress=False)

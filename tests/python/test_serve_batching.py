"""Which calls are joined, and that each gets its own rows back. None of this starts Ray."""

import asyncio

import numpy as np
import pytest

pytest.importorskip("tritonclient.http")

from cli_support import random, save_classifier
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto
from onnx.helper import make_node as node
from serve_support import TABLE, bytes_of, lookup_engine, make_engine

import burnish
from burnish.serve import Limits, Placement
from burnish.serve._batcher import Batcher
from burnish.serve._folder import FolderWorker, Job, list_files
from burnish.serve._model import Model, batch_ladder
from burnish.serve._protocol import RequestError
from burnish.serve._replica import Replica
from burnish.serve._resources import plan_replicas

FLOAT = TensorProto.FLOAT
ROWS = [node("Shape", ["x"], ["n"], end=1)]
CONSTANTS = {"zero": [0], "one": [1], "four": [4], "first": 0, "step": 1, "token": np.ones((1, 4), np.float32)}
CONSTANTS |= {"flat": [-1], "halves": [-1, 2], "fours": [-1, 4]}


@pytest.mark.parametrize(
    ("joins", "nodes"),
    [
        (True, [node("Softmax", ["x"], ["y"], axis=1)]),
        (
            True,
            [
                node("Reshape", ["x", "halves"], ["a"]),
                node("Softmax", ["a"], ["b"]),
                node("Reshape", ["b", "fours"], ["y"]),
            ],
        ),
        (
            True,
            [
                *ROWS,
                node("Concat", ["n", "four"], ["s"], axis=0),
                node("Expand", ["token", "s"], ["t"]),
                node("Concat", ["t", "x"], ["y"], axis=1),
            ],
        ),
        (False, [node("Softmax", ["x"], ["y"], axis=0)]),
        (False, [node("ReduceMean", ["x"], ["m"], axes=[0]), node("Sub", ["x", "m"], ["y"])]),
        (False, [node("CumSum", ["x", "first"], ["y"])]),
        (False, [node("Transpose", ["x"], ["y"])]),
        (False, [node("Transpose", ["x"], ["t"]), node("MatMul", ["x", "t"], ["y"])]),
        (False, [node("Reshape", ["x", "flat"], ["y"])]),
        (False, [node("Identity", ["token"], ["y"])]),
        (False, [*ROWS, node("Cast", ["n"], ["f"], to=FLOAT), node("Div", ["x", "f"], ["y"])]),
        (
            False,
            [
                *ROWS,
                node("Squeeze", ["n"], ["m"]),
                node("Range", ["first", "m", "step"], ["r"]),
                node("Cast", ["r"], ["f"], to=FLOAT),
                node("Unsqueeze", ["f", "one"], ["u"]),
                node("Add", ["x", "u"], ["y"]),
            ],
        ),
        (False, [node("NonZero", ["x"], ["y"])]),
    ],
    ids=lambda value: "-".join(each.op_type for each in value) if isinstance(value, list) else None,
)
def test_calls_are_joined_only_if_no_row_can_tell(joins, nodes):
    engine = make_engine(nodes, {"x": (FLOAT, ["batch", 4])}, ["y"], CONSTANTS)
    assert bool(Model(bytes_of(engine), "cpu", 8).description.rows) == joins
    if joins:
        x = random(5, 4)
        np.testing.assert_allclose(engine(x), np.concatenate([engine(x[:2]), engine(x[2:])]), rtol=1e-6)


def test_a_user_can_vouch_for_the_rows_but_not_for_the_shapes():
    def file(operator, **attributes):
        return bytes_of(make_engine([node(operator, ["x"], ["y"], **attributes)], {"x": (FLOAT, ["batch", 4])}, ["y"]))

    assert Model(file("Softmax", axis=0), "cpu", 8, assume_batchable=True).description.rows == range(1, 9)
    with pytest.raises(burnish.Error, match=r"one dynamic axis, and <y: float32 \[4, batch\]>"):
        Model(file("Transpose"), "cpu", 8, assume_batchable=True)


@pytest.fixture(scope="module")
def lookup():
    return Model(bytes_of(lookup_engine()), "cpu", 8)


def run_together(model, calls, slots=1, max_delay=0.0):
    """Each call's outputs or error, and the batches that were run."""
    batches = []

    async def execute(inputs):
        batches.append(inputs)
        # Later batches overtake earlier ones.
        for _ in range(-len(batches) % 5):
            await asyncio.sleep(0)
        try:
            return model.run(inputs)
        except burnish.Error as error:
            raise RequestError(str(error)) from error

    async def main():
        batcher = Batcher(model.description, execute, slots, max_delay)
        return await asyncio.wait_for(asyncio.gather(*map(batcher.run, calls), return_exceptions=True), 60)

    return asyncio.run(main()), batches


@settings(deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 10), st.integers(1, 2), st.booleans()), max_size=20), st.integers(1, 3))
def test_each_call_gets_its_own_answer_or_its_own_error(lookup, requests, slots):
    calls = [
        np.arange(rows * length).reshape(rows, length) + 20 * i + 1000 * is_bad
        for i, (rows, length, is_bad) in enumerate(requests)
    ]
    results, batches = run_together(lookup, [{"ids": ids} for ids in calls], slots)
    for ids, result in zip(calls, results, strict=True):
        if (ids >= 1000).any():
            assert isinstance(result, RequestError) and str(ids.flat[0]) in str(result)
        else:
            np.testing.assert_array_equal(result["y"], TABLE[ids], strict=True)
    assert all(len(batch["ids"]) <= 8 or any(batch["ids"] is ids for ids in calls) for batch in batches)


def test_calls_gather_while_the_replica_is_busy_or_during_the_delay(lookup):
    def sizes(count, max_delay):
        calls = [{"ids": np.array([[i]])} for i in range(count)]
        return [len(batch["ids"]) for batch in run_together(lookup, calls, max_delay=max_delay)[1]]

    assert sizes(12, 0) == [1, 8, 3]
    assert sizes(16, 3600) == [8, 8]
    assert sizes(1, 0.01) == [1]


def test_calls_whose_inputs_differ_in_rows_do_not_lend_each_other_any():
    engine = make_engine([node("Add", ["a", "b"], ["y"])], dict.fromkeys("ab", (FLOAT, ["batch", 4])), ["y"])
    calls = [{"a": random(2, 4), "b": random(3, 4)}, {"a": random(3, 4), "b": random(2, 4)}]
    results, _ = run_together(Model(bytes_of(engine), "cpu", 8), calls, max_delay=3600)
    assert all(isinstance(result, RequestError) for result in results)


def test_batches_are_padded_to_sizes_that_the_engine_takes(tmp_path, device):
    shapes = {"x": ((2, 3, 8, 8), (3, 3, 8, 8), (6, 3, 8, 8))}
    path = save_classifier(tmp_path / "m.onnx")
    model = Model(bytes_of(burnish.build(path, device=device, shapes=shapes, progress=False)), device, 32)
    model.warm_up()
    assert model.description.rows == range(1, 7)
    x = random(7, 3, 8, 8)
    expected = burnish.build(path, device="cpu", progress=False)(x)
    for rows in (1, 3, 5):
        np.testing.assert_allclose(model.run({"x": x[:rows]})["scores"], expected[:rows], rtol=1e-4, atol=1e-5)
    with pytest.raises(burnish.Error, match="'x'"):
        model.run({"x": x})
    assert batch_ladder(range(3, 21), 12) == [3, 4, 8, 12, 16, 20]


def test_a_replica_is_unhealthy_after_its_own_fault_but_not_after_a_bad_input():
    file = bytes_of(lookup_engine(shapes={"ids": (1, 1)}))
    replica = Replica(lambda: {"lookup": file}, "cpu", Limits(max_batch=8), [])
    assert "1000" in asyncio.run(replica.run("lookup", {"ids": np.array([[1000]])}))
    asyncio.run(replica.check_health())

    class Broken:
        def run(self, inputs):
            raise burnish.Error("the device is lost")

    replica._models["lookup"].engine = Broken()
    for call in (replica.run("lookup", {"ids": np.array([[1]])}), replica.check_health()):
        with pytest.raises(burnish.Error, match="device is lost"):
            asyncio.run(call)


def test_replicas_share_out_declared_gpus_or_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    nodes = [{"CPU": 16, "GPU": 2}, {"CPU": 8, "GPU": 1}, {}]
    assert plan_replicas(Placement(), nodes) == (3, "cuda", {"num_cpus": 0, "num_gpus": 1})
    assert plan_replicas(Placement(replicas=7), nodes).options["num_gpus"] == 0.3333
    for replicas, number, cores, threads in ((None, 2, 8, "8"), (5, 5, 2, "2"), (32, 32, 0.5, "1")):
        options = {"num_cpus": cores, "runtime_env": {"env_vars": {"OMP_NUM_THREADS": threads}}}
        assert plan_replicas(Placement(device="cpu", replicas=replicas), nodes) == (number, "cpu", options)
    with pytest.raises(burnish.Error, match="no node has a GPU"):
        plan_replicas(Placement(device="cuda"), [{"CPU": 8}])


def test_a_folder_is_run_in_batches_and_a_bad_file_stops_no_other(tmp_path):
    folder, output = tmp_path / "in", tmp_path / "out"
    (folder / "more").mkdir(parents=True)
    good = {f"{i}.npy": np.arange(i, i + 2 * (i % 3 + 1)).reshape(-1, 2) for i in range(7)}
    good["more/row.npy"] = np.array([5, 6, 7])
    for name, ids in (good | {"far.npy": np.array([[0, 1000]]), ".hidden.npy": 0}).items():
        np.save(folder / name, ids)
    np.savez(folder / "named.npz", ids=np.array([[8, 9]]))
    np.savez(folder / "misnamed.npz", x=np.array([[8, 9]]))
    np.save(folder / "objects.npy", np.array([{}]))
    (folder / "empty.npy").touch()
    (folder / "photo.png").touch()

    worker = FolderWorker(lambda: bytes_of(lookup_engine()), "cpu", [], Job(folder, output, None, 4, False))
    errors = worker.run(list_files(folder))
    assert set(errors) == {"far.npy", "misnamed.npz", "objects.npy", "empty.npy", "photo.png"}
    assert "1000" in errors["far.npy"] and "--preprocess" in errors["photo.png"]
    for name, ids in (good | {"named.npz": [[8, 9]]}).items():
        np.testing.assert_array_equal(np.load(output / f"{name}.npz")["y"], TABLE[np.atleast_2d(ids)], strict=True)

"""The protocol and its limits, on loopback, with the real replica in this process in place of Ray's."""

import asyncio
import contextlib
import gzip
import http.client
import json
import socket
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

pytest.importorskip("tritonclient.http")

import ml_dtypes
import tritonclient.http as triton
import uvicorn
from onnx import helper
from serve_support import TABLE, bytes_of, look_up, lookup_engine, make_engine, metric, tensor, wait_until
from tritonclient.utils import InferenceServerException

from burnish.serve import Limits
from burnish.serve._http import make_app
from burnish.serve._protocol import DATATYPES, RequestError
from burnish.serve._replica import Replica

TYPES = {name: dtype for dtype, name in DATATYPES.items()}


@pytest.fixture(scope="module")
def replica():
    nodes = [helper.make_node("Identity", [name], [name.lower()]) for name in TYPES]
    inputs = {name: (helper.np_dtype_to_tensor_dtype(dtype), ["n", 2]) for name, dtype in TYPES.items()}
    engines = {"lookup": lookup_engine(), "echo": make_engine(nodes, inputs, [name.lower() for name in TYPES])}
    return Replica(lambda: {name: bytes_of(engine) for name, engine in engines.items()}, "cpu", Limits(max_batch=8), [])


@contextlib.contextmanager
def start(replica, **limits):
    """Batches wait while `open` is clear."""
    state = types.SimpleNamespace(open=threading.Event(), running=1)
    state.open.set()

    async def execute(name, inputs):
        await asyncio.to_thread(state.open.wait)
        if isinstance(result := await replica.run(name, inputs), str):
            raise RequestError(result)
        return result

    app = make_app(asyncio.run(replica.describe()), execute, 1, lambda: state.running, Limits(**limits))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        state.address = f"127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with triton.InferenceServerClient(state.address) as state.client:
                yield state
        finally:
            state.open.set()
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def server(replica):
    with start(replica, max_request_bytes=100_000) as state:
        yield state


def post(server, body, headers=None, model="lookup"):
    with contextlib.closing(http.client.HTTPConnection(server.address)) as connection:
        content = body if isinstance(body, bytes) else json.dumps(body)
        connection.request("POST", f"/v2/models/{model}/infer", content, headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def ids(**changes):
    return {"inputs": [{"name": "ids", "datatype": "INT64", "shape": [1, 2], "data": [1, 2]} | changes]}


def test_health_and_metadata(server):
    client = server.client
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("lookup", "1")
    assert not client.is_model_ready("absent") and not client.is_model_ready("lookup", "2")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("lookup")
    assert metadata["inputs"] == [{"name": "ids", "datatype": "INT64", "shape": [-1, -1]}]
    assert metadata["outputs"] == [{"name": "y", "datatype": "FP32", "shape": [-1, -1, 4]}]
    config = client.get_model_config("lookup")
    assert (config["max_batch_size"], config["output"][0]["dims"]) == (8, [-1, 4])
    assert [model["name"] for model in client.get_model_repository_index()] == ["lookup", "echo"]
    with pytest.raises(InferenceServerException, match="the models are lookup, echo"):
        client.get_model_metadata("absent")
    with pytest.raises(InferenceServerException, match=r"\[404\].*unload"):
        client.unload_model("lookup")

    server.running = 0
    assert client.is_server_live() and not client.is_server_ready() and not client.is_model_ready("lookup")
    server.running = 1


@pytest.mark.parametrize(
    "binary", [lambda i: True, lambda i: False, lambda i: i % 2 == 0], ids=["raw", "json", "mixed"]
)
def test_every_type_comes_back_exactly(server, binary):
    arrays = {}
    for name, dtype in TYPES.items():
        ends = np.iinfo(dtype) if dtype.kind in "iu" else None if name == "BOOL" else ml_dtypes.finfo(dtype)
        arrays[name] = np.array([[ends.min, ends.max], [0, 1]] if ends else [[0, 1], [1, 0]], dtype)
    # The client takes BF16 only as binary data.
    inputs, outputs = [], []
    for i, (name, array) in enumerate(arrays.items()):
        inputs.append(triton.InferInput(name, [2, 2], name).set_data_from_numpy(array, binary(i) or name == "BF16"))
        outputs.append(triton.InferRequestedOutput(name.lower(), binary(i + 1) or name == "BF16"))
    result = server.client.infer("echo", inputs[::-1], outputs=outputs, request_id="mine")
    assert result.get_response()["id"] == "mine"
    for name, array in arrays.items():
        np.testing.assert_array_equal(result.as_numpy(name.lower()), array, strict=True)


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compressed_requests(server, algorithm):
    options = {"request_compression_algorithm": algorithm, "response_compression_algorithm": algorithm}
    np.testing.assert_array_equal(look_up(server.client, [[7, 9]], **options), TABLE[[[7, 9]]])


def test_nested_json_and_sizes_that_cannot_be_joined(server):
    status, answer = post(server, ids(data=[[1, 2]]))
    assert (status, answer["outputs"][0]["data"]) == (200, TABLE[1:3].ravel().tolist())
    assert post(server, ids(shape=[0, 2], data=[]))[1]["outputs"][0]["shape"] == [0, 2, 4]
    many = np.arange(40).reshape(20, 2)
    np.testing.assert_array_equal(look_up(server.client, many), TABLE[many], strict=True)


@pytest.mark.parametrize("binary", [True, False])
def test_classification(server, binary):
    output = triton.InferRequestedOutput("y", binary, class_count=2)
    best = server.client.infer("lookup", [tensor("ids", np.array([[1], [0]]))], outputs=[output]).as_numpy("y")
    assert best.astype(str).tolist() == [["7.000000:3", "6.000000:2"], ["3.000000:3", "2.000000:2"]]


RAW = json.dumps(
    {"inputs": [{"name": "ids", "datatype": "INT64", "shape": [1, 1], "parameters": {"binary_data_size": 8}}]}
).encode()
SIZE = "Inference-Header-Content-Length"


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        (b"{", {}, 400, "not valid JSON"),
        (b"[" * 90_000, {}, 400, "not valid JSON"),
        ([], {}, 400, "must be a JSON object"),
        ({"inputs": []}, {}, 400, "lacks the input 'ids'"),
        ({"inputs": ids()["inputs"] * 2}, {}, 400, "given twice"),
        (ids(name="x\ud800"), {}, 400, "it has 'ids'"),
        (ids(datatype="FP64"), {}, 400, "must be INT64, but is FP64"),
        (ids(shape=[2]), {}, 400, "a shape like [-1, -1]"),
        (ids(shape=[-1, -2]), {}, 400, "a shape like"),
        (ids(shape=[1 << 30, 1 << 30]), {}, 400, "values, but has 2"),
        (ids(data=[1, 2.5]), {}, 400, "holds 2.5"),
        (ids(data=[1, "2"]), {}, 400, 'holds "2"'),
        (ids(data=[1, 1 << 63]), {}, 400, "outside the range of INT64"),
        (ids(data=[1, 1000]), {}, 400, "1000"),
        (ids(parameters={"shared_memory_region": "a"}), {}, 400, "does not support"),
        (ids() | {"parameters": {"sequence_id": 3}}, {}, 400, "does not support"),
        (ids() | {"outputs": [{"name": "z"}]}, {}, 400, "no output 'z'"),
        (RAW + bytes(7), {SIZE: len(RAW)}, 400, "only 7 left"),
        (RAW + bytes(9), {SIZE: len(RAW)}, 400, "1 bytes more"),
        (RAW.replace(b": 8", b": 4") + bytes(4), {SIZE: len(RAW)}, 400, "takes 8 bytes"),
        (RAW, {SIZE: 9999}, 400, "but the body has"),
        (RAW, {SIZE: -1}, 400, "number of bytes"),
        (bytes(100_001), {}, 413, "limit of 100000 bytes"),
        (gzip.compress(bytes(10_000_000)), {"Content-Encoding": "gzip"}, 413, "limit of 100000 bytes"),
        (gzip.compress(RAW)[:-4], {"Content-Encoding": "gzip"}, 400, "not one whole gzip"),
        (RAW, {"Content-Encoding": "br"}, 415, "gzip or deflate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_an_error_that_says_why(server, body, headers, status, message):
    found, answer = post(server, body, headers)
    assert found == status and message in answer["error"], answer
    assert post(server, ids())[0] == 200


def test_overload_is_refused_and_what_was_admitted_is_answered(replica):
    with start(replica, max_queue=6) as server, ThreadPoolExecutor(6) as pool:
        server.open.clear()
        admitted = [pool.submit(post, server, ids(data=[i, i])) for i in range(6)]
        wait_until(lambda: metric(server.address, 'burnish_queued_requests{model="lookup"') == 6)
        with pytest.raises(InferenceServerException, match=r"\[503\].*overloaded"):
            look_up(server.client, [[1]])
        assert server.client.is_server_live()

        server.open.set()
        for i, answer in enumerate(admitted):
            assert answer.result()[1]["outputs"][0]["data"] == TABLE[[i, i]].ravel().tolist()
        assert metric(server.address, 'burnish_requests_total{model="lookup",status="200"') == 6
        assert metric(server.address, 'burnish_requests_total{model="lookup",status="503"') == 1
        assert metric(server.address, "burnish_queued_requests") == 0


def test_a_timeout_frees_the_place_in_the_queue(replica):
    with start(replica, max_queue=1) as server:
        server.open.clear()
        for _ in range(3):
            with pytest.raises(InferenceServerException, match=r"\[504\].*0.01 s"):
                look_up(server.client, [[1]], timeout=10_000)
        server.open.set()
        np.testing.assert_array_equal(look_up(server.client, [[2]]), TABLE[[[2]]])

    with start(replica, timeout=0.01) as server:
        status, answer = post(server, b"{", {"Content-Length": 100})
        assert status == 504 and "timeout" in answer["error"]

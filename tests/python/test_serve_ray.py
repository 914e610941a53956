"""`burnish serve`, `batch` and `node` on a real Ray. Each test that starts it is `isolated`."""

import collections
import contextlib
import os
import re
import secrets
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("tritonclient.http")

import tritonclient.http as triton
from cli_support import call, random, refuse, save_classifier, succeed
from PIL import Image
from serve_support import (
    ROOT,
    TABLE,
    attempts_to_leave,
    background,
    isolated,
    listeners,
    look_up,
    lookup_engine,
    metric,
    processes,
    serving,
    shell,
    tensor,
    wait_until,
)
from tritonclient.utils import InferenceServerException

import burnish

RAY_PROCESS = r"^ray::|/ray/(core|dashboard|_private|autoscaler)/"
REPLICA = r"^ray::ServeReplica"
# From a range that is reserved for documentation. Only the two ends of one veth pair have them.
HEAD, WORKER = "192.0.2.1", "192.0.2.2"


@pytest.fixture
def lookup(tmp_path):
    lookup_engine().save(tmp_path / "lookup.engine")
    return tmp_path / "lookup.engine"


def assert_an_attempt_would_show():
    """In a namespace whose loopback is down, even that has no route."""
    command = ["unshare", "--net", sys.executable, "-c"]
    program = "import socket; socket.socket().connect_ex(('127.0.0.1', 9)); print(flush=True); input()"
    with subprocess.Popen([*command, program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert attempts_to_leave(process.pid) == 1
        process.communicate(b"\n")


@isolated
def test_serves_tritonclient_on_loopback_and_contacts_nothing(tmp_path, lookup):
    assert_an_attempt_would_show()
    engine = burnish.build(save_classifier(tmp_path / "m.onnx"), device="cpu", progress=False)
    engine.save(tmp_path / "classifier.engine")

    with serving(lookup, tmp_path / "classifier.engine", "--device", "cpu", "--max-delay", 0.5) as address:
        client = triton.InferenceServerClient(address, concurrency=16)
        assert client.is_server_ready() and client.is_model_ready("classifier")
        x = random(2, 3, 8, 8)
        scores = client.infer("classifier", [tensor("x", x)]).as_numpy("scores")
        np.testing.assert_allclose(scores, engine(x), rtol=1e-5, atol=1e-6)

        calls = [client.async_infer("lookup", [tensor("ids", np.array([[i]]))]) for i in range(48)]
        for i, answer in enumerate(calls):
            np.testing.assert_array_equal(answer.get_result().as_numpy("y"), TABLE[[[i]]])
        assert metric(address, 'burnish_batch_seconds_count{model="lookup"') < 48
        with pytest.raises(InferenceServerException, match=r"\[400\].*'x'"):
            client.infer("classifier", [tensor("x", random(1, 4, 8, 8))])

        example = re.search(r"```python\n(import numpy.*?)```", (ROOT / "docs/serving.md").read_text(), re.S)[1]
        exec(example.replace("127.0.0.1:8000", address).replace("224", "8"), {})

        assert len(processes(REPLICA)) == metric(address, "burnish_replicas") == 1
        assert len(listeners()) > 3
        assert [each for each in listeners() if not each[0].is_loopback] == []
    wait_until(lambda: not processes(RAY_PROCESS), 30)
    assert attempts_to_leave() == 0


@contextlib.contextmanager
def two_nodes(*options):
    """A head here, and a node in namespaces of its own, joined by a veth pair. Gives a process of that node."""
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    node = ["burnish", "node", "--num-cpus=1", "--object-store-memory=200000000", *options]
    with background(["unshare", "--net", "sh", "-c", "echo apart; exec sleep 900"], "apart") as (holder, _):
        there = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        shell("ip", "link", "add", "name", "head", "type", "veth", "peer", "name", "worker", "netns", holder.pid)
        for prefix, link, address in (([], "head", HEAD), (there, "worker", WORKER)):
            shell(*prefix, "ip", "address", "add", f"{address}/30", "dev", link)
            shell(*prefix, "ip", "link", "set", link, "up")
        shell(*there, "ip", "link", "set", "lo", "up")
        joining = [*there, *node, "--ip", WORKER, "--address", f"{HEAD}:6379"]
        with background([*node, "--ip", HEAD], "runtime started"), background(joining, "runtime started"):
            yield holder.pid
        assert attempts_to_leave() == attempts_to_leave(holder.pid) == 0


def network_of(process):
    return os.readlink(f"/proc/{process}/ns/net")


@contextlib.contextmanager
def load(address, clients):
    """Keeps clients asking, and counts how their requests end. A wrong answer fails the test."""
    outcomes, lock, stop = collections.Counter(), threading.Lock(), threading.Event()

    def ask(seed):
        client, generator = triton.InferenceServerClient(address, network_timeout=120), np.random.default_rng(seed)
        while not stop.is_set():
            ids = generator.integers(len(TABLE), size=generator.integers(1, 4, 2))
            try:
                np.testing.assert_array_equal(look_up(client, ids), TABLE[ids], strict=True)
                outcome = "200"
            except InferenceServerException as error:
                assert re.search("overloaded|a replica failed|timeout", error.message()), error
                outcome = error.status()
                stop.wait(0.05)
            with lock:
                outcomes[outcome] += 1
        client.close()

    with ThreadPoolExecutor(clients) as pool:
        asking = [pool.submit(ask, seed) for seed in range(clients)]
        try:
            yield outcomes
        finally:
            stop.set()
            for each in asking:
                each.result()
            print("requests by status:", dict(outcomes))


def wait_for_answers(outcomes, count=500):
    goal = outcomes["200"] + count
    wait_until(lambda: outcomes["200"] >= goal)


@pytest.mark.slow
@isolated
def test_two_nodes_survive_killed_replicas_under_load(tmp_path, lookup):
    cluster = ["--address", f"{HEAD}:6379", "--device", "cpu"]
    with two_nodes("--num-gpus=1") as worker:
        stranger = call("serve", lookup, *cluster, env=os.environ | {"RAY_AUTH_TOKEN": "another"})
        assert stranger.returncode == 1 and "refuses this token" in stranger.stderr, stranger.stderr

        with serving(lookup, *cluster, "--max-queue", 12) as address, load(address, 16) as outcomes:
            replicas = {network_of(replica): replica for replica in processes(REPLICA)}
            assert set(replicas) == {network_of("self"), network_of(worker)}
            wait_for_answers(outcomes)

            os.kill(replicas[network_of(worker)], signal.SIGKILL)
            wait_until(lambda: metric(address, "burnish_replicas") == 1)
            before = outcomes["200"]
            wait_until(lambda: metric(address, "burnish_replicas") == 2)
            print("answered by the one replica that was left:", outcomes["200"] - before)
            assert outcomes["200"] > before
            wait_for_answers(outcomes)

            for replica in processes(REPLICA):
                os.kill(replica, signal.SIGKILL)
            wait_until(lambda: not triton.InferenceServerClient(address).is_server_ready())
            wait_for_answers(outcomes)
        assert outcomes["503"] > 0 and set(outcomes) <= {"200", "503", "504"}
        wait_until(lambda: not processes(REPLICA))

        (tmp_path / "in").mkdir()
        for i in range(40):
            np.save(tmp_path / f"in/{i}.npy", np.array([i, i + 1]))
        succeed("batch", lookup, tmp_path / "in", "-o", tmp_path / "out", "--batch-size", 4, *cluster)
        for i in range(40):
            np.testing.assert_array_equal(np.load(tmp_path / f"out/{i}.npy.npz")["y"], TABLE[None, i : i + 2])

        # The GPUs are only declared, and none is visible, so a replica that is placed on one cannot load its engine.
        if burnish.devices() == ["cpu"]:
            result = call("serve", lookup, "--port", 0, *cluster[:2])
            assert result.returncode == 1
            assert re.search(r"burnish: error: cannot load 'lookup': .*(GPU|cuda)", result.stderr), result.stderr


@pytest.mark.slow
@isolated
def test_batch_runs_a_folder_of_images_and_names_the_bad_ones(tmp_path):
    engine, photos = tmp_path / "m.engine", tmp_path / "photos"
    succeed("build", save_classifier(tmp_path / "m.onnx"), "-o", engine, "--device=cpu", "--preprocess=torchvision")
    (photos / "more").mkdir(parents=True)
    names = [f"{'more/' * (i % 2)}{i}.png" for i in range(9)]
    for i, name in enumerate(names):
        Image.fromarray(np.random.default_rng(i).integers(256, size=(12 + i, 16, 3), dtype=np.uint8)).save(
            photos / name
        )
    succeed("run", engine, "--device=cpu", "--input", photos, "--output", tmp_path / "expected.npz")
    (photos / "broken.jpg").write_text("not a photo")

    result = call("batch", engine, photos, "-o", tmp_path / "out", "--device=cpu", "--batch-size=4", "--replicas=2")
    print(result.stderr)
    assert result.returncode == 1 and result.stdout == ""
    assert "broken.jpg: " in result.stderr and "1 of the 10 files" in result.stderr
    expected = np.load(tmp_path / "expected.npz")
    for name in names:
        scores = np.load(tmp_path / f"out/{name}.npz")["scores"]
        np.testing.assert_allclose(scores, expected[f"{name}/scores"], rtol=1e-5, atol=1e-6)
    wait_until(lambda: not processes(RAY_PROCESS), 30)
    assert attempts_to_leave() == 0


@pytest.mark.slow
@isolated
def test_a_damaged_engine_is_one_error_that_names_it(tmp_path, lookup):
    lookup.write_bytes(lookup.read_bytes()[:-100])
    np.save(tmp_path / "a.npy", np.array([1]))
    assert re.match(r"cannot load 'lookup': .*cut short", refuse("serve", lookup, "--port", 0))
    assert re.match(r"cannot load .*cut short", refuse("batch", lookup, tmp_path, "-o", tmp_path.parent / "out"))
    wait_until(lambda: not processes(RAY_PROCESS), 30)


@isolated
def test_mistakes_are_refused_before_ray_starts(tmp_path, lookup):
    """Isolated all the same, since a fault here would start it."""
    assert "ENGINE" in refuse("serve", code=2)
    assert "max_queue must be over 0" in refuse("serve", lookup, "--max-queue=0", code=2)
    assert "HOST:PORT" in refuse("serve", lookup, "--address=auto", code=2)
    assert "named 'lookup'" in refuse("serve", lookup, lookup, code=2)
    assert "No such file" in refuse("serve", tmp_path / "absent.engine")
    assert "RAY_AUTH_TOKEN" in refuse("serve", lookup, "--address=127.0.0.1:6379")
    assert "RAY_AUTH_TOKEN" in refuse("node", "--ip=127.0.0.1")
    assert "outside it" in refuse("batch", lookup, tmp_path, "-o", tmp_path / "out", code=2)

    assert "needs Python" in refuse("serve", lookup, env=os.environ | {"BURNISH_PYTHON": str(tmp_path / "absent")})
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    without_packages = os.environ | {"BURNISH_PYTHON": str(python)}
    assert "pip install '.[serve]'" in refuse("serve", lookup, env=without_packages)
    (tmp_path / "numpy").symlink_to(Path(np.__file__).parent)
    assert "serve extra" in refuse("serve", lookup, env=without_packages | {"PYTHONPATH": str(tmp_path)})
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -I "$@"\n')
    assert "pip install '.[serve]'" in refuse("serve", lookup, env=without_packages)

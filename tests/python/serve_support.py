"""Models and clients for the serving tests, and the network namespace that any test that starts Ray must be in."""

import contextlib
import functools
import ipaddress
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from onnx import TensorProto, helper, numpy_helper
from tritonclient.utils import np_to_triton_dtype

import burnish

ROOT = Path(__file__).parents[2]
ISOLATED = ROOT / "scripts/isolated"
TABLE = np.arange(4000, dtype=np.float32).reshape(1000, 4)


def make_engine(nodes, inputs, outputs, weights=None, **options):
    """`inputs` maps names to (type, shape), and `outputs` lists names."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return burnish.build(model, **{"device": "cpu", "progress": False} | options)


def lookup_engine(**options):
    """`y = TABLE[ids]`, so that an answer shows whose request it is for."""
    node = helper.make_node("Gather", ["table", "ids"], ["y"])
    return make_engine([node], {"ids": (TensorProto.INT64, ["batch", "length"])}, ["y"], {"table": TABLE}, **options)


def bytes_of(engine):
    return np.frombuffer(burnish._core.serialize(engine), np.uint8)


def tensor(name, array, binary=True):
    given = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return given.set_data_from_numpy(array, binary_data=binary)


def look_up(client, ids, **options):
    return client.infer("lookup", [tensor("ids", np.asarray(ids))], **options).as_numpy("y")


def metric(address, name):
    """The sum over the labels that `name` leaves open."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics") as response:
        lines = response.read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return result


def shell(*command):
    environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin"}
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True, env=environment).stdout


def isolated(test):
    """Runs the test in a pytest of its own, where the only network is loopback and no process outlives it."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        if os.environ.get("BURNISH_TEST_IS_ISOLATED"):
            assert shell("ip", "route") == "" and shell("ip", "-6", "route", "show", "default") == ""
            return test(*arguments, **fixtures)
        probe = subprocess.run([ISOLATED, "true"], capture_output=True, text=True, check=False)
        if probe.returncode != 0:
            pytest.skip(f"Ray is only started in a network namespace, and none can be made: {probe.stderr.strip()}")
        name = f"{test.__code__.co_filename}::{test.__name__}"
        # The paths of Ray's sockets must be short.
        with tempfile.TemporaryDirectory(dir="/tmp") as home:
            environment = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "PYTEST_"))}
            environment |= {"BURNISH_TEST_IS_ISOLATED": "1", "HOME": home, "RAY_TMPDIR": home}
            # Each of Ray's processes would compile it from source, and its agents have only 15 s to start.
            environment.pop("PYTHONDONTWRITEBYTECODE", None)
            options = ["-q", "-rP", "--tb=short", "-m", "", "-p", "no:cacheprovider", f"--basetemp={home}/pytest"]
            command = [ISOLATED, "timeout", "-s", "KILL", "900", sys.executable, "-m", "pytest", *options, name]
            result = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
        print(result.stdout, result.stderr)
        assert result.returncode == 0 and "1 passed" in result.stdout

    return run


def attempts_to_leave(process="self"):
    """How often anything in a process's network namespace tried an address that has no route, as the kernel counts.

    Datagrams that nothing received count too, since a name is often looked up through a resolver on loopback.
    """
    rows = [line.split() for line in Path(f"/proc/{process}/net/snmp").read_text().splitlines()]
    counts = {}
    for names, values in zip(rows[::2], rows[1::2], strict=True):
        counts |= {names[0][:-1] + name: value for name, value in zip(names[1:], values[1:], strict=True)}
    if (ipv6 := Path(f"/proc/{process}/net/snmp6")).exists():
        counts |= dict(line.split() for line in ipv6.read_text().splitlines())
    return sum(int(counts.get(name, 0)) for name in ("IpOutNoRoutes", "Ip6OutNoRoutes", "UdpNoPorts", "Udp6NoPorts"))


def listeners():
    """The (address, port) of each TCP and UDP socket that `ss` shows to be listening."""
    found = []
    for line in shell("ss", "--listening", "--tcp", "--udp", "--numeric", "--no-header").splitlines():
        host, _, port = line.split()[4].rpartition(":")
        address = ipaddress.ip_address(host.strip("[]").replace("*", "::"))
        found.append((getattr(address, "ipv4_mapped", None) or address, int(port)))
    return found


def processes(pattern):
    """The ids of those in this namespace whose command line matches."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if re.search(pattern, file.read_text().replace("\0", " ")):
                found.append(int(file.parent.name))
    return found


@contextlib.contextmanager
def background(command, ready, **options):
    """Gives the process, and the match of `ready` in what it prints. It gets SIGTERM in the end."""
    assert os.environ.get("BURNISH_TEST_IS_ISOLATED")
    with tempfile.NamedTemporaryFile("a") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)

        def announcement():
            assert process.poll() is None
            return re.search(ready, Path(log.name).read_text())

        try:
            yield process, wait_until(announcement, 300)
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait(120)
            print(Path(log.name).read_text())


@contextlib.contextmanager
def serving(*arguments):
    """Gives the address of a `burnish serve`, which must then stop cleanly."""
    with background(["burnish", "serve", "--port", 0, *arguments], r"serving at http://(\S+),") as (process, match):
        yield match[1]
    assert process.returncode == 0

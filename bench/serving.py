"""Measures what serving adds to an engine's latency: scripts/isolated python -m bench.serving [--device cuda].

The models do next to no work, so that the difference is not lost in their own time.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import tritonclient.http as triton

import burnish

SHAPES = {"small": (1, 4, 2, 2), "image": (1, 3, 224, 224)}
CLIENTS = 16


def make_engine(shape: Sequence[int], device: str) -> burnish.Engine:
    network = burnish.Network()
    network.mark_output(network.global_pool(network.input("x", ["batch", *shape[1:]]), "average"), "y")
    return burnish.build(network, device=device, progress=False)


@contextlib.contextmanager
def serving(paths: Sequence[Path], device: str) -> Iterator[str]:
    command = [sys.executable, "-m", "burnish.serve", "serve", *map(str, paths), "--port=0", f"--device={device}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr or ():
                if address := re.match(r"serving at http://(\S+),", line):
                    # A full pipe would stop the server.
                    threading.Thread(target=sys.stderr.writelines, args=[server.stderr], daemon=True).start()
                    yield address[1]
                    return
                print(line, end="", file=sys.stderr)
            sys.exit("the server did not start")
        finally:
            server.terminate()
            server.wait()


def milliseconds(call: Callable[[], object], seconds: float) -> np.ndarray:
    for _ in range(20):
        call()
    times = [time.perf_counter()]
    while times[-1] < times[0] + seconds:
        call()
        times.append(time.perf_counter())
    return np.diff(times) * 1e3


def time_requests(address: str, name: str, x: np.ndarray, expected: np.ndarray, seconds: float) -> np.ndarray:
    with triton.InferenceServerClient(address) as client:

        def request() -> np.ndarray:
            given = triton.InferInput("x", list(x.shape), "FP32").set_data_from_numpy(x)
            return client.infer(name, [given]).as_numpy("y")

        np.testing.assert_allclose(request(), expected, rtol=1e-4)
        return milliseconds(request, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=5, help="for each figure")
    options = parser.parse_args()

    before = os.getloadavg()[0]
    engines = {name: make_engine(shape, options.device) for name, shape in SHAPES.items()}
    with tempfile.TemporaryDirectory() as folder:
        for name, engine in engines.items():
            engine.save(Path(folder, name))
        with serving([Path(folder, name) for name in engines], options.device) as address:
            print(f"| Input, bytes | Direct, ms | Served, ms | Served p99, ms | Requests/s, {CLIENTS} clients |")
            print("|--:|--:|--:|--:|--:|")
            for name, engine in engines.items():
                x = np.random.default_rng(0).random(SHAPES[name], np.float32)
                direct = np.median(milliseconds(partial(engine, x), options.seconds))
                client = partial(time_requests, address, name, x, engine(x), options.seconds)
                median, tail = np.percentile(client(), [50, 99])
                with ThreadPoolExecutor(CLIENTS) as pool:
                    rate = sum(1e3 / times.result().mean() for times in [pool.submit(client) for _ in range(CLIENTS)])
                print(f"| {x.nbytes:,} | {direct:.3f} | {median:.2f} | {tail:.2f} | {rate:,.0f} |", flush=True)
    print(f"\n{engine.device_name}, {os.cpu_count()} cores; the load average was {before:.1f} at the start")


if __name__ == "__main__":
    main()

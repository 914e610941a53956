"""Measures how long Ctrl-C can go unheard: the longest CPU time between two runs of Python's signal handlers."""

import argparse
import itertools
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

import burnish

T = TypeVar("T")


def watch(name: str, work: Callable[[], T]) -> T:
    heard = [time.process_time()]
    signal.signal(signal.SIGALRM, lambda *_: heard.append(time.process_time()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        heard.append(time.process_time())
        longest = max(later - earlier for earlier, later in itertools.pairwise(heard))
        print(f"| {name} | {heard[-1] - heard[0]:.1f} | {longest:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("OMP_NUM_THREADS=1 python -m bench.interrupts", description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX classifier of 224x224 images, with a dynamic batch")
    model = parser.parse_args().model
    images = np.random.default_rng(0).standard_normal((8, 3, 224, 224), np.float32)
    print("| Work | CPU-seconds | Longest wait |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "saved")
        engine = watch("Build", lambda: burnish.build(model, device="cpu", progress=False))
        watch("Save", lambda: engine.save(saved))
        watch("Load", lambda: burnish.load(saved, device="cpu", progress=False))
        watch(
            "Calibrate",
            lambda: burnish.build(
                model, device="cpu", precision="int8", calibration=images, tolerance=np.inf, progress=False
            ),
        )
        watch("Compare", lambda: burnish.compare(model, engine, images))
        watch("Prune", lambda: burnish.prune(model, saved, share=0.3, calibration=images, progress=False))


if __name__ == "__main__":
    main()

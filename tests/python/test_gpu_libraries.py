"""A saved engine of generated kernels needs nothing of NVIDIA's but the driver."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cli_support import random, save_classifier

import burnish

PROGRAM = """
import numpy as np, burnish
engine = burnish.load("model.engine", device="cuda", replan=False)
np.save("y.npy", engine(np.load("x.npy")))
print(open("/proc/self/maps").read())
"""


@pytest.mark.gpu
def test_a_saved_engine_runs_with_the_driver_alone(tmp_path):
    model, x = save_classifier(tmp_path / "model.onnx"), random(2, 3, 8, 8)
    engine = burnish.build(model, device="cuda", precision="fp16", shapes={"x": x.shape}, progress=False)
    assert not [step.tactic for step in engine.profile(x) if re.search("cudnn|cublas", step.tactic)]
    engine.save(tmp_path / "model.engine")
    np.save(tmp_path / "x.npy", x)

    environment = os.environ | {
        "PYTHONPATH": str(Path(burnish.__file__).parents[1]),
        "BURNISH_CACHE_DIR": str(tmp_path / "empty"),
    }
    mapped = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, text=True)
    # Burnish never unloads a library, so one that is not mapped at the end never was.
    assert set(re.findall(r"/lib(cuda\b|nvrtc|cudnn|cublas)", mapped)) == {"cuda"}
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), engine(x))

"""A saved engine of generated kernels needs nothing of NVIDIA's but the driver."""

import os
import re

import numpy as np
import pytest
from cli_support import random, run_python, save_classifier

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

    mapped = run_python(PROGRAM, cwd=tmp_path, env=os.environ | {"BURNISH_CACHE_DIR": str(tmp_path / "empty")})
    # Burnish never unloads a library, so one that is not mapped at the end never was.
    assert set(re.findall(r"/lib(cuda\b|nvrtc|cudnn|cublas)", mapped)) == {"cuda"}
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), engine(x))

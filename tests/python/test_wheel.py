"""The wheel that `make wheel` left in dist/, installed and used away from the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from cli_support import output_of, random, save_classifier
from serve_support import TABLE, background, isolated, look_up, lookup_engine, triton

import burnish

pytestmark = pytest.mark.wheel

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
# All that the wheel may take from the system.
SYSTEM_LIBRARY = r"(libc|libm|libmvec|libdl|libpthread|librt|libgcc_s|libstdc\+\+|libz|libgomp)\.so"

MAIN_JOB = """
import numpy as np, burnish
burnish.build("model.onnx", progress=False).save("python.engine")
np.save("python.npy", burnish.load("python.engine")(np.load("x.npy")))
"""

BESIDE_OTHERS = """
import {}
x = torch.from_numpy(numpy.load("x.npy"))
(expected,) = onnxruntime.InferenceSession("model.onnx").run(None, dict(x=x.numpy()))
engine = burnish.build(onnx.load("model.onnx"), device="cpu", progress=False)
torch.testing.assert_close(engine(x), torch.from_numpy(expected))
torch.testing.assert_close(torch.conv2d(torch.ones(2, 8, 32, 32), torch.ones(8, 8, 3, 3)).mean().item(), 72.0)
print(open("/proc/self/maps").read())
"""


@pytest.fixture(scope="module")
def wheel():
    (found,) = ROOT.glob("dist/*.whl")
    return found


@pytest.fixture(autouse=True)
def away(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    save_classifier("model.onnx")
    np.save("x.npy", random(2, 3, 8, 8))


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    """A new one, with only the wheel and what it asks for."""
    folder = tmp_path_factory.mktemp("wheel") / "environment"
    output_of(UV, "venv", "--python", sys.executable, folder)
    output_of(UV, "pip", "install", "--python", folder, wheel)
    return folder


@pytest.fixture
def layered(wheel, tmp_path, monkeypatch):
    """The wheel alone, in a folder ahead of the tests' own environment, which has PyTorch and Ray."""
    folder = tmp_path / "layer"
    output_of(UV, "pip", "install", "--python", sys.executable, "--no-deps", "--target", folder, wheel)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    return folder


def test_is_small_and_knows_nothing_of_this_machine(wheel):
    assert wheel.stat().st_size <= 50e6
    with zipfile.ZipFile(wheel) as archive:
        assert {"burnish/py.typed", "burnish/_core.pyi"} <= set(archive.namelist())
        assert not [name for name in archive.namelist() if re.search("libgomp|libcu|libnv", name)]
        for name in archive.namelist():
            content = archive.read(name)
            for path in (
                ROOT / "src",
                ROOT / "build",
                Path(sys.prefix).resolve(),
                "/usr/local/cuda-",
                "/usr/local/cuda/lib",
            ):
                assert os.fsencode(path) not in content, name


def test_brings_its_own_libraries(environment):
    (package,) = environment.glob("lib/*/site-packages/burnish")
    for file in (package / "bin/burnish", *package.glob("*.so")):
        for name, path in re.findall(r"(\S+) => (\S+)", output_of("ldd", file)):
            assert path.startswith(str(environment)) or re.match(SYSTEM_LIBRARY, name), f"{file} needs {name}"


def test_does_the_main_job(environment):
    output_of(environment / "bin/python", "-c", MAIN_JOB)
    output_of(environment / "bin/burnish", "build", "model.onnx", "-o", "command.engine")
    output_of(environment / "bin/burnish", "run", "command.engine", "--input", "x.npy", "--output", "command.npy")
    expected = burnish.build("model.onnx", progress=False)(np.load("x.npy"))
    for result in ("python.npy", "command.npy"):
        np.testing.assert_allclose(np.load(result), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "order", ["burnish, numpy, torch, onnx, onnxruntime", "onnxruntime, onnx, torch, numpy, burnish"]
)
def test_shares_a_process_and_one_openmp(layered, order):
    mapped = set(re.findall(r"/\S+", output_of(sys.executable, "-c", BESIDE_OTHERS.format(order))))
    assert str(layered / "burnish/libburnish.so") in mapped
    assert len([path for path in mapped if "libgomp" in path]) == 1


def test_the_command_passes_on_where_nvidias_wheels_are(layered):
    # `serve` hands its environment over to whatever is named as Python.
    Path("show").write_text('#!/bin/sh\necho "$BURNISH_LIBRARY_PATH"')
    Path("show").chmod(0o755)
    shown = subprocess.check_output([layered / "bin/burnish", "serve"], env=os.environ | {"BURNISH_PYTHON": "./show"})
    assert [file for folder in shown.decode().split(":") for file in Path(folder).glob("libnvrtc.so.*")]


@isolated
def test_serves(layered):
    lookup_engine().save("lookup.engine")
    command = [layered / "bin/burnish", "serve", "lookup.engine", "--port", 0, "--device", "cpu"]
    with background(command, r"serving at http://(\S+),") as (process, match):
        np.testing.assert_array_equal(look_up(triton.InferenceServerClient(match[1]), [[7]]), TABLE[[[7]]])
        assert str(layered / "burnish/libburnish.so") in Path(f"/proc/{process.pid}/maps").read_text()

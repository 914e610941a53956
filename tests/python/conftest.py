import ctypes
import functools
import os
import sys
from pathlib import Path

import pytest

import burnish


@functools.cache
def has_gpu():
    """Asks the driver, so that a fault in Burnish cannot turn GPU tests into skips."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        if os.environ.get("BURNISH_REQUIRE_GPU") == "1":
            pytest.fail("BURNISH_REQUIRE_GPU=1, but there is no GPU", pytrace=False)
        pytest.skip("no GPU")


@pytest.fixture(scope="session", autouse=True)
def cache_directory(tmp_path_factory):
    """Keeps the tests out of the user's caches, unless they name a folder."""
    with pytest.MonkeyPatch.context() as patch:
        if "BURNISH_CACHE_DIR" not in os.environ:
            patch.setenv("BURNISH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield Path(os.environ["BURNISH_CACHE_DIR"])


@pytest.fixture(scope="session", autouse=True)
def programs():
    """The folder of `burnish` and the examples' programs, from the same build as the package. It leads PATH, and
    the package leads PYTHONPATH."""
    folder = Path(burnish.__file__).parents[2] / "bin"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(Path(burnish.__file__).parents[1]), prepend=os.pathsep)
        yield folder


@pytest.fixture(autouse=True)
def torch_seed():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def shared():
    """The folder of real models and photos that may lie beside the checkout."""
    folder = Path(__file__).parents[3] / "shared"
    if not (folder / "models").is_dir():
        pytest.skip("there are no models in ../shared")
    return folder

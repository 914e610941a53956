"""Files that are meant to do harm. What fuzzing finds goes in the C++ tests, which run under sanitizers."""

import os
import pickle
import struct
import zipfile

import hostile_files
import numpy as np
import pytest
import torch
from cli_support import call, refuse, run, save_array, save_identity, succeed
from hostile_files import FILES, counted, model, npy

import burnish
from burnish.serve._arrays import read_npy, read_npz
from burnish.torch import ConvertedModule, convert


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit_is_refused(name, tmp_path):
    error = refuse(*hostile_files.arguments(name, tmp_path))
    assert FILES[name][1] in error
    assert len(error) < 10_000


def test_the_allowance_can_be_set(tmp_path, monkeypatch):
    (path := tmp_path / "count.onnx").write_bytes(counted(1e6))
    burnish.build(path, device="cpu")
    monkeypatch.setenv("BURNISH_ALLOWANCE_MIB", "4")
    with pytest.raises(burnish.Error, match=r"Range node 'r0'.*limit of 4 MiB.*BURNISH_ALLOWANCE_MIB"):
        burnish.build(path, device="cpu")


@pytest.mark.parametrize("size", ["s = Identity(side)", "n = Shape(x) s = Concat<axis = 0>(n, n)"])
def test_what_is_too_costly_to_fold_is_computed_when_it_runs(size, tmp_path, monkeypatch):
    body = f"{size} a = Expand(one, s) b = MatMul(a, a) c = MatMul(x, b) y = Relu(c)"
    (path := tmp_path / "m.onnx").write_bytes(model(body, "int64[2] side = {200, 200}, float one = {1}", x="float[n]"))
    x, steps = np.ones(200, np.float32), []
    for allowance in ("768", "1"):
        monkeypatch.setenv("BURNISH_ALLOWANCE_MIB", allowance)
        engine = burnish.build(path, device="cpu", shapes={"x": (200,)})
        assert engine(x).tolist() == [40_000] * 200
        steps.append(len(engine.profile(x)))
    assert steps[0] < steps[1]


def test_an_error_may_quote_bytes_that_are_not_text(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(model("y = Neg(x)").replace(b"Neg", b"N\xff\xfe"))
    with pytest.raises(burnish.Error, match="unsupported operator N"):
        burnish.build(path, device="cpu")


def test_a_zip_bomb_is_refused_unread(tmp_path):
    np.savez_compressed(path := tmp_path / "x.npz", x=np.zeros(1000))
    assert read_npz(path)["x"].shape == (1000,)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 4_000_000_000)
    path.write_bytes(data)
    with pytest.raises(burnish.Error, match="unpacks to 4000000000 bytes"):
        read_npz(path)


@pytest.mark.parametrize("data", [npy((10**8, 10**8)), npy((10**4, 10**4)), b"\x93NUMPY\1\0\1\0(", b""])
def test_a_damaged_array_in_a_folder_is_an_error(data, tmp_path):
    (tmp_path / "x.npy").write_bytes(data)
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("x.npy", data)
    for read, name in [(read_npy, "x.npy"), (read_npz, "x.npz"), (read_npz, "x.npy")]:
        with pytest.raises(burnish.Error, match=f"cannot read '{name}'"):
            read(tmp_path / name)


class Canary:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_loading_never_unpickles(tmp_path):
    canary = Canary(tmp_path / "unpickled")
    good = save_identity(tmp_path / "good.onnx", [1])
    engine = burnish.build(good, device="cpu")
    torch.save(canary, tmp_path / "zipped.pt")
    torch.save(canary, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    (tmp_path / "plain.pt").write_bytes(pickle.dumps(canary))
    np.save(tmp_path / "objects.npy", np.array([canary]))
    np.savez(tmp_path / "objects.npz", x=np.array([canary]))
    readers = [
        burnish.load,
        burnish.build,
        lambda path: burnish.build(good, path),
        lambda path: convert(path, [torch.zeros(1)]),
        engine.refit,
        read_npy,
        read_npz,
    ]
    for name in ("zipped.pt", "old.pt", "plain.pt", "objects.npy", "objects.npz"):
        for read in readers:
            with pytest.raises(burnish.Error):
                read(tmp_path / name)
        assert call("run", good, "--device=cpu", "--input", tmp_path / name).returncode != 0

    import burnish.taco as _  # noqa: F401

    state = torch.frombuffer(bytearray((tmp_path / "zipped.pt").read_bytes()), dtype=torch.uint8)
    with pytest.raises(pickle.UnpicklingError, match="Weights only"):
        torch.ops.burnish.run(state, [])
    assert not canary.path.exists()

    pickle.loads((tmp_path / "plain.pt").read_bytes())
    assert canary.path.exists()


def test_an_engine_loads_without_its_plans(tmp_path, device):
    (tmp_path / "m.onnx").write_bytes(model("y = Neg(x)"))
    path, x = tmp_path / "m.engine", np.array([1, -2], np.float32)
    burnish.build(tmp_path / "m.onnx", device=device).save(path)
    assert burnish.load(path, device=device, discard_plans=True)(x).tolist() == [-1, 2]
    with pytest.raises(burnish.Error, match="cannot be discarded"):
        burnish.load(path, device=device, discard_plans=True, replan=False)

    options = ["--input", save_array(tmp_path / "x.npy", x), "--device", device]
    assert run(path, *options, "--discard-plans")["y"].tolist() == [-1, 2]
    assert "--no-replan" in refuse("run", path, *options, "--discard-plans", "--no-replan", code=2)
    assert "is a model" in refuse("run", tmp_path / "m.onnx", *options, "--discard-plans", code=2)
    succeed("build", path, "--device=cpu", "--discard-plans", "-o", path)
    assert b"\x7fELF" not in path.read_bytes()


def test_a_converted_module_loads_without_its_plans():
    module = ConvertedModule(discard_plans=True)
    module.load_state_dict(convert(torch.nn.ReLU(), [torch.zeros(2)], device="cpu").state_dict())
    assert module(torch.tensor([-1.0, 2.0])).tolist() == [0, 2]

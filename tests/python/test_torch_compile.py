"""The backend for `torch.compile`."""

import os
import re
from pathlib import Path

import pytest
import torch
from cli_support import run_python
from torch import nn
from torch_support import Classifier, assert_matches, cube

import burnish.torch  # noqa: F401  (registers the backend)

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()


@pytest.fixture
def builds():
    """Counts conversions, by their progress."""
    seen = []
    return seen, {"progress": lambda stage, done, total: (stage, done) == ("exporting", 0) and seen.append(stage)}


@torch.no_grad()
def test_compile_follows_shapes_and_weights(device, builds):
    seen, options = builds
    module = Classifier().eval().to(device)
    compiled = torch.compile(module, backend="burnish", options=options)
    for batch in (2, 2, 3, 4, 7):
        assert_matches(compiled, module, torch.randn(batch, 3, 8, 8, device=device))
    assert len(seen) == 2
    module.load_state_dict(Classifier().state_dict())
    assert_matches(compiled, module, torch.randn(7, 3, 8, 8, device=device))
    other = Classifier().eval().to(device)
    assert_matches(torch.compile(other, backend="burnish", options=options), other, torch.randn(7, 3, 8, 8).to(device))
    assert len(seen) == 4


def test_compile_with_breaks_fallback_and_changed_inputs(caplog):
    def function(x, total):
        y = cube(x * 2).relu()
        if y.sum() > 0:
            total += y
        return y + 1

    x, found, expected = torch.rand(3), torch.ones(3), torch.ones(3)
    torch.testing.assert_close(torch.compile(function, backend="burnish")(x, found), function(x, expected))
    torch.testing.assert_close(found, expected)
    assert "burnish_test.cube" in caplog.text
    assert "writes into its inputs" in caplog.text


def test_compile_refuses_training_and_bad_options():
    module, x = nn.Sequential(nn.Linear(3, 3), nn.ReLU()), torch.randn(2, 3)
    y = torch.compile(module, backend="burnish")(x)
    torch.testing.assert_close(y, module(x))
    with pytest.raises(RuntimeError, match="is for inference"):
        y.sum().backward()
    for options, message in (({"fp16": True}, "does not take fp16"), ({"precision": "fp17"}, "fp17")):
        torch.compiler.reset()
        with pytest.raises(RuntimeError, match=message):
            torch.compile(module, backend="burnish", options=options)(x)


def test_the_compile_example_through_the_entry_point(tmp_path, monkeypatch):
    declared = re.search(r'torch_dynamo_backends]\nburnish = "(.*)"', (ROOT / "pyproject.toml").read_text())
    metadata = tmp_path / "burnish-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: burnish\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[torch_dynamo_backends]\nburnish = {declared[1]}\n")
    example = (ROOT / "examples" / "torch_compile.py").read_text().replace("import burnish.torch", "")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert "Matches" in run_python(example, cwd=tmp_path)

"""Drives the `burnish` program as a user would, on small models made here."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


def call(*arguments, **options):
    return subprocess.run(["burnish", *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def succeed(*arguments, **options):
    return output_of("burnish", *arguments, **options)


def refuse(*arguments, code=1, **options):
    """Returns the one error that the command gives."""
    result = call(*arguments, **options)
    assert result.returncode == code, result.stderr
    assert result.stdout == ""
    assert result.stderr.count("burnish: error: ") == 1, result.stderr
    return result.stderr.partition("burnish: error: ")[2]


def run(model, *arguments):
    """Returns the outputs by name."""
    target = Path(model).with_suffix(".npz")
    succeed("run", model, *arguments, "--output", target)
    with np.load(target) as outputs:
        return dict(outputs)


def save_array(path, array):
    np.save(path, array)
    return path


def save_model(path, nodes, inputs, outputs, weights=None, dtype=np.float32):
    """`inputs` and `outputs` map names to shapes."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, element, shape) for name, shape in outputs.items()],
        [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", 17), *(helper.make_opsetid(name, 1) for name in {n.domain for n in nodes} - {""})]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def save_identity(path, shape, dtype=np.float32):
    """A model that hands back its input `x` as `y`, and so shows what was read."""
    return save_model(path, [helper.make_node("Identity", ["x"], ["y"])], {"x": shape}, {"y": shape}, dtype=dtype)


def save_classifier(path, names=("conv", "relu", "pool", "flatten", "classify")):
    """Takes `x` of [batch, 3, 8, 8] to `scores` of [batch, 6], through layers with these names."""
    conv, relu, pool, flatten, classify = names
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["features"], name=conv, pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["features"], ["active"], name=relu),
        helper.make_node("GlobalAveragePool", ["active"], ["pooled"], name=pool),
        helper.make_node("Flatten", ["pooled"], ["flat"], name=flatten),
        helper.make_node("Gemm", ["flat", "fc"], ["scores"], name=classify),
    ]
    weights = {"w": random(8, 3, 3, 3), "b": random(8), "fc": random(8, 6)}
    return save_model(path, nodes, {"x": ["batch", 3, 8, 8]}, {"scores": ["batch", 6]}, weights)


def random(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def output_of(*command, **options):
    """Runs any program, which must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def run_python(code, **options):
    return output_of(sys.executable, "-c", code, **options)


def run_example(name, *arguments, **options):
    """Runs a script from examples/, and returns what it prints."""
    script = Path(__file__).parents[2] / "examples" / name
    return output_of(sys.executable if script.suffix == ".py" else "sh", script, *arguments, **options)

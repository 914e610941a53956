"""Small files that ask for too much, each past one of the limits in docs/limits.md.

Run with `burnish` on PATH, this prints the processor time and memory that each refusal takes.
"""

import io
import os
import struct
import subprocess
import tempfile
import zlib
from pathlib import Path

import numpy as np
import onnx
from caffe_support import field, inputs, layer
from PIL import Image

HEADER = '<ir_version: 10, opset_import: ["": 20, "my": 1]>'
ALLOWANCE = "past the limit of 768 MiB"


def model(body, constants="", functions="", x="float[2]"):
    parsed = onnx.parser.parse_model(f"{HEADER} g ({x} x) => (float y) <{constants}> {{ {body} }} {functions}")
    parsed.graph.output[0].ClearField("type")
    return parsed.SerializeToString()


def calls(depth, body):
    """Each function is `body`, in which F stands for the one before."""
    bodies = ["y = Neg(x)", *(body.replace("F", f"my.F{level}") for level in range(depth))]
    functions = (
        f'<domain: "my", opset_import: ["": 20, "my": 1]> F{i} (x) => (y) {{ {b} }}' for i, b in enumerate(bodies)
    )
    return model(f"y = my.F{depth}(x)", functions=" ".join(functions))


def nested_loops(depth):
    body = f"s{depth}_next = Neg(s{depth})"
    for level in range(depth, 0, -1):
        result, state = (f"s{level - 1}_next", f"s{level - 1}") if level > 1 else ("y", "x")
        ports = f"(int64 i{level}, bool c{level}, float[2] s{level}) => (bool c{level}, float[2] s{level}_next)"
        body = f'{result} = Loop(steps, "", {state}) <body = g {ports} {{ {body} }}>'
    return model(body, "int64 steps = {60}")


def nested_graphs(depth):
    """Written as bytes, since protobuf cannot hold this."""
    graph = b""
    for _ in range(depth):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    return b"\x08\x0a" + field(7, graph) + field(8, b"\x10\x14")


def counted(count, copies=1):
    ranges = " ".join(f"r{i} = Range(zero, count, one)" for i in range(copies))
    body = f"{ranges} y = Sum({', '.join(f'r{i}' for i in range(copies))})"
    return model(body, f"float zero = {{0}}, float count = {{{count}}}, float one = {{1}}")


def doubled(times):
    joins = " ".join(f"a{i + 1} = Concat<axis = 0>(a{i}, a{i})" for i in range(times))
    return model(f"{joins} n = ReduceMax(a{times}) y = Reshape(x, n)", "int64[1] a0 = {2}")


def prototxt(*layers, shape=(1, 3, 8, 8)):
    return (inputs(x=shape) + "".join(layers)).encode()


def wide_layers(count):
    settings = "inner_product_param { num_output: 10000 }"
    return [layer("InnerProduct", settings, f"y{i - 1}" if i else "x", f"y{i}") for i in range(count)]


def npy(shape):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


def png(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(100))) + chunk(b"IEND", b"")


def jpeg(side=8, repeats=1):
    """Progressive, with that size in its header, and its last scan repeated."""
    Image.new("L", (8, 8)).save(file := io.BytesIO(), "JPEG", progressive=True)
    data = file.getvalue()
    size, scan = data.index(b"\xff\xc2") + 5, data.rindex(b"\xff\xda")
    return data[:size] + struct.pack(">HH", side, side) + data[size + 4 : scan] + data[scan:-2] * repeats + data[-2:]


#: What makes each file, and part of its error.
FILES = {
    "constant_past_2^48.onnx": (
        lambda: model("y = ConstantOfShape(s)", "int64[2] s = {100000000, 100000000}"),
        "too many elements",
    ),
    "constant_of_16_GB.onnx": (lambda: counted(2e9), ALLOWANCE),
    "many_constants.onnx": (lambda: counted(1e7, copies=100), ALLOWANCE),
    "doubling_constant.onnx": (lambda: doubled(40), ALLOWANCE),
    "folded_product.onnx": (
        lambda: model(
            "a = ConstantOfShape(s) b = MatMul(a, a) c = ReduceMax<keepdims = 0>(b) y = Range(c, c, c)",
            "int64[2] s = {4000, 4000}",
        ),
        ALLOWANCE,
    ),
    "many_pieces.onnx": (
        lambda: model("s = SplitToSequence(x) y = SequenceAt(s, i)", "int64 i = {0}", x="float[10000000]"),
        ALLOWANCE,
    ),
    "many_axes.onnx": (lambda: model("y = Neg(x)", x=f"float[{','.join('1' * 65)}]"), "65 axes"),
    "doubling_functions.onnx": (lambda: calls(60, "t = F(x) y = F(t)"), "more than 1000000 nodes"),
    "many_calls.onnx": (lambda: calls(17, "t = F(x) y = F(t)"), ALLOWANCE),
    "nested_functions.onnx": (lambda: calls(1000, "y = F(x)"), "more than 100 deep"),
    "nested_loops.onnx": (lambda: nested_loops(25), ALLOWANCE),
    "nested_graphs.onnx": (lambda: nested_graphs(2000), "over 30 deep"),
    "nested_fields.prototxt": (lambda: b"layer {" + b"a {" * 30000, "too deep"),
    "random_weights.prototxt": (lambda: prototxt(*wide_layers(20)), "over 2 GB"),
    "prior_boxes.prototxt": (
        lambda: prototxt(layer("PriorBox", "prior_box_param { min_size: 1 }", "x x"), shape=(1, 1, 30000, 30000)),
        ALLOWANCE,
    ),
    "count.wts": (lambda: b"1\nw 9000000000000000000 00000000\n", "but its line has 1"),
    "shape.npy": (lambda: npy((10**6, 10**6)), "cut short"),
    "size.png": (lambda: png(100_000), "500 megapixels"),
    "empty.png": (lambda: png(22_000), "cannot be decoded"),
    "size.jpg": (lambda: jpeg(side=65_000), "500 megapixels"),
    "scans.jpg": (lambda: jpeg(repeats=1000), "500 scans"),
}


def arguments(name, folder):
    """Writes the file, and gives the arguments with which `burnish` reads it."""
    path, good = folder / name, folder / "good.onnx"
    path.write_bytes(FILES[name][0]())
    if path.suffix in (".onnx", ".prototxt"):
        return ["bench", path, "--device=cpu"]
    good.write_bytes(model("y = Neg(x)", x="float[1,3,8,8]"))
    if path.suffix == ".wts":
        return ["bench", good, "--device=cpu", "--weights", path]
    return [
        "run",
        good,
        "--device=cpu",
        "--input",
        path,
        *([] if path.suffix == ".npy" else ["--preprocess=torchvision"]),
    ]


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, (_, cause) in FILES.items():
            with subprocess.Popen(["burnish", *arguments(name, Path(folder))], stderr=subprocess.PIPE) as process:
                error = process.stderr.read().decode()
                usage = os.wait4(process.pid, 0)[2]
            size, seconds = (Path(folder) / name).stat().st_size, usage.ru_utime + usage.ru_stime
            outcome = "refused" if cause in error else f"UNEXPECTED: {error[-300:]}"
            print(f"{name:26} {size:7} bytes {seconds:5.2f} s {usage.ru_maxrss / 1000:5.0f} MB  {outcome}")


if __name__ == "__main__":
    main()

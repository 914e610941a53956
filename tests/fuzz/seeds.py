"""Writes each fuzzer's first inputs into a folder of its name: the small models that the tests build, their engines,
ONNX's own node cases, and arrays and images of each kind."""

import argparse
import collections
import hashlib
import io
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import burnish

TESTS = Path(__file__).parents[1] / "python"
sys.path.insert(0, str(TESTS))

from caffe_support import blob, field  # noqa: E402
from onnx_cases import installed_cases  # noqa: E402

RECORDED = "caffe caffe_layers caffe_recurrent control_flow onnx_breadth onnx_indexing onnx_sampling precision_onnx"
LARGEST = 12_000
#: Of models with the same operators, only this many are kept.
ALIKE = 2


class Corpus:
    def __init__(self, folder):
        self.folder = folder
        self.seen = collections.Counter()

    def add(self, fuzzer, data, kind=None):
        if len(data) > LARGEST:
            return
        self.seen[fuzzer, kind] += 1
        if kind is None or self.seen[fuzzer, kind] <= ALIKE:
            (self.folder / fuzzer).mkdir(parents=True, exist_ok=True)
            (self.folder / fuzzer / hashlib.sha1(data).hexdigest()).write_bytes(data)

    def add_model(self, model):
        kind = frozenset(node.op_type for node in model.graph.node), len(model.graph.input)
        self.add("onnx", model.SerializeToString(), kind)
        return kind

    def add_engine(self, file, kind=None):
        end = 48 + struct.unpack_from("<Q", file, 16)[0]
        self.add("engine", field(1, file[48:end]) + field(2, file[end + -end % 64 :]), kind)


def record_tests(corpus):
    build = burnish.build

    def recording(model, weights=None, **options):
        kind = None
        if isinstance(model, onnx.ModelProto):
            kind = corpus.add_model(model)[0]
        elif str(model).endswith(".prototxt") and Path(model).is_file():
            text = field(1, Path(model).read_bytes()) + field(3, blob(np.ones((1, 3, 2, 2))))
            corpus.add("caffe", text)
            if isinstance(weights, Path) and weights.is_file():
                corpus.add("caffe", text + field(2, weights.read_bytes()))
        engine = build(model, weights, **options)
        with tempfile.TemporaryDirectory() as folder:
            engine.save(Path(folder) / "engine")
            corpus.add_engine((Path(folder) / "engine").read_bytes(), kind)
        return engine

    burnish.build = recording
    files = [str(TESTS / f"test_{name}.py") for name in RECORDED.split()]
    pytest.main(["-q", "-m", "not gpu and not slow", *files])


def with_constants(case, first):
    """The case's model, with its inputs from `first` on as initializers, so that the importer reads their values."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for port, array in zip(model.graph.input[first:], case.inputs[first:], strict=False):
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, port.name))
    del model.graph.input[first:]
    return model


def add_node_cases(corpus):
    for index, case in enumerate(case for case in installed_cases() if case.is_eligible()):
        model = with_constants(case, 1)
        if index % 2 and model.graph.input and model.graph.input[0].type.tensor_type.shape.dim:
            model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
        corpus.add_model(model)
        corpus.add_model(with_constants(case, 0))


def add_external_data(corpus):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]> g (float[2] x) => (float[2] y)'
        '<float[2] w = ["location": "data", "offset": "8", "length": "8"]> { y = Add(x, w) }'
    )
    corpus.add("onnx", model.SerializeToString())


def add_arrays(corpus):
    for dtype in ("<f2", ">f4", "<f8", "i1", ">i2", "<u4", "<i8", "?"):
        for array in (np.ones((), dtype), np.ones((2, 0), dtype), np.asfortranarray(np.ones((2, 3, 2), dtype))):
            for version in ((1, 0), (2, 0)):
                np.lib.format.write_array(file := io.BytesIO(), array, version)
                corpus.add("npy", file.getvalue())
    corpus.add("wts", b"2\nconv.weight 3 3f800000 bf800000 00000000\nconv.bias 1 7fc00000\n")
    corpus.add("wts", b"\xef\xbb\xbf# comment\r\n2\r\na 2  0x3F800000 0\r\nb 0")


def add_images(corpus):
    pixels = Image.fromarray(np.arange(9 * 7 * 3, dtype=np.uint8).reshape(9, 7, 3))
    exif = Image.Exif()
    exif[0x0112] = 6
    for kind, modes in (("JPEG", "RGB L CMYK"), ("PNG", "RGB RGBA L LA P 1")):
        for mode in modes.split():
            for options in ({}, {"exif": exif, "progressive": True}):
                pixels.convert(mode).save(file := io.BytesIO(), kind, **options)
                corpus.add("image", file.getvalue())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    corpus = Corpus(parser.parse_args().folder.absolute())
    old = (TESTS.parent / "data/format-1.engine").read_bytes()
    corpus.add("engine", old)
    corpus.add_engine(old)
    for add in (add_arrays, add_images, add_external_data, record_tests, add_node_cases):
        add(corpus)


if __name__ == "__main__":
    main()

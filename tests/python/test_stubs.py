"""`_core.pyi` against the compiled module."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

from burnish import _core

STUBS = Path(_core.__file__).with_name("_core.pyi")
# What stubtest says of anything that nanobind made, since its classes and functions are of its own types.
OF_NANOBIND = r"disjoint base|metaclass differs|is not a function|stub is a staticmethod|__init__ is inconsistent"


def test_stubtest_finds_nothing_missing(tmp_path):
    # Alone in its package, so that mypy does not go on to read PyTorch.
    (tmp_path / "stubs/burnish").mkdir(parents=True)
    (tmp_path / "stubs/burnish/__init__.pyi").touch()
    (tmp_path / "stubs/burnish/_core.pyi").symlink_to(STUBS)
    environment = os.environ | {"MYPYPATH": "stubs"}
    command = [sys.executable, "-m", "mypy.stubtest", "--concise", "burnish._core"]
    result = subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path, env=environment)
    assert result.stdout, result.stderr
    assert [line for line in result.stdout.splitlines() if not re.search(OF_NANOBIND, line)] == []


def functions(node, owner):
    for child in node.body:
        if isinstance(child, ast.ClassDef):
            yield from functions(child, getattr(owner, child.name))
        elif isinstance(child, ast.FunctionDef):
            yield child, getattr(owner, child.name)


def keywords(function):
    return [argument.arg for argument in function.args.args + function.args.kwonlyargs if argument.arg != "self"]


def test_every_keyword_in_the_stubs_is_taken():
    """stubtest cannot read the signatures of nanobind's functions."""
    compiled = [pair for pair in functions(ast.parse(STUBS.read_text()), _core) if hasattr(pair[1], "__nb_signature__")]
    assert compiled
    for stub, function in compiled:
        overloads = [re.findall(r"[( ](\w+):", text.rpartition("/")[2]) for text, *_ in function.__nb_signature__]
        assert keywords(stub) in overloads or re.fullmatch(r"__(?!init)\w+__", stub.name), stub.name

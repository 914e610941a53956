"""What `cmake --install` gives, used from outside the checkout."""

import re
import shutil
from pathlib import Path

import onnx
import pytest
from cli_support import output_of

ROOT = Path(__file__).parents[2]

PROGRAM = """
#include <iostream>

int main(int, char** argv) {
  using namespace burnish;
  float numbers[] = {-1, 2};
  Context context(Engine::load(argv[1]));
  const Tensor y = context.run({Tensor::view(numbers, DType::f32, {2})}).at(0);
  std::cout << y.data<float>()[0] << ' ' << y.data<float>()[1];
}
"""


@pytest.fixture
def prefix(programs, tmp_path):
    output_of("cmake", "--install", programs.parent, "--prefix", tmp_path / "first")
    return shutil.move(tmp_path / "first", tmp_path / "moved")


def test_an_outside_project_runs_an_engine_from_the_installed_command(prefix, tmp_path):
    model, engine, project = tmp_path / "relu.onnx", tmp_path / "relu.engine", tmp_path / "project"
    onnx.save(onnx.parser.parse_model('<opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = Relu(x) }'), model)
    output_of(prefix / "bin/burnish", "build", model, "-o", engine, "--device", "cpu")

    project.mkdir()
    (documented,) = re.findall(r"```cmake\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.DOTALL)
    start = "cmake_minimum_required(VERSION 3.22)\nproject(app CXX)\nadd_executable(app app.cpp)\n"
    (project / "CMakeLists.txt").write_text(start + documented)
    headers = "".join(f"#include <burnish/{header.name}>\n" for header in sorted(ROOT.glob("include/burnish/*.h")))
    (project / "app.cpp").write_text(headers + PROGRAM)
    output_of("cmake", "-S", project, "-B", project / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", project / "build")

    assert output_of(project / "build/app", engine) == "0 2"
    for program in (project / "build/app", prefix / "bin/burnish"):
        assert re.search(rf"libburnish\.so => {re.escape(str(prefix))}/", output_of("ldd", program))

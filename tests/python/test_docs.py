"""Runs the examples of the README and the manual, a page at a time, and checks their links."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
import torchvision
from cli_support import output_of
from docs_support import save_inputs, save_models, tiny_module

import burnish.serve.__main__ as serve_command

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

RUN = re.compile(r"(burnish|lenet|classify|classify_caffe|detect) |python examples/")
# These would change the machine, take minutes or need a GPU. Only the targets and files that they name are checked.
NOT_RUN = re.compile(
    r"\b(make|pip install|apt-get|python3 -m venv|cmake --install|compute-sanitizer) |RAY_AUTH_TOKEN=|burnish node "
    r"|-m bench\b|big\.wts|onnx_cases\.py|taco_resnet\.py"
)
# Ray starts only in a network namespace, so here these are only parsed. test_serve_ray.py runs them, and the client.
ON_RAY = re.compile(r"burnish (serve|batch) ")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_ins")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        save_models()
        save_inputs()
    return folder


@pytest.fixture(scope="module")
def cpp_examples(tmp_path_factory, programs):
    """One program, which runs the blocks of the page that it is given."""
    source = tmp_path_factory.mktemp("cpp") / "examples.cpp"
    body = ""
    for page in PAGES:
        body += f'if (std::string(argv[1]) == "{page.name}") {{\n'
        body += "" if page.name == "README.md" else "using namespace burnish;\n"
        body += "".join(blocks(page, "cpp")) + "}\n"
    # Headers have guards, so once they are included at the top, the lines inside `main` do nothing.
    includes = "".join(re.findall(r"#include .*\n", body))
    source.write_text(f"#include <iostream>\n{includes}int main(int, char** argv) {{\n{body}}}\n")
    library, program = programs.parent / "lib", source.with_suffix("")
    output_of(
        "c++",
        "-std=c++20",
        f"-I{ROOT}/include",
        source,
        "-o",
        program,
        library / "libburnish.so",
        f"-Wl,-rpath,{library}",
    )
    return program


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, stand_ins, cpp_examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "work"))
    Path("examples").symlink_to(ROOT / "examples")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(torchvision.models, "resnet50", tiny_module)
    for function in ("serve", "run_folder"):
        monkeypatch.setattr(serve_command, function, lambda *_, **__: {})

    for command in commands(page):
        if ON_RAY.match(command):
            monkeypatch.setattr(sys, "argv", shlex.split(command, comments=True))
            serve_command.main()
        elif not NOT_RUN.search(command):
            assert RUN.match(command), "say at the top of this file whether such a command is run"
            output_of("sh", "-ec", command)
    names = {}
    for block in blocks(page, "python"):
        if "tritonclient" not in block:
            exec(compile(block, f"an example in {page.name}", "exec"), names)
    torch.compiler.reset()
    output_of(cpp_examples, page.name)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_what_a_page_names_exists(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    for path in re.findall(r"[ `]((?:src|tests|examples|scripts|include|bench)/[\w./-]*\w)", text):
        assert "NAME" in path or list(ROOT.glob(path + "*")), path
    for module in re.findall(r"-m bench\.(\w+)", text):
        assert (ROOT / f"bench/{module}.py").exists()
    for target in re.findall(r"(?m)(?:^|`)make ([a-z-]+)(?:`|$| +#| +[A-Z_]+=)", text):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


def test_the_readme_lists_every_page_and_only_packages_that_the_build_installs():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"| [docs/{page.name}]" not in readme] == []
    (install,) = [command for command in commands(PAGES[0]) if "apt-get" in command]
    assert set(install.split()[3:]) <= set((ROOT / "Makefile").read_text().split())

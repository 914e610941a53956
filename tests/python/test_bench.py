import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import burnish
from bench import publish, report, results
from bench.rows import Row, select_rows

ROOT = Path(__file__).parents[2]


def run_bench(*arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(burnish.__file__).parents[1])}
    command = [sys.executable, "-m", "bench", "--seconds", "0.05", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_rows_are_selected_by_glob():
    assert select_rows(["resnet50"]) == [Row("resnet50", 1), Row("resnet50", 8), Row("resnet50", 128)]
    assert select_rows(["resnet50_pruned*:1", "resnet50_pruned10:1", "vgg16:32"]) == [
        Row("resnet50_pruned10", 1),
        Row("resnet50_pruned30", 1),
        Row("resnet50_pruned50", 1),
        Row("vgg16", 32),
    ]
    assert select_rows(["vgg16:2@256:bf16", "bert*:ranged"]) == [
        Row("vgg16", 2, 256, "bf16"),
        Row("bert_base", 8, ranged=True),
    ]
    assert [row.batch for row in select_rows(["outside:32"])] == [32] * 8
    with pytest.raises(ValueError, match=r"resnet51.*resnet50"):
        select_rows(["resnet51"])
    with pytest.raises(ValueError, match="the precisions are"):
        select_rows(["resnet50:1:fp17"])


def result(pattern, burnish, **times):
    (row,) = select_rows([pattern])
    figures = {"microseconds": {"burnish": burnish, **times}, "errors": {"burnish": 0}, "error_limit": 1, "seconds": {}}
    return dataclasses.asdict(row.in_precision("fp16")) | {"device": "cuda", "hardware": "A"} | figures


def test_a_failure_keeps_the_earlier_figure_until_the_next_success():
    old, new, other_row = result("lenet5:1", 2), result("lenet5:1", 1), result("lenet5:1:bf16", 3)
    elsewhere = old | {"hardware": "B"}
    failure = {key: value for key, value in old.items() if key != "microseconds"} | {"failure": "no"}
    assert results.merge([old, elsewhere], failure) == [old, elsewhere, failure]
    assert results.merge([old, elsewhere, other_row, failure], new) == [elsewhere, other_row, new]


def test_a_skipped_peer_is_kept_and_marked():
    old, new = result("lenet5:1", 4, peer=9, compiled=6, burnish_cpp=3), result("lenet5:1", 2, peer=8)
    assert "| LeNet-5 | 1 | **2.0** | 8.0 | 6.0† | 3.00x |" in report.everything(results.merge([old], new))


def test_the_report_computes_its_ratios():
    wrong = result("gpt2:1", 1, peer=100) | {"errors": {"burnish": float("nan")}}
    ranged = result("resnet50:ranged", 1) | {
        "first_call_extra_milliseconds": [1, 2, 9],
        "memory_growth": [{"calls": 1000, "host": 5e6}, {"calls": 2000, "host": 6e6}],
        "probes": [{"batch": 1, "size": 224, "microseconds": 120}],
    }
    sweep = [result("resnet50:1", 100), result("resnet50:2", 120), result("resnet50:4", 264)]
    others = [result("resnet50:1@256", 256 * 256 / 224 / 224 * 125), result("resnet50:1:bf16", 105)]
    text = report.everything(
        [
            result("swin_t:1", 1, peer=2),
            result("unet:1", 1),
            result("regnet_y:1", 1, peer=8),
            wrong,
            ranged,
            *sweep,
            *others,
        ]
    )
    assert "| 1 | 2 of 8 | 4.00x | 2.00x |" in text
    assert "WRONG" in text
    assert "| 4 | 264 | 66.0 | 1.10x |" in text
    assert "| 256x256 | 1 | 163 | 1.25x |" in text
    assert "| 1.05x | 9,524 |" in text
    assert "| ResNet-50 | 3 | 2.0 | 9.0 | 1,000 / 2,000 | 5 / 6 |" in text
    assert "| ResNet-50 | 1 | 224 | 120 | 100 | 1.20x |" in text


def test_the_published_tables_and_chart_are_current():
    files = publish.generated(results.read(publish.RESULTS))
    assert ROOT / "docs/performance.md" in files
    for path, text in files.items():
        assert path.read_text() == text, f"{path.name} is out of date; run `python -m bench.publish`"


def test_a_failed_row_loses_no_other(tmp_path, device):
    output = tmp_path / "results.json"
    # A folder in the place of its engine file makes one row fail after building.
    (tmp_path / f"lenet5_2_{report.USUAL_PRECISION[device]}.engine").mkdir()
    run = run_bench("lenet5:2", "lenet5:1", "--device", device, "--output", output, "--engines", tmp_path, "--steps")

    assert run.returncode == 1, run.stderr
    failed, done = json.loads(output.read_text())
    assert "lenet5_2_" in failed["failure"]
    assert results.passed(done), run.stderr
    assert done["steps"]
    assert run.stdout == output.with_suffix(".md").read_text()
    assert "| LeNet-5 |" in run.stdout
    assert "FAILED: lenet5:2" in run.stdout

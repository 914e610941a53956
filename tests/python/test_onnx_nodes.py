"""ONNX's own node cases, by way of onnx_cases.py. That command runs them all on a GPU, where this takes a sample."""

import os
import re

import onnx
import onnx_cases
import pytest
from onnx_cases import TYPES, Case, installed_cases, judge
from onnx_support import OPERATORS

import burnish
from burnish import onnx_backend


def is_supported(case):
    return all(f"{node.domain}.{node.op_type}".lstrip(".") in OPERATORS for node in case.nodes())


def failures(cases, device):
    results = {case.name: judge(case, device) for case in cases}
    return {name: result for name, result in results.items() if result[0] not in ("pass", "disputed")}


def test_95_percent_pass_and_the_rest_are_refused_by_name():
    cases = [case for case in installed_cases() if case.is_eligible()]
    failed = failures(cases, "cpu")
    assert {name: result for name, result in failed.items() if result[0] != "refused"} == {}
    assert [case.name for case in cases if case.name in failed and is_supported(case)] == []
    assert len(failed) + len(onnx_cases.CORRECTIONS) <= 0.05 * len(cases)


@pytest.mark.gpu
def test_a_sample_on_the_gpu():
    assert (
        failures([case for case in installed_cases() if case.is_eligible() and is_supported(case)][::100], "cuda") == {}
    )


def test_bfloat16_cases():
    types = TYPES | {onnx.TensorProto.BFLOAT16}
    cases = [case for case in installed_cases() if TYPES < case.element_types() | TYPES <= types and is_supported(case)]
    assert cases
    assert failures(cases, "cpu") == {}


def test_fp8_cases_pass_if_they_saturate():
    types = TYPES | {onnx.TensorProto.FLOAT8E4M3FN}
    cases = [case for case in installed_cases() if TYPES < case.element_types() | TYPES <= types and is_supported(case)]
    failed = failures(cases, "cpu")
    assert len(failed) < len(cases)
    assert all("no_saturate" in name and result[0] == "refused" for name, result in failed.items()), failed


def test_other_types_and_training_are_refused_by_name():
    for case in filter(is_supported, installed_cases()):
        if (
            case.element_types() <= TYPES | {onnx.TensorProto.BFLOAT16, onnx.TensorProto.FLOAT8E4M3FN}
            and case.is_inference()
        ):
            continue
        names = [*(port.name for port in case.model.graph.input), *(node.op_type for node in case.nodes())]
        with pytest.raises(burnish.Error, match="|".join(map(re.escape, names))):
            onnx_backend.prepare(case.model).engine_for(case.inputs)


class EndsItsProcess:
    def __reduce__(self):
        return os._exit, (1,)


def test_the_command_outlives_a_crash_and_tells_outcomes_apart():
    relu = next(case for case in installed_cases() if case.name == "test_relu")
    decoder = next(case for case in installed_cases() if "image_decoder" in case.name)
    cases = [relu._replace(inputs=[EndsItsProcess()]), relu, relu._replace(outputs=relu.inputs), decoder]
    outcomes = [outcome for _, outcome, _ in onnx_cases.run_cases(cases, "cpu", jobs=1)]
    assert sorted(outcomes) == ["crashed", "pass", "refused", "wrong"]


def test_the_command_runs_exported_cases(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert onnx_cases.main(["--export", str(tmp_path), "--filter", "^test_(abs|clip|neg|relu)$"]) == 0
    assert onnx_cases.main(["--cases", str(tmp_path), "--shard", "2/2", "--jobs", "1"]) == 0
    assert "2 cases: 2 pass, 0 refused" in capsys.readouterr().out
    relu = Case.load(tmp_path / "test_relu.npz")
    relu._replace(outputs=relu.inputs).save(tmp_path)
    assert onnx_cases.main(["--cases", str(tmp_path), "--jobs", "1"]) == 1
    assert "wrong: test_relu" in capsys.readouterr().out

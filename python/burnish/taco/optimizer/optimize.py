"""Picks a precision by trial on the test data, and writes the TorchScript file and the report."""

import contextlib
import copy
import json
import math
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch.utils import _pytree as pytree

from ..._build import Shapes
from ..._core import Error
from ..._samples import Calibration, Samples, open_samples
from ...torch import ConvertedModule
from ...torch._conversion import Conversion, check_options, log, true_fp32
from ...torch._script import interpret, private_copy, require_torchscript
from .. import _report
from .._torchscript import as_torchscript, script_or_trace

__all__ = ["ModelConfig", "OptimizeConfig", "optimize_cpu", "optimize_gpu"]

Model: TypeAlias = torch.nn.Module | str | os.PathLike[str]

_MODEL_FILE = "optimized_recursive_script_module.pt"


@dataclass
class OptimizeConfig:
    #: As for `burnish.build`. None takes FP16 on a GPU if that is within the tolerance, and otherwise the model's own.
    precision: str | None = None
    #: The relative L2 error allowed in each output, on the test data.
    tolerance: float = 0.01
    #: The samples for "int8", "fp8" and "auto". The default is the test data.
    calibration: Samples | None = None


@dataclass
class ModelConfig:
    #: For each input name, one shape or (min, opt, max), as for `burnish.torch.convert`.
    shapes: Shapes | None = None


def optimize_gpu(
    input_model: Model,
    output_model_dir: str | os.PathLike[str],
    test_data: Any,
    optimize_config: OptimizeConfig | None = None,
    model_config: ModelConfig | None = None,
) -> _report.Report:
    """Optimises a module or a TorchScript file for the GPU that `test_data` is on, or else PyTorch's current one.

    It writes `optimized_recursive_script_module.pt` and `report.json`, and gives the report. Unless the result is
    faster and within tolerance on `test_data`, which is a tensor or a tuple of arguments, the file is the original.
    """
    if not torch.cuda.is_available():
        raise Error("optimize_gpu needs an NVIDIA GPU that PyTorch can use, but there is none; use optimize_cpu")
    tensors = [leaf for leaf in pytree.tree_leaves(test_data) if isinstance(leaf, torch.Tensor) and leaf.is_cuda]
    device = tensors[0].device if tensors else torch.device("cuda", torch.cuda.current_device())
    return _optimize(device, input_model, Path(output_model_dir), test_data, optimize_config, model_config)


def optimize_cpu(
    input_model: Model,
    output_model_dir: str | os.PathLike[str],
    test_data: Any,
    optimize_config: OptimizeConfig | None = None,
    model_config: ModelConfig | None = None,
) -> _report.Report:
    """The same as `optimize_gpu`, for the CPU."""
    return _optimize(torch.device("cpu"), input_model, Path(output_model_dir), test_data, optimize_config, model_config)


@torch.no_grad()
def _optimize(
    device: torch.device,
    source: Model,
    folder: Path,
    test_data: Any,
    config: OptimizeConfig | None,
    model_config: ModelConfig | None,
) -> _report.Report:
    require_torchscript()
    start = time.perf_counter()
    config, model_config = config or OptimizeConfig(), model_config or ModelConfig()
    check_options(config.precision)
    if not config.tolerance >= 0:
        raise Error(f"the tolerance is {config.tolerance}, but must be 0 or more")
    _prepare_folder(folder, source)
    given = tuple(test_data) if isinstance(test_data, tuple | list) else (test_data,)
    arguments = pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().to(device, copy=True), given)

    model = _copy_to(source, device)
    conversion = Conversion(model, arguments, device=device, shapes=model_config.shapes, fallback=True)
    baseline = _baseline(conversion, model, arguments)
    with true_fp32():
        expected = _tensors_in(baseline())
    baseline_seconds = seconds = _latency(baseline, device)

    fast, precision, error = _fastest_within_tolerance(conversion, arguments, expected, config, device)
    if fast is not None:
        script = as_torchscript(fast, conversion.signature, conversion.flat.outputs(), arguments)
        seconds = _latency(lambda: script(*arguments), device)
    is_satisfactory = error <= config.tolerance and seconds < baseline_seconds

    with _replacing(folder / _MODEL_FILE) as path:
        if is_satisfactory:
            script.save(path)
        elif isinstance(source, torch.nn.Module):
            script_or_trace(model, arguments).save(path)
        else:
            shutil.copyfile(source, path)
    report = _report.describe(
        device,
        source,
        folder,
        {
            "status": "satisfactory" if is_satisfactory else "unsatisfactory",
            "baseline latency": _report.duration(baseline_seconds),
            "accelerated latency": _report.duration(seconds),
            "speedup": f"{baseline_seconds / seconds:.2f}",
            "optimization time": _report.duration(time.perf_counter() - start),
            "precision": precision,
            "max error": f"{error:.2e}",
        },
    )
    with _replacing(folder / "report.json") as path:
        path.write_text(json.dumps(report, indent=2) + "\n")
    return report


def _prepare_folder(folder: Path, source: Model) -> None:
    if isinstance(source, str | os.PathLike) and Path(source).resolve() == (folder / _MODEL_FILE).resolve():
        raise Error(f"the output would overwrite the input model '{os.fspath(source)}'; choose another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the output folder '{folder}': {error.strerror}") from error


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Leaves either the old file or the whole new one."""
    partial = path.with_suffix(f".{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _copy_to(source: Model, device: torch.device) -> torch.nn.Module:
    if isinstance(source, str | os.PathLike):
        return private_copy(source, device)
    if not isinstance(source, torch.nn.Module):
        raise Error(f"input_model is a {type(source).__name__}; give an nn.Module or the path of a TorchScript file")
    return copy.deepcopy(source).to(device).eval()


def _baseline(conversion: Conversion, model: torch.nn.Module, arguments: Sequence[Any]) -> Callable[[], Any]:
    """Runs the original operator by operator, on its own copy of the test data."""
    arguments = copy.deepcopy(arguments)
    if isinstance(model, torch.jit.ScriptModule):
        # A module that was traced in training mode ignores eval(). One that cannot be flattened is used as it is.
        with contextlib.suppress(Error):
            model, arguments = conversion.script, _tensors_in(arguments)
    return lambda: interpret(model, *arguments)


def _fastest_within_tolerance(
    conversion: Conversion,
    arguments: Sequence[Any],
    expected: Sequence[torch.Tensor],
    config: OptimizeConfig,
    device: torch.device,
) -> tuple[ConvertedModule | None, str, float]:
    """The first that is close enough, or else the last tried; with its precision and error."""
    result: tuple[ConvertedModule | None, str, float] = None, "none", math.inf
    for precision in [config.precision] if config.precision or device.type == "cpu" else ["fp16", None]:
        calibration = Calibration(open_samples(config.calibration) if precision else None)
        if precision in ("int8", "fp8", "auto"):
            calibration = Calibration(calibration.source or open_samples([_tensors_in(arguments)]), config.tolerance)
        try:
            fast = conversion.build(ConvertedModule, precision=precision, calibration=calibration)
            error = max(map(_relative_error, _tensors_in(fast(*arguments)), expected))
        except Error as failure:
            log.warning("the model cannot be optimised: %s", failure)
            break
        result = fast, fast.engines[0].precision if fast.engines else "none", error
        if error <= config.tolerance:
            break
        log.warning("in %s the error is %.2e, which is past the tolerance of %g", result[1], error, config.tolerance)
    return result


def _tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _relative_error(found: torch.Tensor, expected: torch.Tensor) -> float:
    """Infinities and NaNs must be the original's, and are then left out."""
    if found.shape != expected.shape:
        return math.inf
    found, expected = (
        each.cpu().to(torch.cdouble if each.is_complex() else torch.double) for each in (found, expected)
    )
    same = (found == expected) | (found.isnan() & expected.isnan())
    difference = (found - expected)[~same].norm()
    error = difference / expected[expected.isfinite()].norm() if difference != 0 else difference
    return float(error.nan_to_num(math.inf, math.inf))


def _latency(call: Callable[[], Any], device: torch.device) -> float:
    """The median time of a call and the wait for its end, in seconds, over about half a second."""
    times: list[float] = []
    warm_ups, deadline = 3, math.inf
    while len(times) < warm_ups + 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
        if len(times) == warm_ups:
            deadline = time.perf_counter() + 0.5
    return statistics.median(times[warm_ups:])

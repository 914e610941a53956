"""One row, in a process of its own."""

import json
import math
import subprocess
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import burnish
import burnish.torch

from .measure import Inputs, latencies, relative_error
from .peers import prepare_peers
from .ranged import Ranged
from .rows import EIGHT_BIT, Row
from .settings import Settings

_SAMPLES = 8


@torch.no_grad()
def run_row(row: Row, settings: Settings, wait_for: Callable[[str], None]) -> dict[str, Any]:
    """`wait_for(phase)` returns when the parent lets this worker start that phase."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(settings.threads)
    network, examples = create(row, settings.device)
    inputs = tuple(example.to(settings.device) for example in examples)
    ranged = Ranged(row, row.definition.ranges, settings) if row.ranged and row.definition.ranges else None

    wait_for("peers")
    peers = prepare_peers(row, network, inputs, settings.extras, row in settings.compiled)
    peer_errors = {name: relative_error(call(), peers.expected) for name, call in peers.calls.items()}

    wait_for("export")
    options: dict[str, Any] = {"precision": row.precision, "shapes": ranged and ranged.declared(network)}
    if row.precision in EIGHT_BIT:
        options |= {"calibration": [_samples(row, 2) for _ in range(_SAMPLES // 2)], "tolerance": math.inf}
    fast, seconds = _convert(network, examples, options, settings, wait_for)
    if fast.engine.precision != row.precision:
        raise ValueError(f"{fast.engine.device_name} computes in {fast.engine.precision}, not {row.precision}")
    path = settings.engine_folder / f"{str(row).replace(':', '_')}.engine"
    fast.engine.save(path)

    wait_for("time")
    times = latencies({"burnish": lambda: fast(*inputs), **peers.calls}, settings.device, settings.seconds)
    if peers.rivals:
        times["peer"] = min(times[name] for name in peers.rivals)
    result: dict[str, Any] = {
        "hardware": fast.engine.device_name,
        "threads": settings.threads if settings.device == "cpu" else None,
        "software": {"torch": str(torch.__version__), "cuda": torch.version.cuda},
        "microseconds": times,
        # After the timing, so that it also shows that repeated calls do no harm.
        "errors": {"burnish": relative_error(fast(*inputs), peers.expected), **peer_errors},
        "error_limit": peers.error_limit,
        "seconds": seconds,
        "file_bytes": path.stat().st_size,
    }
    if ranged:
        result |= ranged.measure(fast, network)
        errors = [result["errors"]["burnish"], *(probe["error"] for probe in result["probes"])]
        result["errors"]["burnish"] = float(torch.tensor(errors).max())
    if peers.failures:
        result["failure"] = "; ".join(peers.failures)
    try:
        _add_extras(result, fast.engine, inputs, path, settings)
    except (burnish.Error, OSError, subprocess.SubprocessError) as error:
        result["failure"] = f"{error} {getattr(error, 'stderr', '') or ''}".strip()
    return result


def _samples(row: Row, count: int) -> Inputs:
    return row.definition.inputs(*row.definition.shape(count, row.size))


def create(row: Row, device: str) -> tuple[torch.nn.Module, Inputs]:
    """The network in eval mode, and its inputs, all seeded and on the CPU."""
    torch.manual_seed(0)
    network = row.definition.create().eval().requires_grad_(False)
    # A scale of 1 and a shift of 0 would be optimised away, which a trained network's are not.
    for module in network.modules():
        if isinstance(module, torch.nn.LayerNorm):
            for parameter in module.parameters():
                parameter.add_(0.1 * torch.randn_like(parameter))
    # With their initial statistics, batch norms let activations vanish, and comparing outputs would mean nothing.
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        network.to(device)(*(x.to(device) for x in _samples(row, _SAMPLES)))
    return network.cpu().eval(), _samples(row, row.batch)


def _convert(
    network: torch.nn.Module,
    examples: Inputs,
    options: dict[str, Any],
    settings: Settings,
    wait_for: Callable[[str], None],
) -> tuple[burnish.torch.ConvertedModule, dict[str, float]]:
    """Exporting needs only the CPU, so it overlaps other rows' peers. Building waits for a quiet GPU."""
    seconds = {}
    start = time.perf_counter()

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal start
        if stage == "exporting" and done == total:
            seconds["export"] = time.perf_counter() - start
            wait_for("build")
            start = time.perf_counter()

    fast = burnish.torch.convert(network, examples, device=settings.device, progress=progress, **options)
    return fast, seconds | {"cold_build" if "cold" in settings.extras else "build": time.perf_counter() - start}


def _add_extras(result: dict[str, Any], engine: burnish.Engine, inputs: Inputs, path: Path, settings: Settings) -> None:
    if "steps" in settings.extras:
        engine.profile(*inputs)
        result["steps"] = [
            {"microseconds": step.microseconds, "tactic": step.tactic, "layers": step.layers}
            for step in engine.profile(*inputs)
        ]
    if "cpp" in settings.extras:
        start = time.perf_counter()
        burnish.load(path, device=settings.device, replan=False)
        result["seconds"]["load"] = time.perf_counter() - start

        # The package and the program lie in one build folder.
        program = Path(burnish.__file__).parents[2] / "bin" / "burnish"
        options = ["--device", settings.device, "--no-replan", "--warmup", "0.1", "--duration", str(settings.seconds)]
        output = subprocess.run(
            [program, "bench", path, "--json", *options], capture_output=True, text=True, check=True, timeout=300
        ).stdout
        result["microseconds"]["burnish_cpp"] = json.loads(output)["latency_us"]["p50"]

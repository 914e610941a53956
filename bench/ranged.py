"""Calls one engine at changing shapes."""

import functools
import inspect
import math
import os
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from .measure import Inputs, latencies, relative_error, synchronizer, true_fp32
from .models import Ranges
from .rows import Row
from .settings import Settings

_NEW_SHAPES, _RANDOM_CALLS, _CALLS_PER_READING = 24, 2000, 250


class Ranged:
    def __init__(self, row: Row, ranges: Ranges, settings: Settings) -> None:
        self._row, self._ranges, self._settings = row, ranges, settings
        self._wait = synchronizer(settings.device)
        self._random = random.Random(0)
        if settings.device == "cuda":  # planning uses OpenMP's threads, of which a worker has only its share
            torch.set_num_threads(len(os.sched_getaffinity(0)))

    def declared(self, network: torch.nn.Module) -> dict[str, list[tuple[int, ...]]]:
        """For `shapes=`."""
        low, high = zip(self._ranges.batches, self._ranges.sizes, strict=True)
        shapes = [self._row.definition.shape(*each) for each in (low, (self._row.batch, self._row.size), high)]
        return dict.fromkeys(inspect.signature(network.forward).parameters, shapes)

    def measure(self, fast: torch.nn.Module, network: torch.nn.Module) -> dict[str, Any]:
        start = self._memory()
        return {
            "first_call_extra_milliseconds": list(self._first_call_extras(fast)),
            "memory_growth": list(self._memory_growth(fast, start)),
            "probes": [self._probe(fast, network, *shape) for shape in self._ranges.probes],
        }

    def _inputs(self, batch: int, size: int) -> Inputs:
        model = self._row.definition
        with torch.device(self._settings.device):
            return model.inputs(*model.shape(batch, size))

    def _milliseconds(self, fast: torch.nn.Module, inputs: Inputs) -> float:
        self._wait()
        start = time.perf_counter()
        fast(*inputs)
        self._wait()
        return (time.perf_counter() - start) * 1e3

    def _first_call_extras(self, fast: torch.nn.Module) -> Iterator[float]:
        """Shapes are even on a logarithmic scale, since a long call's own spread would hide the extra."""
        seen, deadline = {(self._row.batch, self._row.size)}, time.monotonic() + self._settings.patience
        while len(seen) <= _NEW_SHAPES and time.monotonic() < deadline:
            batch, size = (
                round(math.exp(self._random.uniform(*map(math.log, ends))))
                for ends in (self._ranges.batches, self._ranges.sizes)
            )
            if (batch, size) not in seen:
                seen.add((batch, size))
                inputs = self._inputs(batch, size)
                first, *later = (self._milliseconds(fast, inputs) for _ in range(4))
                yield first - sorted(later)[1]

    def _memory_growth(self, fast: torch.nn.Module, start: dict[str, int]) -> Iterator[dict[str, int]]:
        """In bytes, since before the first new shape."""
        deadline = time.monotonic() + self._settings.patience
        for calls in range(1, _RANDOM_CALLS + 1):
            fast(*self._inputs(self._random.randint(*self._ranges.batches), self._random.randint(*self._ranges.sizes)))
            is_late = time.monotonic() > deadline
            if is_late or calls % _CALLS_PER_READING == 0:
                yield {"calls": calls} | {kind: now - start[kind] for kind, now in self._memory().items()}
            if is_late:
                return

    def _memory(self) -> dict[str, int]:
        self._wait()
        resident = Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]
        if self._settings.device != "cuda":
            return {"host": 1024 * int(resident)}
        # This is the whole GPU's, on which the other rows are waiting. PyTorch's part holds only inputs and outputs.
        free, total = torch.cuda.mem_get_info()
        return {"host": 1024 * int(resident), "gpu": total - free - torch.cuda.memory_reserved()}

    def _probe(self, fast: torch.nn.Module, network: torch.nn.Module, batch: int, size: int) -> dict[str, float]:
        inputs = self._inputs(batch, size)
        call = functools.partial(fast, *inputs)
        times = latencies({"burnish": call}, self._settings.device, self._settings.seconds)
        with true_fp32():
            expected = network.to(self._settings.device)(*(x[-2:] for x in inputs))
        error = relative_error(call()[-2:], expected)
        return {"batch": batch, "size": size, "microseconds": times["burnish"], "error": error}

"""How times and errors are taken."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import torch

Inputs = tuple[torch.Tensor, ...]
Outputs: TypeAlias = torch.Tensor | tuple[torch.Tensor, ...]
Call = Callable[[], Outputs]

_ROUNDS = 5


def synchronizer(device: str) -> Callable[[], None]:
    return torch.cuda.synchronize if device == "cuda" else lambda: None


def latencies(calls: Mapping[str, Call], device: str, seconds: float) -> dict[str, float]:
    """The median time of one call and a device synchronise, in microseconds, after about `seconds` of each.

    The contestants take turns, so that a change in clock speed or load falls on all of them. Each turn starts with a
    call that is not counted, which refills the caches.
    """
    wait = synchronizer(device)
    clock = time.perf_counter_ns
    samples: dict[str, list[int]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            call()
            wait()
            end = clock()
            deadline = end + seconds / _ROUNDS * 1e9
            while end < deadline:
                start = clock()
                call()
                wait()
                end = clock()
                samples[name].append(end - start)
    return {name: statistics.median(times) / 1e3 for name, times in samples.items()}


def as_tuple(outputs: Outputs) -> tuple[torch.Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def relative_error(found: Outputs, expected: Outputs) -> float:
    """The L2 norm of the difference, over that of `expected`, for the worst output. It is NaN if any is."""
    errors = []
    for ours, theirs in zip(as_tuple(found), as_tuple(expected), strict=True):
        if ours.shape != theirs.shape:
            raise ValueError(f"the output's shape is {tuple(ours.shape)}, and should be {tuple(theirs.shape)}")
        difference, size = (
            torch.linalg.vector_norm(x, dtype=torch.float64) for x in (ours.to(theirs) - theirs, theirs)
        )
        errors.append(difference / size)
    return float(torch.stack(errors).max())


@contextlib.contextmanager
def true_fp32() -> Iterator[None]:
    """Stops PyTorch from rounding FP32 to TF32 on the GPU, as it does for convolutions by default."""
    previous = torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = previous

"""Shares a cluster's GPUs or cores out among replicas."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._core import Error
from ._options import Placement


class Replicas(NamedTuple):
    number: int
    #: What each loads its engines on. Ray shows a replica only its own GPU.
    device: str
    #: What each asks of Ray.
    options: dict[str, Any]


def plan_replicas(placement: Placement, nodes: Sequence[Mapping[str, float]]) -> Replicas:
    """`nodes` has the resources that each machine declares."""
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    if placement.device == "cuda" and gpus == 0:
        raise Error("the device is cuda, but no node has a GPU")
    if placement.device != "cpu" and gpus > 0:
        number = placement.replicas or gpus
        return Replicas(number, "cuda", {"num_cpus": 0, "num_gpus": _share(1, math.ceil(number / gpus))})

    cores = [node["CPU"] for node in nodes if node.get("CPU")]
    if not cores:
        raise Error("no node of the cluster declares any CPU")
    number = placement.replicas or len(cores)
    share = _share(min(cores), math.ceil(number / len(cores)))
    threads = os.environ.get("OMP_NUM_THREADS", str(math.ceil(share)))
    return Replicas(number, "cpu", {"num_cpus": share, "runtime_env": {"env_vars": {"OMP_NUM_THREADS": threads}}})


def _share(total: float, parts: int) -> float:
    """Ray takes whole numbers, or fractions under 1 in steps of 0.0001."""
    return total // parts or math.floor(total / parts * 1e4) / 1e4
